"""The first rows of a table, for `init`, with the keys that its files need."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

from stereostore.config import load_config
from stereostore.config.sources import TableSource
from stereostore.errors import InputError
from stereostore.sources.failures import SPARK_ERRORS, input_fault
from stereostore.sources.parts import positional
from stereostore.sources.paths import SourceAddress, extension, format_of, locate
from stereostore.sources.readers import files_of, open_source
from stereostore.sources.textfiles import first_bytes, text_rows
from stereostore.values.fields import descend, is_list

SAMPLE_ROWS = 10_000
SAMPLE_BYTES = 2**22
LAYOUT_ROWS = 50
"""The rows from which the delimiter and any titles are guessed."""


def sample(spark: SparkSession, key: str, location: str) -> tuple[SourceAddress, dict, dict[str, pa.Array]]:
    """The table's place, the keys that it needs, and its first rows by column. Nested fields get dotted names."""
    keys: dict = {"source": location}
    if Path(location).is_file() and not format_of(location):
        is_parquet = first_bytes(spark, str(Path(location).resolve()), 4) == b"PAR1"
        keys |= {"format": "parquet"} if is_parquet else {"delimiter": ","}
    place = locate(load_config({"store": ".", "items": {"source": ".", "id": ""}}), key, TableSource(**keys))
    try:
        if place.format in ("csv", "json"):
            file = files_of(spark, place)[0][0]
            keys |= _text_layout(first_bytes(spark, file, SAMPLE_BYTES), place.format)
            if keys.get("delimiter") == "," and extension(file) == "csv":
                del keys["delimiter"]
        opened = open_source(spark, place, TableSource(**keys))
        columns = positional(opened.names)
        frame = opened.frame.where("_malformed IS NULL" if columns else "false")
        rows = frame.select("_file", *columns).limit(SAMPLE_ROWS).toArrow()
    except SPARK_ERRORS as error:
        raise InputError(f"{key}: cannot read {location}: {input_fault(error)}") from error
    if not len(rows):
        raise InputError(f"{key}: {location} has no rows of {place.format.upper()} to draft from.")
    named = zip(opened.names, columns, strict=True)
    return place, keys, dict(leaf for name, column in named for leaf in _leaves(name, rows[column].combine_chunks()))


def _leaves(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    kind = column.type.value_type if is_list(column) else column.type
    if not pa.types.is_struct(kind):
        yield name, column
        return
    for field in kind.names:
        yield from _leaves(f"{name}.{field}", descend(column, field))


def _text_layout(start: bytes, kind: str) -> dict:
    """The keys that a text file of this format needs, as its start suggests them."""
    layout: dict = {}
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        layout["encoding"] = "utf-16"
    elif not start.startswith(start.decode("utf-8", "ignore").encode()):
        layout["encoding"] = "windows-1252"
    text = start.decode(layout.get("encoding", "utf-8-sig"), "replace")
    if kind == "json":
        first = text.strip().partition("\n")[0].rstrip()
        return layout | ({} if first.endswith(("}", "}]")) else {"multiline": True})

    def regularity(delimiter: str) -> tuple[bool, float, int]:
        widths = Counter(map(len, islice(text_rows(text, delimiter), LAYOUT_ROWS)))
        width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
        return width > 1, count / max(widths.total(), 1), width

    delimiter = max((",", "\t", ";", "::", "|"), key=regularity)
    width, rows = regularity(delimiter)[-1], list(islice(text_rows(text, delimiter), LAYOUT_ROWS))
    # A title is narrower than the table, or a spreadsheet has padded it with empty cells.
    full = (len(row) == width and 2 * sum(map(bool, row)) >= width and (width < 2 or any(row[1:])) for row in rows)
    titles = next((index for index, is_full in enumerate(full) if is_full), 0)
    layout |= {"delimiter": delimiter} | ({"skip_rows": titles} if titles else {})
    if rows and any(re.fullmatch(r"-?[\d.]+", cell) for cell in rows[titles][:2]):
        layout["columns"] = [f"column{index + 1}" for index in range(width)]
    return layout
