"""The Parquet files of a part in a folder, and the schema that parts of different ages share."""

import json
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import Schema
from pyarrow import fs

from stereostore.errors import SetupError
from stereostore.store.release import KEYS

SMALL_ROW_GROUP, LARGE_ROW_GROUP = 2**18, 2**24
"""In bytes."""
Fields = list[dict]
"""Columns, in the JSON form that Delta and Spark share."""


def row_group_bytes(table: str) -> int:
    """A reader that wants one id decodes one row group, so tables with one row an id have small ones."""
    return SMALL_ROW_GROUP if len(KEYS[table]) == 1 else LARGE_ROW_GROUP


def field_of(field: pa.Field) -> dict:
    return json.loads(Schema.from_arrow(pa.schema([field.with_nullable(True)])).to_json())["fields"][0]


def delta_schema(fields: Fields) -> Schema:
    return Schema.from_json(json.dumps({"type": "struct", "fields": fields}))


def arrow_schema(fields: Fields) -> pa.Schema:
    return pa.schema(delta_schema(fields).to_arrow())


def merged(table: str, held: Fields, new: Fields, empty: bool) -> Fields:
    """The table's columns, then those that only the new part has. Only an empty table can change a column's type."""
    old, given = {field["name"]: field for field in held}, {field["name"]: field for field in new}
    if empty:
        return list((old | given).values())
    for name in old.keys() & given.keys():
        if _bare(old[name]["type"]) != _bare(given[name]["type"]):
            raise SetupError(f"{table}.{name} holds {old[name]['type']}, and cannot take {given[name]['type']}.")
    return list((old | given | old).values())


def write(
    disk: fs.FileSystem, path: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], group_bytes: int
) -> None:
    """Write the batches, in their order, as one file with the schema's types."""
    waiting: list[pa.RecordBatch] = []
    # A dictionary of numbers takes several times as long to write, and seldom saves space.
    texts = [field.name for field in schema if pa.types.is_string(field.type)]
    with pq.ParquetWriter(path, schema, disk, use_dictionary=texts) as writer:

        def flush() -> None:
            if len(rows := pa.Table.from_batches(waiting, schema)):
                writer.write_table(rows, -(-len(rows) // max(round(rows.nbytes / group_bytes), 1)))
            waiting.clear()

        size = 0
        for batch in batches:
            waiting.append(batch.cast(schema))
            if (size := size + batch.nbytes) >= group_bytes:
                flush()
                size = 0
        flush()


def _bare(kind: object) -> object:
    """A type without what it says about nulls, on which Spark and Arrow differ."""
    if isinstance(kind, dict):
        return {key: _bare(value) for key, value in kind.items() if "null" not in key.lower() and key != "metadata"}
    return list(map(_bare, kind)) if isinstance(kind, list) else kind
