"""The files of a source as one table: those of one layout are read together, and columns match by name."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import types as st

from stereostore.sources.sql import as_text, literal
from stereostore.values.fields import loose_name

HELPERS = ["_file", "_malformed", "_swallowed"]
"""After a table's own columns: the row's file, and its text if it has a fault of that name."""

MALFORMED = "_malformed"
FILE = "_metadata.file_path"


class Part(NamedTuple):
    """Files of one layout."""

    frame: DataFrame
    """The columns c0, c1, … and then HELPERS. No name from a file goes into SQL, where Spark would expand ${…}."""
    names: list[str]
    files: list[str]

    @classmethod
    def of(cls, frame: DataFrame, files: list[str], malformed: bool = False) -> "Part":
        """From a frame with the source's own names. `malformed` says that its last column is MALFORMED."""
        names = frame.columns[: -1 if malformed else None]
        columns = positional(names)
        helpers = [MALFORMED, "_file"] if malformed else ["_file"]
        frame = frame.selectExpr("*", FILE if files else "''").toDF(*columns, *helpers)
        faults = [MALFORMED if malformed else "string(null) AS _malformed", "string(null) AS _swallowed"]
        return cls(frame.selectExpr(*columns, "_file", *faults), names, files)


@dataclass
class RawTable:
    """A source's rows, in columns as a Part has them."""

    frame: DataFrame
    names: list[str]
    version: str = ""
    """The Delta version to which the rows are pinned, or a fingerprint of their files. Empty if they may change."""
    files: list[str] = field(default_factory=list)
    sidecars: list[str] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    """Why a column cannot be used, by its position's name."""
    gaps: dict[str, str] = field(default_factory=dict)
    """Which file lacks a column, by its position's name."""


def positional(names: list[str]) -> list[str]:
    return [f"c{index}" for index in range(len(names))]


def stacked(parts: list[Part]) -> RawTable:
    """One table. A column that a file lacks is null there, and one whose types conflict is null everywhere."""
    parts = list(map(_with_partitions, parts))
    opened = RawTable(parts[0].frame, parts[0].names)
    if len(parts) == 1:
        return opened
    clashes = {name for part in parts for name, count in Counter(map(loose_name, part.names)).items() if count > 1}
    names: dict[str, str] = {}
    columns: dict[str, dict[int, st.StructField]] = defaultdict(dict)
    for index, part in enumerate(parts):
        for name, column in zip(part.names, part.frame.schema, strict=False):
            key = name if loose_name(name) in clashes else loose_name(name)
            names.setdefault(key, name)
            columns[key][index] = column
    opened.names = list(names.values())
    selections: list[list[str]] = [[] for _ in parts]
    for alias, name, found in zip(positional(opened.names), opened.names, columns.values(), strict=True):
        if lacking := [part.files[0] for index, part in enumerate(parts) if index not in found]:
            opened.gaps[alias] = f"{lacking[0]} has no column {name!r}, which {parts[min(found)].files[0]} has"
        widened = _widened(found)
        by_type = {column.dataType.simpleString(): index for index, column in found.items()}
        for pair in combinations(by_type.items(), 2):
            left, right = (parts[index].frame.selectExpr(f"{widened[index]} AS value") for _, index in pair)
            try:
                left.unionByName(right, allowMissingColumns=True).schema  # noqa: B018
            except AnalysisException:
                places = " and ".join(f"{kind} in {parts[index].files[0]}" for kind, index in pair)
                opened.conflicts[alias], widened = f"{name!r} holds {places}", {}
                break
        for index, selection in enumerate(selections):
            selection.append(f"{widened.get(index, 'null')} AS {alias}")
    frames = (part.frame.selectExpr(*columns, *HELPERS) for part, columns in zip(parts, selections, strict=True))
    opened.frame = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
    return opened


def _widened(columns: dict[int, st.StructField]) -> dict[int, str]:
    """SQL for the column in each part. Left to itself, a union would make numbers of the texts that it meets."""
    kinds = [column.dataType for column in columns.values() if column.dataType != st.NullType()]
    if st.StringType() in kinds and all(isinstance(kind, st.AtomicType) for kind in kinds):
        return {index: as_text(column.name, column.dataType) for index, column in columns.items()}
    return {index: column.name for index, column in columns.items()}


def _with_partitions(part: Part) -> Part:
    """With a column of text for each folder such as day=2026-01-31. Spark's own discovery would make 42 of 0042."""
    folders = {folder for file in part.files for folder in file.split("/")[:-1] if "=" in folder[1:]}
    keys = sorted({folder.partition("=")[0] for folder in folders})
    if not (keys := [key for key in keys if loose_name(key) not in map(loose_name, part.names)]):
        return part
    values = []
    for key in keys:
        # The path is a URI, and a partition's value was percent-encoded before it became part of the path.
        text = f"regexp_extract({_decoded('_file')}, {literal(f'^.*/{re.escape(key)}=([^/]*)/')})"
        values.append(f"nullif(nullif({_decoded(text)}, ''), '__HIVE_DEFAULT_PARTITION__')")
    names = part.names + keys
    frame = part.frame.selectExpr(*positional(part.names), *values, *HELPERS)
    return Part(frame.toDF(*positional(names), *HELPERS), names, part.files)


def _decoded(sql: str) -> str:
    return f"coalesce(try_url_decode(replace({sql}, '+', '%2B')), {sql})"
