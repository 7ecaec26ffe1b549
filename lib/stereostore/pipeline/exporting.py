"""A table as one Parquet, CSV or JSON file."""

import json
import posixpath
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from stereostore.config import ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline.opening import Spark, open_store
from stereostore.serving.display import DisplayJoin
from stereostore.spark import batches
from stereostore.store.address import location_of
from stereostore.store.release import PRIVATE, RELEASES
from stereostore.values.scalars import FORMULA

NUMBER = r"^[+-]?\d+(\.\d+)?$"
BATCH_ROWS = 2**17


def export(config: ConfigLike, table: str, out: str | Path, *, release: str | None = None, spark: Spark = None) -> int:
    """Write a table to a file, with the config's `display` columns beside the item ids.

    Args:
        config: The store's config.
        table: The table's name.
        out: A path or a URI. Its extension picks the format: `.parquet` (also with none), `.csv`, `.tsv`, `.json`
            or `.jsonl`. Text formats may end in `.gz`.
        release: A kept release or a backfill; by default, the live release.
        spark: A session, for a store in a catalog.

    Returns:
        The number of rows.

    >>> stereostore.export("config.yml", "recommendations", "lists.csv")
    30000
    """
    target = location_of(str(out))
    name = posixpath.basename(target.uri).lower()
    write = WRITERS.get(posixpath.splitext(name.removesuffix(".gz"))[1])
    if not write or (write is _write_parquet and name.endswith(".gz")):
        raise SetupError(f"`export` cannot write {out}. End its name in one of {', '.join(filter(None, WRITERS))}.")
    if table in PRIVATE:
        raise SetupError(f"{table} holds each user's whole history, and stays in the store.")
    store = open_store(load_config(config), spark)
    chosen = store.release if release is None else {one.release_id: one for one in store.retained()}.get(release)
    if chosen is None:
        raise SetupError(f"Release {release} is not kept. `stereostore releases` lists those that are.")
    if table == "releases":
        records = [one.row() for one in store.releases().values()]
        reader = pa.concat_tables([RELEASES.empty_table(), *records]).to_reader()
    else:
        reader = store.scan(chosen, table).to_reader()
    with_display, sizes = DisplayJoin(store, chosen), []

    def tables() -> Iterator[pa.Table]:
        """Larger than the store's small row groups. There is always one, even of no rows."""
        for rows in batches.tables(reader, BATCH_ROWS):
            sizes.append(len(rows))
            yield with_display(rows)
        if not sizes:
            yield with_display(reader.schema.empty_table())

    disk, path = target.filesystem()
    draft = f"{posixpath.dirname(path)}/.{secrets.token_hex(4)}.draft"
    if not target.is_uri:
        disk.create_dir(posixpath.dirname(path))
    try:
        with disk.open_output_stream(draft, compression="gzip" if name.endswith(".gz") else None) as file:
            write(file, tables())
        disk.move(draft, path)
    except BaseException:
        with suppress(OSError):
            disk.delete_file(draft)
        raise
    return sum(sizes)


def _write_parquet(file: pa.NativeFile, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for rows in chain([first], tables):
            writer.write_table(rows)


def _write_csv(file: pa.NativeFile, tables: Iterator[pa.Table], delimiter: str = ",") -> None:
    for number, rows in enumerate(tables):
        header = _cells(pa.array(rows.column_names)).to_pylist()
        options = csv.WriteOptions(include_header=number == 0, delimiter=delimiter)
        csv.write_csv(pa.table([_cells(column) for column in rows.columns], header), file, options)


def _cells(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Lists and maps as JSON, and an apostrophe before a text that a spreadsheet would evaluate."""
    if pa.types.is_nested(column.type):
        values = column.to_pylist(maps_as_pydicts="strict")
        return pa.array([None if value is None else _as_json(value) for value in values], pa.string())
    if not pa.types.is_string(column.type):
        return column
    formula = pc.and_not(pc.match_substring_regex(column, FORMULA), pc.match_substring_regex(column, NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)


def _write_json_lines(file: pa.NativeFile, tables: Iterator[pa.Table]) -> None:
    for rows in tables:
        file.write("".join(f"{line}\n" for line in _json_rows(rows)).encode())


def _write_json(file: pa.NativeFile, tables: Iterator[pa.Table]) -> None:
    file.write(b"[")
    for number, rows in enumerate(filter(len, tables)):
        file.write(((",\n" if number else "") + ",\n".join(_json_rows(rows))).encode())
    file.write(b"]\n")


def _json_rows(rows: pa.Table) -> list[str]:
    """JSON has no infinity, so the open end of a range is null."""
    floats = [pa.types.is_floating(kind) for kind in rows.schema.types]
    columns = [
        pc.if_else(pc.is_finite(column), column, None) if is_float else column
        for column, is_float in zip(rows.columns, floats, strict=True)
    ]
    return [_as_json(row) for row in pa.table(columns, rows.column_names).to_pylist(maps_as_pydicts="strict")]


_as_json = partial(json.dumps, ensure_ascii=False, default=datetime.isoformat)
WRITERS: dict[str, Callable[[pa.NativeFile, Iterator[pa.Table]], None]] = {
    "": _write_parquet,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".csv": _write_csv,
    ".tsv": partial(_write_csv, delimiter="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
