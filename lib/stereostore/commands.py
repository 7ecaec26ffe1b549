"""The commands. Each is the package's function of the same name, and its options are that function's parameters."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from stereostore.environment import on_databricks
from stereostore.errors import SetupError
from stereostore.wording import counted

Argument = tuple[str, dict[str, Any]]

READS_ONLY = "The store was not changed."
RERUN = "The live release is whole, and a rerun is safe."


@dataclass(frozen=True)
class Command:
    """One line of `stereostore --help`. To add a command, add one of these and export its function."""

    name: str
    help: str
    arguments: Sequence[Argument] = ()
    report: Callable[[Any, dict[str, Any]], str] = lambda result, _: str(result)
    """What to print, from the function's result and the options."""
    config: bool = True
    """Whether the first argument is a config."""
    progress: bool = False
    """Whether the function takes `progress`."""
    reads_inputs: bool = False
    """Whether it reads the config's sources with Spark, and no other table."""
    after_failure: str = READS_ONLY
    """What is true of the store, at whichever moment the command fails or is stopped."""


def _argument(name: str, help: str | None = None, **options: Any) -> Argument:
    return name, {"help": help, **options}


def _flag(name: str, help: str) -> Argument:
    return _argument(name, help, action="store_true")


def _lines(result: Sequence[str], _: object) -> str:
    return "\n".join(result)


def _demo(result: Any, options: dict[str, Any]) -> str:
    folder = options.get("folder", "stereostore-demo")
    return f"{result}\nNext: stereostore export {folder}/config.yml recommendations lists.parquet"


def _forgotten(count: int, _: object) -> str:
    if not count:
        return "The live release had none of these users. They are barred from later runs."
    return f"Forgotten, and barred from later runs. The live release had {count:,} of these users."


def _report(report: Any, _: object) -> str:
    return f"{report.verdict}\nWrote {', '.join(map(str, report.files))}."


def _releases(result: Any, _: object) -> str:
    return result.fillna({"parent_id": ""}).to_string(index=False, na_rep="") if len(result) else "No runs yet."


DATE = _argument("--date", "the release's date, in UTC unless it names a zone; by default, now")
ACCEPT = _flag("--accept", "publish even if a gate objects")
CANDIDATE = _argument("definition", "by default, the latest candidate", nargs="?")
NIGHTLY: dict[str, Any] = {"progress": True, "reads_inputs": True, "after_failure": RERUN}

_COMMANDS = [
    Command(
        "demo",
        "run the nightly job on a generated shop",
        [_argument("folder", "by default, stereostore-demo", nargs="?")],
        _demo,
        config=False,
        **NIGHTLY,
    ),
    Command(
        "init",
        "draft a config from tables",
        [
            _argument("--items", "the item table", required=True),
            *(_argument(f"--{table}", f"the table of {table}") for table in ("interactions", "users", "friends")),
            _argument("--out", "by default, stereostore.yml"),
        ],
        config=False,
        after_failure="The tables were not changed.",
    ),
    Command(
        "check",
        "list every problem of the inputs, and write nothing",
        report=lambda notes, _: "\n".join([*notes, "The inputs have no problem."]),
        reads_inputs=True,
    ),
    Command(
        "run",
        "the nightly job; the first run also fits the definition",
        [
            DATE,
            _flag("--coordinates-only", "leave the model and the lists as they are"),
            _flag("--keep-model", "make new lists without retraining"),
            _argument("--active-days", "make lists only for users active in the last N days", type=float, metavar="N"),
            ACCEPT,
        ],
        **NIGHTLY,
    ),
    Command(
        "export",
        "write a table as Parquet, CSV or JSON lines, by OUT's extension",
        [
            _argument("table", metavar="TABLE"),
            _argument("out", "a path or a URI", metavar="OUT"),
            _argument("--release", "a kept release or a backfill; by default, the live release"),
        ],
        lambda rows, options: f"Wrote {counted(rows, 'row')} to {options['out']}.",
    ),
    Command(
        "feast",
        "write a Feast repository over the live tables, and fill its online store",
        [
            _argument("--out", "the repository's folder", required=True, metavar="DIR"),
            _argument("--redis", "the Redis or Valkey server; needed the first time", metavar="HOST:PORT"),
        ],
        lambda counts, _: "\n".join(f"Wrote {counted(n, 'row')} to {view}." for view, n in counts.items()),
    ),
    Command(
        "explain",
        "why an item has its stereotypes, or why a user got it",
        [_argument("--item", required=True), _argument("--user")],
        _lines,
    ),
    Command(
        "backtest",
        "score the served model and simple baselines on the last periods of your log",
        [
            _argument("--out", "where backtest.csv and report.html go", required=True, metavar="DIR"),
            _argument("--at", "cut the log here and score one period; by default, the last three", metavar="DATE"),
            _argument("--horizon-days", "the length of a period; by default, the model's own", type=float, metavar="N"),
        ],
        _report,
        progress=True,
        reads_inputs=True,
    ),
    Command(
        "evaluate",
        "test whether stereotypes help on this data",
        [
            _argument("--out", "where results.csv and report.html go", required=True, metavar="DIR"),
            _flag("--quick", "one split, no ablations, and no meta-learners unless the config has them on"),
            _argument("--experiment", "only this one, such as new_user, new_item or few_shot", metavar="NAME"),
        ],
        _report,
        progress=True,
        reads_inputs=True,
    ),
    Command("refit", "fit a candidate definition", [DATE], **NIGHTLY),
    Command("diff", "say what a definition would move", [CANDIDATE], _lines),
    Command(
        "describe",
        "write a browsable page of a definition's stereotypes",
        [
            _argument("--out", required=True, metavar="PAGE.html"),
            _argument("--definition", "by default, the live one", metavar="ID"),
        ],
        lambda path, _: f"Wrote {path}.",
    ),
    Command("promote", "run a night under another definition, and make it live", [CANDIDATE, DATE, ACCEPT], **NIGHTLY),
    Command(
        "pin",
        "keep writing fresh rows under a definition",
        [_argument("definition", "by default, the live one", nargs="?"), _flag("--remove", "stop doing so")],
        lambda pins, _: f"Pinned: {', '.join(pins) or 'nothing'}. The next run brings the pinned tables up to date.",
        after_failure=RERUN,
    ),
    Command("releases", "list the runs", report=_releases),
    Command(
        "rollback",
        "make an earlier release live",
        [_argument("to", "by default, the live release's nearest kept ancestor", nargs="?")],
        lambda release, _: f"Release {release.release_id} is live again, under definition {release.definition_id}.",
        after_failure="`stereostore releases` shows which release is live. To finish, run `rollback` with the target.",
    ),
    Command(
        "backfill",
        "make the lists of a past date, which never go live",
        [_argument("date", metavar="DATE")],
        **NIGHTLY,
    ),
    Command(
        "forget",
        "remove users for good",
        [
            _argument("users", nargs="*", metavar="USER_ID"),
            _argument("--table", "a table of ids, in a column named as the config's user id"),
        ],
        _forgotten,
        after_failure="The users may not be gone yet: run `forget` again.",
    ),
    Command(
        "migrate",
        "bring a store of an earlier format up to date",
        report=lambda live, _: f"The store has format {live.format_version}, and release {live.release_id} is live.",
        after_failure=RERUN,
    ),
]
COMMANDS = {command.name: command for command in _COMMANDS}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if on_databricks():  # it shows an exception's text as the task's error, and of SystemExit only the number
            raise SetupError(f"{self.prog}: {message}")
        super().error(message)


def parser() -> argparse.ArgumentParser:
    """An option that is left out is not passed on, so the function's own default holds."""
    root = _Parser(prog="stereostore", description="A batch feature store for cold-start lists.")
    subparsers = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        text = command.help
        subparser = subparsers.add_parser(name, help=text, description=text, argument_default=argparse.SUPPRESS)
        subparser.add_argument("--traceback", action="store_true", help="show the stack trace of a failure")
        if command.config:
            subparser.add_argument("config", metavar="CONFIG", help="the store's YAML file")
        for flag, options in command.arguments:
            subparser.add_argument(flag, **options)
    return root
