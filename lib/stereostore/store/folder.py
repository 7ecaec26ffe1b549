"""Delta tables in a folder or a bucket. Spark or Arrow writes the Parquet files, and delta-rs commits them."""

import json
import posixpath
import re
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, create_table_with_add_actions
from pyarrow import fs

from stereostore.store import parquet
from stereostore.store.delta_log import TableState, read_state
from stereostore.store.files import Location
from stereostore.store.release import ID_PATTERN, KEYS
from stereostore.store.tables import NO_STATISTICS, IdFilter, Rows, archive, not_ours

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

PART_COLUMN = {"name": "part", "type": "string", "nullable": True, "metadata": {}}
PROPERTIES = NO_STATISTICS | {"delta.checkpointInterval": "10"}
"""Frequent checkpoints keep the log quick to read from an object store."""
MAX_RECORD_FILES = 30
"""Past this, a record table's files are merged."""
MAX_IDS = 1_000_000
"""As many ids as `without` takes to the driver."""
STREAMING = {"batch_readahead": 2, "fragment_readahead": 1}
"""Bounds the memory of a scan whose consumer is slow."""


class Folder:
    """A public table holds copies of the live parts' files, so that a VACUUM of it costs no other release anything.

    Reads use Arrow alone, and so work in a forked child. See `Tables` for the methods.
    """

    def __init__(self, address: str) -> None:
        self.location = Location(re.sub("^s3a:", "s3:", address.rstrip("/")))
        self.disk, self.root = self.location.filesystem()

    def names(self) -> set[str]:
        return {entry.base_name for entry in self._list("")}

    def archived(self) -> list[str]:
        names = self.names()
        return [table for table in KEYS if archive(table) in names and self._state(archive(table))]

    def records(self, table: str) -> pa.Table:
        return self.dataset(table, None).to_table() if self._state(table) else pa.table({})

    def append(self, table: str, rows: pa.Table, replace: bool = False) -> None:
        uri = (self.location / table).uri
        write_deltalake(uri, rows, mode="overwrite" if replace else "append", configuration=PROPERTIES)
        if len(self._select(table, None)[1].files) > MAX_RECORD_FILES:
            delta = DeltaTable(uri)
            delta.optimize.compact()
            delta.vacuum(dry_run=False)

    def create_live(self, row: pa.Table) -> None:
        try:
            uri = (self.location / "live").uri
            write_deltalake(uri, row, mode="ignore", configuration=PROPERTIES, commit_properties=_without_retries())
        except DeltaError:
            if not self._state("live"):
                raise

    def swap_live(self, version: int, row: pa.Table) -> bool:
        delta = DeltaTable((self.location / "live").uri)
        if self.records("live")["turn"].to_pylist() != [version]:
            return False
        try:  # the commit follows the one that `delta` was opened at, or fails
            write_deltalake(delta, row, mode="overwrite", commit_properties=_without_retries())
        except CommitFailedError:
            return False
        if version % MAX_RECORD_FILES == 0:  # only now, since it moves `delta` on to whatever is the latest commit
            delta.vacuum(dry_run=False)
        return True

    def write(self, table: str, part: str, rows: Rows) -> None:
        name, folder = archive(table), f"part={part}/{secrets.token_hex(4)}"
        if not (delta := self._open_own(name)):
            self._open_own(table)  # refused now, the name leaves nothing behind for later commands to trip over
        held = _columns(json.loads(delta.schema().to_json())["fields"]) if delta else []
        empty = not (delta and delta.count())
        if isinstance(rows, pa.Table | pa.RecordBatchReader | ds.Scanner):
            batches = rows if isinstance(rows, pa.RecordBatchReader) else rows.to_reader()
            fixed = {} if empty else {field["name"]: field for field in held}
            given = [fixed.get(field.name) or parquet.field_of(field) for field in batches.schema]
            fields = parquet.merged(table, held, given, empty)
            path = self._new_file(f"{name}/{folder}/rows.parquet")
            parquet.write(self.disk, path, parquet.arrow_schema(given), batches, parquet.row_group_bytes(table))
        else:
            fields = parquet.merged(table, held, rows.schema.toNullable().jsonValue()["fields"], empty)
            writer = rows.write.option("parquet.block.size", parquet.row_group_bytes(table))
            writer.parquet((self.location / name / folder).for_spark)
        written = [entry for entry in self._list(f"{name}/{folder}") if entry.extension == "parquet"]
        self._commit(name, delta, [*fields, PART_COLUMN], {f"{folder}/{e.base_name}": e.size for e in written}, part)

    def rewrite(self, table: str, part: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        rows = self.scan(table, [part]).to_reader()
        self.write(table, part, pa.RecordBatchReader.from_batches(rows.schema, map(change, rows)))

    def frame(self, spark: "SparkSession", table: str, parts: Sequence[str] | None) -> "DataFrame":
        from pyspark.sql.types import StructType

        name, state = self._select(table, parts)
        schema = StructType.fromJson({"fields": state.fields})
        return spark.read.schema(schema).parquet(*((self.location / name / file).as_pattern for file in state.files))

    def dataset(self, table: str, parts: Sequence[str] | None) -> ds.FileSystemDataset:
        """The files of some parts, or with None, of a record table."""
        name, state = self._select(table, parts)
        paths = [f"{self.root}/{name}/{file}" for file in state.files]
        return ds.dataset(paths, parquet.arrow_schema(state.fields), "parquet", self.disk)

    def scan(
        self, table: str, parts: Sequence[str], ids: IdFilter = None, columns: Sequence[str] | None = None
    ) -> ds.Scanner:
        dataset = self.dataset(table, parts)
        present = columns and [column for column in columns if column in dataset.schema.names]
        return dataset.scanner(columns=present, filter=ids and ds.field(ids[0]).isin(ids[1]), **STREAMING)

    def distinct(self, table: str, part: str, column: str) -> pa.Array:
        rows = self.scan(table, [part], columns=[column]).to_reader()
        found = [
            pc.unique(pc.list_flatten(batch[0]) if pa.types.is_list(batch[0].type) else batch[0]) for batch in rows
        ]
        return pc.unique(pa.chunked_array(found)) if found else pa.array([])

    def without(self, table: str, parts: Sequence[str], ids: "DataFrame") -> Rows:
        """On one machine, Arrow copies the rows in a third of the time that Spark takes."""
        if self.location.is_uri or len(few := ids.limit(MAX_IDS + 1).toArrow()) > MAX_IDS:
            return self.frame(ids.sparkSession, table, parts).join(ids, ids.columns, "left_anti")
        kept = ~ds.field(ids.columns[0]).isin(few.column(0).combine_chunks())
        return self.dataset(table, parts).scanner(filter=kept, **STREAMING)

    def stage(self, table: str, parts: Sequence[str]) -> None:
        name, state = self._select(table, parts)
        copies = {entry.path: entry.size for entry in self._list(table, recursive=True)}
        absent = [
            file for file, size in state.files.items() if copies.get(f"{self.root}/{table}/{_public(file)}") != size
        ]
        if absent:
            self._open_own(table)
        for file in absent:
            self.disk.copy_file(f"{self.root}/{name}/{file}", self._new_file(f"{table}/{_public(file)}"))

    def show(self, table: str, parts: Sequence[str]) -> None:
        state, public = self._select(table, parts)[1], self._state(table)
        wanted = TableState(state.fields, {_public(file): size for file, size in state.files.items()})
        if wanted != public and (public or wanted.files):
            self._commit(table, self._open_own(table), wanted.fields, wanted.files)

    def parts(self, table: str) -> set[str]:
        names = {_part(entry.base_name) for entry in self._list(archive(table))}
        return set(filter(_is_part, names))

    def drop(self, table: str, parts: Collection[str]) -> None:
        state = self._state(archive(table))
        if state and (committed := set(map(_part, state.files)) & set(parts)):
            DeltaTable((self.location / archive(table)).uri).delete(f"part IN ({', '.join(map(repr, committed))})")
        for part in parts:
            for folder in f"{table}/{part}", f"{archive(table)}/part={part}":  # `parts` finds the second until the end
                with suppress(FileNotFoundError):
                    self.disk.delete_dir(f"{self.root}/{folder}")

    def erase(self, table: str, in_flight: Callable[[str], bool]) -> None:
        for name in [archive(table), table] if table in KEYS else [table]:
            state, entries = self._state(name), self._list(name, recursive=True)
            files = {entry.path.removeprefix(f"{self.root}/{name}/"): entry for entry in entries if entry.is_file}
            held = state.files if state else {}
            committed_at = max((entry.mtime_ns for file, entry in files.items() if "_delta_log/" in file), default=0)
            for file, entry in files.items():
                # Any other file that is younger than the last commit may be that of a commit in progress.
                dead = not in_flight(_part(file)) if _is_part(_part(file)) else entry.mtime_ns <= committed_at
                if dead and file not in held and not file.startswith("_delta_log/"):
                    self.disk.delete_file(entry.path)

    def _state(self, name: str) -> TableState | None:
        return read_state(self.disk, f"{self.root}/{name}")

    def _select(self, table: str, parts: Sequence[str] | None) -> tuple[str, TableState]:
        """The Delta table that holds the parts, and its state as if it held only them."""
        name = table if parts is None else archive(table)
        state = self._state(name) or TableState([], {})
        files = {file: size for file, size in state.files.items() if parts is None or _part(file) in parts}
        if lost := set(parts or ()) - set(map(_part, files)):
            raise FileNotFoundError(f"{self.location / name} no longer has the part {min(lost)}")
        return name, TableState(_columns(state.fields), files)

    def _open_own(self, name: str) -> DeltaTable | None:
        """A table to commit to, or None if it is yet to be created. Somebody else's is refused."""
        entries = {entry.base_name for entry in self._list(name)}
        parts, others = {entry for entry in entries if _is_part(_part(entry))}, entries - {"_delta_log"}
        with suppress(TableNotFoundError):
            if "_delta_log" in entries:
                delta = DeltaTable((self.location / name).uri)
                if parts == others or NO_STATISTICS.items() <= delta.metadata().configuration.items():
                    return delta
                raise not_ours((self.location / name).uri)
        if parts != others:
            raise not_ours((self.location / name).uri)
        return None

    def _list(self, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
        path = f"{self.root}/{folder}".rstrip("/")
        return self.disk.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))

    def _new_file(self, file: str) -> str:
        if not self.location.is_uri:  # an object store has no folders to make
            self.disk.create_dir(posixpath.dirname(f"{self.root}/{file}"))
        return f"{self.root}/{file}"

    def _commit(
        self, name: str, delta: DeltaTable | None, fields: parquet.Fields, files: dict[str, int], part: str = ""
    ) -> None:
        """Make the files the whole of one part, or of a table with no parts."""
        schema, by = parquet.delta_schema(fields), ["part"] if part else []
        values, now, adds = dict.fromkeys(by, part), int(time.time() * 1000), []
        for file, size in files.items():
            rows = pq.read_metadata(f"{self.root}/{name}/{file}", filesystem=self.disk).num_rows
            adds.append(AddAction(file, size, values, now, True, json.dumps({"numRecords": rows})))
        if delta:
            lineage = CommitProperties({"userMetadata": " ".join(sorted(set(map(_part, files))))})
            replaced = [("part", "=", part)] if part else None
            delta.create_write_transaction([*adds], "overwrite", schema, by, replaced, commit_properties=lineage)
        else:
            uri = (self.location / name).uri
            create_table_with_add_actions(uri, schema, adds, "error", by, configuration=PROPERTIES)


def _without_retries() -> CommitProperties:
    return CommitProperties(max_commit_retries=0)


def _columns(fields: parquet.Fields) -> parquet.Fields:
    return [field for field in fields if field["name"] != "part"]


def _public(file: str) -> str:
    return file.removeprefix("part=")


def _part(file: str) -> str:
    return _public(file).partition("/")[0]


def _is_part(name: str) -> bool:
    return bool(re.fullmatch(rf"{ID_PATTERN}(-\w+)*", name))
