"""Where each source lies, what kind it is and which files it has, as far as that is known without Spark."""

import glob
import re
from pathlib import Path
from typing import NamedTuple

from stereostore.config import Config
from stereostore.config.sources import TableSource
from stereostore.errors import InputError

EXTENSIONS = {
    **dict.fromkeys(("parquet", "pq", "parq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "txt", "dat"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
}
_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|zstd?|snappy|lz4|deflate)$", re.IGNORECASE)
_SIDECAR = re.compile(r"(?i)(readme|licen[cs]e|metadata|stats|checksums?|(.*[-_.])?(manifest|schema))(\.\w+)?")
_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")


class SourceAddress(NamedTuple):
    """A source's format and address."""

    format: str
    address: str
    """An absolute path, a URI, or the name of a catalog table."""


def sources(config: Config) -> dict[str, TableSource]:
    """Every configured source, by its key in the config."""
    found: dict[str, TableSource] = {}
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


def locate(config: Config, key: str, source: TableSource) -> SourceAddress:
    """The source's format and address. `key` names the source in an InputError."""
    if source.frame is not None:
        return SourceAddress("frame", source.source)
    address = config.resolve(source.source)
    kind = source.format or ("csv" if source.delimiter else format_of(source.source))
    if kind == "table":
        return SourceAddress(kind, source.source)
    if not is_local(address):
        return SourceAddress(kind or "delta", address)
    if extension(address) in ("xlsx", "xls", "ods", "zip"):
        raise InputError(f"{key}: Spark does not read {Path(address).name}. Set `{key}.source` to a CSV file from it.")
    if (Path(address) / "_delta_log").is_dir() and source.format in (None, "delta"):
        return SourceAddress("delta", address)
    if not (files := local_files(address)):
        if kind is None and _TABLE_NAME.fullmatch(source.source) and not Path(address).exists():
            return SourceAddress("table", source.source)
        raise InputError(f"{key}: there is no file at {address}. Correct `{key}.source`.")
    examples = {format_of(file): file for file in data_files(files) if format_of(file)}
    if not kind and len(examples) > 1:
        raise InputError(f"{key}: {' and '.join(examples.values())} differ in format. Set `{key}.format` to one.")
    if kind := kind or next(iter(examples), None) or ("csv" if source.columns else None):
        return SourceAddress(kind, address)
    raise InputError(f"{key}: the format of {address} is not known. Set `{key}.format`, or `{key}.delimiter` for text.")


def is_local(address: str) -> bool:
    return Path(address).is_absolute()


def extension(name: str) -> str:
    """In lower case, and without that of a compression."""
    return Path(_COMPRESSED.sub("", name.lower())).suffix[1:]


def format_of(name: str) -> str | None:
    return EXTENSIONS.get(extension(name))


def local_files(address: str) -> list[str]:
    """The files that a path or a pattern names, and those under the folders that it names. Hidden ones are left out."""
    files = []
    for match in [address] if Path(address).exists() else glob.glob(address):  # noqa: PTH207
        for name in glob.glob("**", root_dir=match, recursive=True) if Path(match).is_dir() else [""]:  # noqa: PTH207
            if Path(match, name).is_file() and not re.search(r"(^|[/\\])_[^=/\\]*($|[/\\])", name):
                files.append(str(Path(match, name)))
    return sorted(files)


def data_files(files: list[str], kind: str | None = None) -> list[str]:
    """The files of this format, or of any, without sidecars and without an archive that lies beside its content."""
    present = set(files)
    files = [file for file in files if not (_COMPRESSED.search(file) and _COMPRESSED.sub("", file) in present)]
    files = [file for file in files if not _SIDECAR.fullmatch(Path(file).name)] or files
    known = {file for file in files if format_of(file) and kind in (None, format_of(file))}
    # Hive and Athena number their parts and give them no extension.
    return [file for file in files if file in known or not extension(file).isalpha()] if known else files


def spark_address(address: str) -> str:
    """The address with a scheme that Spark knows. It would look for a bare path on its default file system."""
    if is_local(address) and not address.startswith("/Volumes/"):  # Databricks finds a Volume only by a bare path
        return f"file:{address}"
    return re.sub("^s3:", "s3a:", address)


def spark_patterns(files: list[str]) -> list[str]:
    """Spark takes every path as a pattern, so a folder named "export [2]" must be escaped."""
    return [re.sub(r"[][{}*?\\]", r"\\\g<0>", spark_address(file)) for file in files]
