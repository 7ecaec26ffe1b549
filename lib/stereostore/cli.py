"""The command line: it calls the package's function that has the command's name, and reports the result or failure."""

import gc
import logging
import os
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any

import stereostore
from stereostore import environment
from stereostore.commands import COMMANDS, Command, parser
from stereostore.errors import StereostoreError

GC_THRESHOLD = 100_000
"""Allocations between collections. At Python's 700, collecting takes a third of the time of the imports."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. Returns None or raises, as a Databricks wheel task must.

    Args:
        arguments: By default the process's own. The command then takes the process for itself: it handles Ctrl-C and
            SIGTERM, and starts only as much of Spark as it needs.
    """
    options = vars(parser().parse_args(arguments))
    command, traceback = COMMANDS[options.pop("command")], options.pop("traceback", False)
    own_process = arguments is None and not environment.on_databricks()
    if own_process:
        _stop_on_signals(command)
        gc.set_threshold(GC_THRESHOLD)
    try:
        print(_call(command, options, own_process))
    except Exception as error:
        # Databricks shows an exception's text as the task's error, and of SystemExit only the number.
        if traceback or environment.on_databricks():
            raise
        print(error if isinstance(error, StereostoreError) else _unexpected(error, command), file=sys.stderr)
        raise SystemExit(getattr(error, "exit_code", 1)) from None
    finally:
        if own_process:
            gc.freeze()  # so that Python does not search all its objects for cycles as it exits


def task() -> None:
    """The entry point of a Databricks wheel task: COMMAND CONFIG OPTIONS.

    A job's parameter is always one argument, so the options come as one text, which is split as a shell would.
    """
    command, config, *options = sys.argv[1:]
    main([command, config, *shlex.split(" ".join(options))])


def _call(command: Command, options: dict[str, Any], own_process: bool) -> str:
    if command.progress:
        start = time.monotonic()
        options["progress"] = lambda text: print(f"[{time.monotonic() - start:5.0f} s] {text}", file=sys.stderr)
        log = logging.getLogger("stereostore")  # the models report their steps there
        log.handlers, log.level = [logging.StreamHandler()], logging.INFO
    if command.config:  # a wrong config shows before the heavy imports
        from stereostore.config import load_config

        options["config"] = load_config(options["config"])
    if command.reads_inputs and own_process:
        from stereostore.pipeline.sessions import start_early

        start_early(options.get("config"))
    return command.report(getattr(stereostore, command.name)(**options), options)


def _stop_on_signals(command: Command) -> None:
    """End at once, as a kill would. A store is built to survive that, and unwinding through Spark takes long."""

    def stop(number: int, _frame: object) -> None:
        os.write(2, f"Stopped by {signal.Signals(number).name}. {command.after_failure}\n".encode())
        os._exit(128 + number)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)


def _unexpected(error: Exception, command: Command) -> str:
    """The lines of a failure that name a cause, without the stack frames of Python's or the JVM's."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith((" ", "\t", "Traceback"))]
    causes = "\n".join(line[:400] for line in list(dict.fromkeys(lines))[:8])
    return f"{type(error).__name__}: {causes}\n{command.after_failure} --traceback shows more."
