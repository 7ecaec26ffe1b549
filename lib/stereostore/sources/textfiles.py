"""Delimited text and JSON, read by Spark's own readers."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from stereostore.config.sources import TableSource
from stereostore.errors import InputError
from stereostore.sources.parts import FILE, MALFORMED, Part, positional
from stereostore.sources.paths import extension, is_local, spark_patterns
from stereostore.sources.sql import literal, loose_lookup

START_BYTES, START_LINES = 2**18, 2000
"""How much of a file's start is read for its header."""


class Dialect(NamedTuple):
    """How a delimited file is written. Files of one dialect are read together."""

    delimiter: str
    escape: str
    spaced: bool
    header: tuple[str, ...]


def first_bytes(spark: SparkSession, file: str, size: int = START_BYTES) -> bytes:
    """The start of a file, unpacked. Only Spark may have the credentials for a remote one."""
    if not is_local(file):
        lines = spark.read.text(spark_patterns([file]), lineSep="\n").selectExpr(f"left(binary(value), {size})")
        return b"\n".join(line for (line,) in lines.head(START_LINES))[:size]
    try:
        with pa.input_stream(file) as stream:
            return stream.read(size)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error}.") from error


def text_rows(
    text: str, delimiter: str, quote: str = '"', escape: str = '"', strict: bool = False
) -> Iterator[list[str]]:
    """The rows of delimited text that are not empty, up to the first that cannot be read."""
    reader = csv.reader(
        io.StringIO(text.replace("\0", "").replace(delimiter, "\x1f"), newline=""),  # csv takes only one character
        delimiter="\x1f",
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=escape if escape not in (quote, '"') else None,
        skipinitialspace=True,
        strict=strict,
    )
    with suppress(csv.Error):
        rows = ([cell.replace("\x1f", delimiter).strip() for cell in row] for row in reader)
        yield from filter(any, rows)


def delimited_parts(spark: SparkSession, files: list[str], source: TableSource) -> list[Part]:
    """A part for each header, with every field as text, since inference would turn the id 0042 into 42."""

    def layout(file: str) -> tuple[Dialect, list[list[str]]]:
        text = first_bytes(spark, file).decode(source.encoding or "utf-8", "replace").removeprefix("\ufeff")
        delimiter = source.delimiter or ("\t" if extension(file) == "tsv" else ",")
        escape = source.escape or _escape(text, delimiter, source.quote)
        top = list(islice(text_rows(text, delimiter, source.quote, escape), source.skip_rows + 1))
        first = top[source.skip_rows] if len(top) > source.skip_rows else []
        header = source.columns or tuple(cell if source.has_header else "" for cell in first)
        above_data = top[: source.skip_rows + source.has_header]
        return Dialect(delimiter, escape, _is_spaced(text, delimiter, source.quote), header), above_data

    groups: dict[Dialect, dict[str, list[list[str]]]] = defaultdict(dict)
    with ThreadPoolExecutor() as pool:
        for file, (key, top) in zip(files, pool.map(layout, files), strict=True):
            groups[key][file] = top
    keys = [key for key in groups if key.header] or list(groups)  # an empty file has no header to disagree with
    return [_delimited(spark, source, groups[key], key) for key in keys]


def _escape(text: str, delimiter: str, quote: str) -> str:
    """A backslash, as Spark writes it, if the text breaks RFC 4180 at a place where a backslash makes sense."""
    if not quote or f"\\{quote}" not in text:
        return quote
    return max((quote, "\\"), key=lambda escape: sum(1 for _ in text_rows(text, delimiter, quote, escape, strict=True)))


def _is_spaced(text: str, delimiter: str, quote: str) -> bool:
    """Whether the text's writer mostly puts a space after the delimiter."""
    unquoted = "".join(text.split(quote)[::2]) if quote else text
    return 0 < unquoted.count(delimiter) <= 2 * unquoted.count(f"{delimiter} ")


def _delimited(spark: SparkSession, source: TableSource, tops: dict[str, list], dialect: Dialect) -> Part:
    """`tops` has the rows above the data, by file."""
    delimiter, escape, spaced, header = dialect
    lower = [name.lower() for name in header]
    names = [name if name and lower.count(name.lower()) == 1 else f"{name}_c{n}" for n, name in enumerate(header)]
    columns = positional(names)
    frame = spark.read.option("columnPruning", False).csv(  # with pruning, a row's number of fields is not checked
        spark_patterns(list(tops)),
        schema=_texts([*names, MALFORMED]),
        sep=delimiter,
        encoding=source.encoding or "utf-8",
        quote=source.quote,
        escape=escape,
        multiLine=bool(source.quote),
        lineSep=source.line_end,
        header=source.has_header,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        columnNameOfCorruptRecord=MALFORMED,
    )
    # Spark has no option to skip rows, so titles go by their content, as do empty rows and a header that comes again.
    rows = [[], header, *(row[: len(names)] for top in tops.values() for row in top)]
    skipped = ", ".join(sorted({f"lower({literal(chr(10).join(filter(None, row)))})" for row in rows}))
    frame = frame.selectExpr("*", FILE).toDF(*columns, MALFORMED, "_file")
    frame = frame.selectExpr(*columns, "_file", MALFORMED, f"{_swallowed(columns, delimiter, spaced)} AS _swallowed")
    frame = frame.where(f"lower(concat_ws({', '.join([literal(chr(10)), *columns])})) NOT IN ({skipped})")
    return Part(frame, names, list(tops))


def _swallowed(columns: list[str], delimiter: str, spaced: bool) -> str:
    """SQL for a value that a stray quotation mark has run into the next row: its first two lines both make a row."""
    if not columns:
        return "string(null)"
    broken = (f"if(contains({name}, '\\n') OR contains({name}, '\\r'), {name}, '')" for name in columns)
    line = f"concat_ws({literal(delimiter)}, {', '.join(broken)})"
    mark, count = re.escape(delimiter), len(columns) - 1
    cell = f"[^{mark}\r\n]*+"
    divider = mark if spaced else f"{mark}(?! )"  # in most files, a space after a comma shows the text to be prose
    # The first row may have more fields than the table, since it may have had a quoted comma.
    rows = f"^{cell}({mark}{cell}){{{count},}}[\r\n]++{cell}({divider}{cell}){{{count}}}([\r\n]|$)"
    return f"if({line} RLIKE {literal(rows)} AND {line} RLIKE '[\\r\\n]', {line}, null)"


def _texts(names: list[str]) -> StructType:
    return StructType([StructField(name, StringType()) for name in names])


def json_parts(spark: SparkSession, files: list[str], source: TableSource) -> list[Part]:
    """One part, since JSON names each value."""
    if source.columns:
        return [_json_as_text(spark, files, source)]
    options: dict = {"multiLine": source.multiline, "columnNameOfCorruptRecord": MALFORMED}
    options |= {"encoding": source.encoding, "lineSep": "\n"} if source.encoding else {}
    try:
        schema = spark.read.json(spark_patterns(files), **options).schema
    except AnalysisException as error:
        if error.getCondition() != "COLUMN_ALREADY_EXISTS":
            raise
        return [_json_as_text(spark, files, source)]
    schema = StructType([field for field in schema if field.name != MALFORMED]).add(MALFORMED, StringType())
    return [Part.of(spark.read.json(spark_patterns(files), schema=schema, **options), files, malformed=True)]


def _json_as_text(spark: SparkSession, files: list[str], source: TableSource) -> Part:
    """Each top-level value as text, by its key in any letter case. Spark's reader refuses keys that differ only so."""
    lines = spark.read.text(spark_patterns(files), wholetext=source.multiline)
    text = f"decode(binary(value), {literal(source.encoding)})" if source.encoding else "value"
    lines = lines.selectExpr(f"btrim({text}, ' \\t\\r\\n\\ufeff') AS line", f"{FILE} AS _file").where("line != ''")
    array = "CASE WHEN startswith(line, '[') THEN line ELSE concat('[', line, ']') END"
    objects = f"from_json(if(is_valid_utf8(line), {array}, null), 'array<map<string, string>>')"
    rows: DataFrame = lines.selectExpr("_file", "left(line, 1000) AS line", f"explode_outer({objects}) AS row")
    names = list(source.columns)
    if not names:
        keys = rows.selectExpr("explode(map_keys(row)) AS key").selectExpr("lower(key)").distinct()
        names = sorted(key for (key,) in keys.collect())
    columns = [f"{loose_lookup('row', name)} AS {alias}" for name, alias in zip(names, positional(names), strict=True)]
    faults = [f"if(row IS NULL, line, null) AS {MALFORMED}", "string(null) AS _swallowed"]
    return Part(rows.selectExpr(*columns, "_file", *faults), names, files)
