"""One configured source: its rows after `where`, and its columns by the names that the config gives them."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructField, StructType

from stereostore.config import Config
from stereostore.config.sources import TableSource
from stereostore.errors import InputError
from stereostore.sources.audit import ANY, NEVER, Aggregation, Audit, Check
from stereostore.sources.failures import SPARK_ERRORS, input_fault
from stereostore.sources.parts import HELPERS, RawTable, positional
from stereostore.sources.paths import locate
from stereostore.sources.readers import open_source
from stereostore.sources.sql import literal, literals, loose_lookup, with_texts_as_numbers
from stereostore.spark.session import Cluster
from stereostore.values.fields import find
from stereostore.wording import counted


class Field(NamedTuple):
    """A column or a nested field of a table."""

    sql: str
    kind: DataType
    rest: str = ""
    """The part of the name that lies inside a dict written as text."""


NOTHING = Field("string(null)", StringType())
"""A column that is not configured, or whose problem has been reported."""


class Table:
    """What cannot be read is reported and stands as nulls or as no rows, so that the other problems are found too."""

    def __init__(self, cluster: Cluster, config: Config, audit: Audit, key: str, source: TableSource) -> None:
        self.cluster, self.audit, self.key, self.source = cluster, audit, key, source
        self.format = ""
        self.used: list[Field] = []
        self.absent: list[str] = []
        self.exploded: str | None = None
        try:
            self.opened = self._open(config)
        except InputError as error:
            audit.problems += [text if text.startswith(key) else f"{key}: {text}" for text in error.problems]
            self.opened = RawTable(cluster.spark.range(0).selectExpr(*(f"'' AS {name}" for name in HELPERS)), [])
        self.frame, self.is_text = self.opened.frame, self.format in ("csv", "json")
        if sidecars := self.opened.sidecars:
            audit.notes.append(f"{key}: {counted(len(sidecars), 'file')} not read, such as {Path(sidecars[0]).name}.")
        if self.format and source.where:
            self._filter(source.where)

    def _open(self, config: Config) -> RawTable:
        place = locate(config, self.key, self.source)
        try:
            opened = open_source(self.cluster.spark, place, self.source)
        except SPARK_ERRORS as error:
            remedy = f"Check `{self.key}.source` and `{self.key}.format`."
            raise InputError(f"cannot read {self.source.source}: {input_fault(error)} {remedy}") from error
        self.format = place.format
        return opened

    def _filter(self, where: str) -> None:
        named = self.frame.toDF(*self.opened.names, *HELPERS)
        try:
            texts = {name.lower() for name, kind in named.dtypes if kind == "string"}
            where = where.replace("${", "$\\{")  # or Spark would put a variable's value in its place
            faulty = sf.expr("coalesce(_malformed, _swallowed) IS NOT NULL")  # such rows stay, to be reported
            kept = named.where(faulty | sf.expr(with_texts_as_numbers(where, texts)))
            self.frame = kept.toDF(*self.frame.columns)
            self.frame.schema  # noqa: B018  Spark Connect analyses a plan only when it is asked for the schema
        except SPARK_ERRORS as error:
            self.frame = self.opened.frame
            self.audit.problems.append(f"{self.key}: `{self.key}.where` is not valid: {input_fault(error)}")

    def column(self, name: str | None, key: str, *, is_id: bool = False) -> Field:
        """As `field`, with a field of JSON text taken out by Spark."""
        sql, kind, rest = self.field(name, key, is_id=is_id)
        for step in filter(None, rest.split(".")):
            sql = loose_lookup(f"from_json({sql}, 'map<string, string>')", step)
        return Field(sql, kind)

    def field(self, name: str | None, key: str, *, is_id: bool = False) -> Field:
        """The column or nested field that the config names under the key.

        Every file must have an id's column. If an id lies in a list, the table gets a row for each element.
        """
        if name is None or not self.format:
            return NOTHING
        found = None
        if top := find(name, self.opened.names):
            column = positional(self.opened.names)[top[0]]
            if fault := self.opened.conflicts.get(column) or (is_id and self.opened.gaps.get(column)):
                self.audit.problems.append(f"{self.key}: {fault}. Mend one file, or narrow `{self.key}.source`.")
                return NOTHING
            found = self._nested(Field(column, self.frame.schema[column].dataType, top[1]), is_id)
        if found is None:
            self.absent.append(f"{name!r} (`{key}`)")
            return NOTHING
        self.used.append(found)
        return found

    def _nested(self, start: Field, is_id: bool) -> Field | None:
        """As much of the rest as Spark can follow."""
        sql, kind, rest = start
        if isinstance(kind, ArrayType) and (self.exploded == sql or (is_id and not self.exploded)):
            self.exploded, sql, kind = sql, "element", kind.elementType
        if not rest or kind == StringType():
            return Field(sql, kind, rest)
        if isinstance(kind, MapType) and kind.keyType == StringType():
            value = loose_lookup(sql, rest) if kind.valueType == StringType() else f"{sql}[{literal(rest)}]"
            return Field(value, kind.valueType)
        struct = kind.elementType if isinstance(kind, ArrayType) else kind
        if not (isinstance(struct, StructType) and (found := find(rest, struct.names))):
            return None
        child: StructField = struct[found[0]]
        sql, inner = f"{sql}[{literal(child.name)}]", child.dataType
        if isinstance(kind, ArrayType):
            sql = f"flatten(array_compact({sql}))" if isinstance(inner, ArrayType) else sql
            inner = inner if isinstance(inner, ArrayType) else ArrayType(inner)
        return self._nested(Field(sql, inner, found[1]), is_id)

    def unless_null(self, sql: str) -> str:
        """SQL for a text that is null where it is blank or one of the source's `null_values`."""
        return f"if(trim({sql}) IN {literals(['', *self.source.null_values])}, null, {sql})"

    def select(self, columns: dict[str, str]) -> DataFrame:
        """These columns, and those that `tally` needs. Call it once, after every call of `column` and `field`."""
        if self.absent:
            absent = ", ".join(self.absent if self.used else self.absent[:1])
            self.audit.problems.append(f"{self.key}: {self.source.source} has no column {absent}. {self._layout()}")
        faults = {"malformed": "_malformed IS NOT NULL", "origin": "xxhash64(_file)" if self.opened.files[1:] else "0"}
        if self.is_text:
            texts = {field.sql for field in self.used} if self.format == "csv" else {"_malformed"}
            garbled = [f"contains(make_valid_utf8({text}), '\\ufffd')" for text in texts if not self.source.encoding]
            escaped = [f"startswith({text}, '\"') AND contains({text}, '\\\\\"')" for text in texts]
            escaped = escaped if self.source.quote and not self.source.escape else []
            faults |= {
                "garbled": " OR ".join([*sorted(garbled), "false"]),
                "escaped": " OR ".join([*sorted(escaped), "false"]),
                "swallowed": "_swallowed IS NOT NULL",
                "bad_row": "left(make_valid_utf8(coalesce(_malformed, _swallowed)), 60)",
            }
        # With none of its columns found, the file's layout is wrong, and its rows would only add noise.
        frame = self.frame if self.used else self.frame.where("false")
        if self.exploded:
            frame = frame.selectExpr("*", f"explode_outer({self.exploded}) AS element")
        return frame.selectExpr(*(f"{sql} AS {name}" for name, sql in (columns | faults).items()))

    def keep_if_needed(self, rows: DataFrame, parsed: bool = False) -> DataFrame:
        """The rows, cached if they are costly to read again, or might then be others."""
        return self.cluster.keep(rows) if parsed or self.is_text or not self.opened.version else rows

    def tally(self, rows: DataFrame, checks: list[Check], **aggregates: str) -> Aggregation:
        """Have the audit count these checks, and the faults of text files, in the rows from `select`."""
        tally = self.audit.tally(self.key, rows, self._text_checks() + checks, **aggregates)
        tally.file_of = self._file_of
        return tally

    def _file_of(self, origin: int) -> str:
        if not self.opened.files[1:]:
            return self.source.source
        return unquote(self.opened.frame.where(f"xxhash64(_file) = {origin}L").select("_file").head(1)[0][0])

    def _text_checks(self) -> list[Check]:
        key, limit = self.key, ANY if self.source.bad_rows == "stop" else NEVER
        example = "bad_row" if key.startswith("items") else None  # another table's row would show a user's id
        skip = f"To go on without these rows, set `{key}.bad_rows: skip`."
        encoding = f"Set `{key}.encoding`: windows-1252 for most spreadsheets, or utf-8 to keep the rows as they are."
        if self.format == "json":
            remedy = f"For one array over many lines, set `{key}.multiline: true`. {skip}"
            return [
                Check("malformed AND NOT garbled", "<rows> not in JSON", remedy, limit, example=example),
                Check("garbled", "<rows> not in UTF-8", f"Set `{key}.encoding`, such as windows-1252.", limit),
            ]
        escape = f"If a backslash escapes a quotation mark, set `{key}.escape: '\\'`"
        fields = (
            f"Quote the values that hold the delimiter, or check `{key}.delimiter`, `{key}.quote` and `{key}.escape`. "
            f'A file with mixed line ends needs `{key}.line_end: "\\n"`. {skip}'
        )
        unclosed = f"Close the quote, or set `{key}.quote: ''`. {escape}. If all is right, set `{key}.bad_rows: skip`."
        checks = [
            Check(
                "malformed", "<rows> with more or fewer fields than there are columns", fields, limit, example=example
            ),
            Check("garbled", "<rows> not in UTF-8", encoding, ANY),
            Check("escaped", '<rows> with \\" in a quoted value', f"{escape}, and otherwise to '\"'.", ANY),
            Check("swallowed", "<values> with what may be other rows inside", unclosed, limit, example=example),
        ]
        return checks if self.is_text else []

    def _layout(self) -> str:
        """Advice for a column that was not found."""
        names, key = self.opened.names, self.key
        if not names and self.format == "json":
            return (
                f"Its lines are not JSON, which has double quotes and true and false. For one array over many lines, "
                f"set `{key}.multiline: true`; for other text than UTF-8, `{key}.encoding`."
            )
        if not names:
            return "It is empty."
        if self.format != "csv" or self.source.columns:
            return f"It has {_listing(names)}."
        if re.search("\ufffd", "".join(names)):
            return f"The header is not UTF-8: set `{key}.encoding`, such as windows-1252 or utf-16."
        if len(names) == 1 and (mark := re.search(r"::|[;\t|,]", names[0])) and not names[0].startswith("sep="):
            return f"The header is one field: if {mark[0]!r} divides the fields, set `{key}.delimiter` to it."
        if self.used:
            return f"The header has {_listing(names)}."
        # Without a header the first row is data, which may be a user's.
        shown = f"The header has {_listing(names)}. " if not any(map(_looks_like_data, names)) else ""
        return (
            f"{shown}If rows stand above the header, set `{key}.skip_rows`; if there is no header, `{key}.columns`; "
            f"for another delimiter, `{key}.delimiter`."
        )


def _looks_like_data(name: str) -> bool:
    return bool(re.match(r"\d|\S*@|[A-Za-z\d-]*\d[A-Za-z\d-]{5}", name))


def _listing(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30]) + (", …" if len(names) > 30 else "")
