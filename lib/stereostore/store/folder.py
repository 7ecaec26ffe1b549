"""Delta tables in a folder. Spark writes the Parquet files and delta-rs commits them, which takes milliseconds."""

import json
import posixpath
import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, create_table_with_add_actions
from pyarrow import fs

from stereostore.store import parquet
from stereostore.store.files import Location
from stereostore.store.tables import PROPERTIES, Rows, archive

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

PART = {"name": "part", "type": "string", "nullable": True, "metadata": {}}
MAX_RECORD_FILES = 30
MAX_IDS = 1_000_000


class Folder:
    """A public table holds copies of the live parts' files, so that a VACUUM of it costs no other release anything."""

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self.disk, self.root = Location(self.address).filesystem()
        self.hadoop = re.sub("^s3:", "s3a:", self.address) if "://" in self.address else f"file://{self.address}"

    def names(self) -> set[str]:
        return {entry.base_name for entry in self._list(self.root, recursive=False)}

    def records(self, table: str) -> pa.Table:
        delta = self._open(table)
        return self._dataset(table, delta, list(_files(delta))).to_table() if delta else pa.table({})

    def append(self, table: str, rows: pa.Table) -> None:
        write_deltalake(f"{self.address}/{table}", rows, mode="append", configuration=_NO_STATISTICS)
        if (delta := self._open(table)) and len(_files(delta)) > MAX_RECORD_FILES:
            delta.optimize.compact()
            delta.vacuum(dry_run=False)

    def create_live(self, row: pa.Table) -> None:
        try:
            once = CommitProperties(max_commit_retries=0)
            write_deltalake(f"{self.address}/live", row, mode="ignore", commit_properties=once)
        except DeltaError:
            if not self._open("live"):
                raise

    def swap_live(self, version: int, row: pa.Table) -> bool:
        delta = DeltaTable(f"{self.address}/live")
        if self._dataset("live", delta, list(_files(delta))).to_table()["turn"].to_pylist() != [version]:
            return False
        if version % 50 == 49:
            delta.vacuum(dry_run=False)
        try:  # the commit takes the version after the one that was just read, or fails
            write_deltalake(delta, row, mode="overwrite", commit_properties=CommitProperties(max_commit_retries=0))
        except CommitFailedError:
            return False
        return True

    def write(self, table: str, part: str, rows: Rows) -> None:
        name, folder = archive(table), f"part={part}/{secrets.token_hex(4)}"
        delta = self._open(name)
        held, empty = (_fields(delta), not delta.count()) if delta else ([], True)
        if isinstance(rows, pa.Table | pa.RecordBatchReader | ds.Scanner):
            batches = rows if isinstance(rows, pa.RecordBatchReader) else rows.to_reader()
            fixed = {} if empty else {field["name"]: field for field in held}
            given = [fixed.get(field.name) or parquet.fields_of(pa.schema([field]))[0] for field in batches.schema]
            fields = parquet.merged(table, held, given, empty)
            if "://" not in self.address:
                self.disk.create_dir(f"{self.root}/{name}/{folder}")
            path, size = f"{self.root}/{name}/{folder}/rows.parquet", parquet.row_group_bytes(table)
            parquet.write(self.disk, path, parquet.arrow_schema(given), batches, size)
        else:
            fields = parquet.merged(table, held, rows.schema.toNullable().jsonValue()["fields"], empty)
            rows.write.option("parquet.block.size", parquet.row_group_bytes(table)).parquet(
                f"{self.hadoop}/{name}/{folder}"
            )
        written = [entry for entry in self._list(f"{self.root}/{name}/{folder}") if entry.extension == "parquet"]
        files = {f"{folder}/{entry.base_name}": entry.size for entry in written}
        self._commit(name, [*fields, PART], files, part)

    def frame(self, spark: "SparkSession", table: str, parts: Sequence[str]) -> "DataFrame":
        from pyspark.sql.types import StructType

        delta, files = self._parts(table, parts)
        literal = re.sub(r"([\\*?\[\]{}])", r"\\\1", f"{self.hadoop}/{archive(table)}")  # Spark takes paths as globs
        schema = StructType.fromJson({"fields": _fields(delta)})
        return spark.read.schema(schema).parquet(*(f"{literal}/{file}" for file in files))

    def scan(self, table: str, parts: Sequence[str], ids: tuple[str, pa.Array] | None = None) -> ds.Scanner:
        delta, files = self._parts(table, parts)
        return self._dataset(archive(table), delta, list(files)).scanner(filter=ids and ds.field(ids[0]).isin(ids[1]))

    def without(self, table: str, parts: Sequence[str], ids: "DataFrame") -> Rows:
        """On one machine, Arrow copies the rows in a third of the time that Spark takes."""
        if "://" in self.address or len(few := ids.limit(MAX_IDS + 1).toArrow()) > MAX_IDS:
            return self.frame(ids.sparkSession, table, parts).join(ids, ids.columns, "left_anti")
        delta, files = self._parts(table, parts)
        kept = ~ds.field(ids.columns[0]).isin(few.column(0).combine_chunks())
        return self._dataset(archive(table), delta, list(files)).scanner(filter=kept, **_STREAMING)

    def stage(self, table: str, parts: Sequence[str]) -> None:
        for file, size in self._parts(table, parts)[1].items():
            copy = f"{self.root}/{table}/{_public(file)}"
            if self.disk.get_file_info(copy).size != size:
                self.disk.create_dir(posixpath.dirname(copy))
                self.disk.copy_file(f"{self.root}/{archive(table)}/{file}", copy)

    def show(self, table: str, parts: Sequence[str]) -> None:
        delta, files = self._parts(table, parts)
        wanted, public = {_public(file): size for file, size in files.items()}, self._open(table)
        if wanted != (_files(public) if public else {}) or (public and _fields(public) != _fields(delta)):
            self._commit(table, _fields(delta), wanted)

    def drop(self, table: str, keep: Callable[[str], bool]) -> None:
        delta = self._open(archive(table))
        if delta and (expired := {part for part in map(_part, _files(delta)) if not keep(part)}):
            delta.delete(f"part IN ({', '.join(map(repr, expired))})")
        for name in archive(table), table:
            for entry in self._list(f"{self.root}/{name}", recursive=False):
                if re.match(r"(part=)?\d+-", entry.base_name) and not keep(_part(entry.base_name)):
                    self.disk.delete_dir(entry.path)

    def erase(self, table: str) -> None:
        for name in archive(table), table:
            delta = self._open(name)
            held = _files(delta) if delta else {}
            for entry in self._list(f"{self.root}/{name}"):
                file = entry.path.removeprefix(f"{self.root}/{name}/")
                if entry.is_file and file not in held and not file.startswith("_delta_log/"):
                    self.disk.delete_file(entry.path)

    def _open(self, name: str) -> DeltaTable | None:
        if self.disk.get_file_info(f"{self.root}/{name}/_delta_log").type != fs.FileType.NotFound:
            with suppress(TableNotFoundError):
                return DeltaTable(f"{self.address}/{name}")
        return None

    def _list(self, folder: str, recursive: bool = True) -> list[fs.FileInfo]:
        return self.disk.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))

    def _parts(self, table: str, parts: Sequence[str]) -> tuple[DeltaTable, dict[str, int]]:
        delta = DeltaTable(f"{self.address}/{archive(table)}")
        files = {file: size for file, size in _files(delta).items() if _part(file) in parts}
        if lost := set(parts) - set(map(_part, files)):
            raise FileNotFoundError(f"{self.address}/{archive(table)} no longer has the part {min(lost)}")
        return delta, files

    def _dataset(self, name: str, delta: DeltaTable, files: list[str]) -> ds.Dataset:
        schema = pa.schema(field for field in pa.schema(delta.schema().to_arrow()) if field.name != "part")
        return ds.dataset([f"{self.root}/{name}/{file}" for file in files], schema, "parquet", self.disk)

    def _commit(self, name: str, fields: list[dict], files: dict[str, int], part: str | None = None) -> None:
        """Make the files the whole of one part, or of a table with no parts."""
        schema, by = parquet.delta_schema(fields), ["part"] if part else []
        values, now = {"part": part} if part else {}, int(time.time() * 1000)
        adds = []
        for file, size in files.items():
            rows = pq.read_metadata(f"{self.root}/{name}/{file}", filesystem=self.disk).num_rows
            adds.append(AddAction(file, size, values, now, True, json.dumps({"numRecords": rows})))
        lineage = CommitProperties({"userMetadata": " ".join(sorted(set(map(_part, files))))})
        if delta := self._open(name):
            replaced = [("part", "=", part)] if part else None
            delta.create_write_transaction([*adds], "overwrite", schema, by, replaced, commit_properties=lineage)
        else:
            address = f"{self.address}/{name}"
            create_table_with_add_actions(address, schema, adds, "error", by, configuration=_NO_STATISTICS)


_STREAMING = {"batch_readahead": 2, "fragment_readahead": 1}
_NO_STATISTICS = {key: value for key, value in PROPERTIES.items() if "Skipping" in key}


def _files(delta: DeltaTable) -> dict[str, int]:
    """Paths within the table, and sizes."""
    if not delta.file_uris():
        return {}
    adds = pa.table(delta.get_add_actions())
    return dict(sorted(zip(adds["path"].to_pylist(), adds["size_bytes"].to_pylist(), strict=True)))


def _fields(delta: DeltaTable) -> list[dict]:
    return [field for field in json.loads(delta.schema().to_json())["fields"] if field["name"] != "part"]


def _public(file: str) -> str:
    return file.removeprefix("part=")


def _part(file: str) -> str:
    return _public(file).partition("/")[0]
