"""The command line. Each command is the package's function of the same name, and its options are that function's."""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import stereostore
from stereostore.errors import StereostoreError

WITH_PROGRESS = {"demo", "run", "refit", "promote", "backfill", "evaluate"}


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="stereostore", description="A batch feature store for cold-start lists.")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, config: bool = True) -> Callable[..., Any]:
        sub = commands.add_parser(name, help=text, description=text, argument_default=argparse.SUPPRESS)
        sub.add_argument("--traceback", action="store_true", help="show the stack trace of a failure")
        if config:
            sub.add_argument("config", metavar="CONFIG", help="the store's YAML file")
        return sub.add_argument

    date: dict[str, Any] = {"help": "the release's date, in UTC unless it names a zone; by default, now"}
    accept: dict[str, Any] = {"action": "store_true", "help": "publish even if a gate objects"}
    add = command("demo", "run the nightly job on a generated shop", config=False)
    add("folder", nargs="?", help="by default, stereostore-demo")
    add = command("init", "draft a config from tables", config=False)
    add("--items", required=True, help="the item table")
    for table in "interactions", "users", "friends":
        add(f"--{table}", help=f"the table of {table}")
    add("--out", help="by default, stereostore.yml")
    command("check", "list every problem of the inputs, and write nothing")
    add = command("run", "the nightly job; the first run also fits the definition")
    add("--date", **date)
    add("--coordinates-only", action="store_true", help="leave the model and the lists as they are")
    add("--keep-model", action="store_true", help="make new lists without retraining")
    add("--active-days", type=float, metavar="N", help="make lists only for users active in the last N days")
    add("--accept", **accept)
    add = command("export", "write a table to Parquet")
    add("table", metavar="TABLE")
    add("out", metavar="OUT.parquet")
    add("--release", help="a kept release or a backfill; by default, the live release")
    add = command("explain", "why an item has its stereotypes, or why a user got it")
    add("--item", required=True)
    add("--user")
    add = command("evaluate", "test whether stereotypes help on this data")
    add("--out", required=True, metavar="DIR", help="where results.csv and report.html go")
    add("--quick", action="store_true", help="one split, and no ablations")
    add("--experiment", metavar="NAME", help="only this one, such as new_user, new_item or few_shot")
    command("refit", "fit a candidate definition")("--date", **date)
    command("diff", "say what a definition would move")(
        "definition", nargs="?", help="by default, the latest candidate"
    )
    add = command("promote", "run a night under another definition, and make it live")
    add("definition", nargs="?", help="by default, the latest candidate")
    add("--date", **date)
    add("--accept", **accept)
    add = command("pin", "keep writing fresh rows under a definition")
    add("definition", nargs="?", help="by default, the live one")
    add("--remove", action="store_true", help="stop doing so")
    command("releases", "list the runs")
    command("rollback", "make an earlier release live")("to", nargs="?", help="by default, the live release's parent")
    command("backfill", "make the lists of a past date, which never go live")("date", metavar="DATE")
    add = command("forget", "remove users for good")
    add("users", nargs="*", metavar="USER_ID")
    add("--table", help="a table of ids, in a column named as the config's user id")
    return root


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns None or raises, as a Databricks wheel task must."""
    options = vars(parser().parse_args(arguments))
    name, traceback, start = options.pop("command"), options.pop("traceback", False), time.monotonic()
    if name in WITH_PROGRESS:
        options["progress"] = lambda text: print(f"[{time.monotonic() - start:5.0f} s] {text}", file=sys.stderr)
        log = logging.getLogger("stereostore")  # the meta-learners report their steps there
        log.handlers, log.level = [logging.StreamHandler()], logging.INFO
    try:
        if "config" in options:  # a wrong config shows before the heavy imports
            from stereostore.config import load_config

            options["config"] = load_config(options["config"])
        print(_text(name, getattr(stereostore, name)(**options), options))
    except Exception as error:
        if traceback:
            raise
        print(error if isinstance(error, StereostoreError) else _unexpected(error), file=sys.stderr)
        raise SystemExit(getattr(error, "exit_code", 1)) from None


def _text(name: str, result: Any, options: dict[str, Any]) -> str:
    match name:
        case "demo":
            config = f"{options.get('folder', 'stereostore-demo')}/config.yml"
            return f"{result}\nNext: stereostore export {config} recommendations lists.parquet"
        case "check":
            return "\n".join([*result, "The inputs have no problem."])
        case "diff" | "explain":
            return "\n".join(result)
        case "export":
            return f"Wrote {result:,} rows to {options['out']}."
        case "evaluate":
            return f"{result.verdict}\nWrote {', '.join(map(str, result.files))}."
        case "pin":
            return f"Pinned: {', '.join(result) or 'nothing'}. The next run brings the pinned tables up to date."
        case "releases":
            return result.fillna({"parent_id": ""}).to_string(index=False, na_rep="") if len(result) else "No runs yet."
        case "rollback":
            return f"Release {result.release_id} is live again, under definition {result.definition_id}."
        case "forget":
            return f"Forgotten, and barred from later runs. The live release had {result:,} of these users."
    return str(result)


def _unexpected(error: Exception) -> str:
    """The lines of a failure that name a cause, without the stack frames of Python's or the JVM's."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith((" ", "\t", "Traceback"))]
    causes = "\n".join(line[:400] for line in list(dict.fromkeys(lines))[:8])
    return f"{type(error).__name__}: {causes}\nThe store is whole, and a rerun is safe. --traceback shows more."
