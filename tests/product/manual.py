"""Runs the code blocks of a page of the manual, in this process and in the working folder.

`python tests/product/manual.py README.md docs/tutorial.md` writes each block's present output into those pages.
"""

import io
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from stereostore import cli

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n(\n```text\n(?P<shown>.*?)^```\n)?", re.S | re.M)
"""A block of code, and the block of text straight after it, which shows its output."""


def follow(page: Path) -> list[tuple[re.Match, str]]:
    """Each block of the page, with what it printed. A YAML block is saved under the name in its first comment."""
    names, results = {}, []
    blocks = BLOCK.finditer(page.read_text("utf-8"))
    # The README shows what the demo gives before it says how to make it.
    for block in sorted(blocks, key=lambda block: not block["code"].startswith("make demo")):
        language, code = block["language"], block["code"]
        with redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(code, names)
            elif language == "yaml":
                Path(code.splitlines()[0].removeprefix("# ")).write_text(code, "utf-8")
            elif language == "sh":
                for line in code.splitlines():
                    _command(line)
            else:
                assert language == "mermaid", f"{page.name} has a block that nothing runs:\n{code}"
        results.append((block, printed.getvalue()))
    return results


def _command(line: str) -> None:
    """Of a make target, only the stereostore commands run: the others install the project, or start these tests."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":
        recipe = subprocess.check_output(["make", "--dry-run", *arguments], cwd=ROOT, text=True)
        for command in re.findall(r"^\.venv/bin/(stereostore .*)", recipe, re.M):
            _command(command)
    else:
        assert program == "stereostore", line
        cli.main(arguments)


def refresh(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        results = follow(page)
    text = page.read_text("utf-8")
    for block, printed in sorted(results, key=lambda result: -result[0].start()):
        if block["shown"] is not None:
            lines = "".join(line.rstrip() + "\n" for line in printed.replace(folder + "/", "").rstrip().splitlines())
            text = text[: block.start("shown")] + lines + text[block.end("shown") :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
