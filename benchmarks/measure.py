"""The time and the memory of a whole command, run in a new process as a user would run it."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

import psutil

SAMPLE_SECONDS = 1


@dataclass
class Run:
    seconds: float = 0
    peak_gb: float = 0
    """Of the process and all its children, the JVM among them. A page that they share counts once."""
    python_peak_gb: float = 0
    """Of the first process alone."""
    lines: list[tuple[float, str]] = field(default_factory=list)
    """What it printed, each line with the second at which it came."""

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s, peak {self.peak_gb:4.1f} GB"


def measure(*command: object, echo: bool = False, cwd: Path | None = None) -> Run:
    """Run Python with these arguments. If it fails, show its output and exit."""
    run, start, line = Run(), time.perf_counter(), [sys.executable, *map(str, command)]
    process = psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=cwd)

    def listen() -> None:
        for text in process.stdout:
            run.lines.append((time.perf_counter() - start, text.rstrip()))
            if echo:
                print(text, end="", flush=True)

    def watch() -> None:
        while not run.seconds:
            with suppress(psutil.Error):
                sizes = [one.memory_full_info().pss / 2**30 for one in [process, *process.children(recursive=True)]]
                run.peak_gb, run.python_peak_gb = max(run.peak_gb, sum(sizes)), max(run.python_peak_gb, sizes[0])
            time.sleep(SAMPLE_SECONDS)

    threads = [Thread(target=work, daemon=True) for work in (listen, watch)]
    for thread in threads:
        thread.start()
    code, run.seconds = process.wait(), time.perf_counter() - start
    for thread in threads:
        thread.join()
    if code:
        sys.exit("\n".join([*(text for _, text in run.lines), f"{' '.join(line)}: exit code {code} after {run}"]))
    return run


def stereostore(command: str, config: Path, *arguments: str, echo: bool = False) -> Run:
    return measure("-m", "stereostore", command, config.resolve(), *arguments, echo=echo, cwd=config.parent)
