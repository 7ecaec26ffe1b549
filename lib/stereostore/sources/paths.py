"""Where each source lies and what kind it is, as far as that is known without Spark."""

import glob
import re
from pathlib import Path
from typing import NamedTuple

from stereostore.config import Config
from stereostore.config.sources import Source
from stereostore.errors import InputError

EXTENSIONS = {
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "txt", "dat"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
}
_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")


class Place(NamedTuple):
    format: str
    address: str
    """An absolute path, a URI, or the name of a catalog table."""


def sources(config: Config) -> dict[str, Source]:
    """Every configured source, by its key in the config."""
    found: dict[str, Source] = {}
    for key in ("items", "users", "interactions", "friends"):
        if source := getattr(config, key):
            found[key] = source
            found |= {f"{key}.joins.{index}": join for index, join in enumerate(getattr(source, "joins", ()))}
    return found


def check_paths(config: Config) -> None:
    """Raise one InputError for all the local sources that are absent or of no known format."""
    problems: list[str] = []
    for key, source in sources(config).items():
        try:
            locate(config, key, source)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)


def extension(name: str) -> str:
    return Path(re.sub(r"\.(gz|bz2)$", "", name.lower())).suffix[1:]


def locate(config: Config, key: str, source: Source) -> Place:
    address = config.resolve(source.source)
    kind = source.format or ("csv" if source.delimiter else EXTENSIONS.get(extension(source.source)))
    if kind == "table":
        return Place(kind, source.source)
    if not Path(address).is_absolute():
        return Place(kind or "delta", address)
    if extension(address) in ("xlsx", "xls", "ods", "zip"):
        raise InputError(f"{key}: Spark does not read {Path(address).name}. Set `{key}.source` to a CSV file from it.")
    matches = [address] if Path(address).exists() else sorted(glob.glob(address))  # noqa: PTH207
    if not matches:
        if kind is None and _TABLE_NAME.fullmatch(source.source):
            return Place("table", source.source)
        raise InputError(f"{key}: there is no file or folder at {address}. Correct `{key}.source`.")
    if (Path(address) / "_delta_log").is_dir() and source.format is None:
        return Place("delta", address)
    if kind := kind or _kind_of_files(Path(matches[0])) or ("csv" if source.columns else None):
        return Place(kind, address)
    raise InputError(f"{key}: the format of {address} is not known. Set `{key}.format`, or `{key}.delimiter` for text.")


def _kind_of_files(path: Path) -> str | None:
    names = (file.name for file in (path.rglob("[!._]*") if path.is_dir() else [path]))
    kinds = {EXTENSIONS.get(extension(name)) for name in names} - {None}
    return kinds.pop() if len(kinds) == 1 else None
