"""Delta tables in a catalog's schema. The public tables are views through `live`, so they all change at once."""

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sf
from pyspark.sql.types import ArrayType, StructType

from stereostore.environment import on_databricks, under_spark_submit
from stereostore.errors import SetupError
from stereostore.store import parquet
from stereostore.store.address import Address, default_volume
from stereostore.store.release import KEYS, PRIVATE
from stereostore.store.tables import NO_STATISTICS, IdFilter, Rows, archive, not_ours

PROPERTIES = NO_STATISTICS | {"delta.enableDeletionVectors": "false", "stereostore.owned": "true"}
"""Without deletion vectors, every Delta reader can read the tables."""
VACUUM_AFTER = 3
"""A table is vacuumed once this many commits have removed rows from it. A VACUUM takes seconds even on a small one."""
RETENTION, SAVED_RETENTION = "delta.deletedFileRetentionDuration", "stereostore.savedRetention"


def feature_key(table: str) -> list[str]:
    """The primary key of the copy of a table that `FeatureLookup` reads. A table with no such copy has none."""
    if table.endswith("_history"):
        return [KEYS[table][0], "valid_from"]
    return KEYS[table] if len(KEYS.get(table, [])) == 1 and table not in PRIVATE else []


def creation(name: str, schema: StructType, key: Sequence[str], replace: bool = False) -> str:
    """The statement that creates a table. A key is for Unity Catalog: no other catalog takes one."""
    columns = [
        f"`{field.name}` {field.dataType.simpleString()}" + (" NOT NULL" if field.name in key else "")
        for field in schema.fields
    ]
    if key:
        terms = [f"`{column}` TIMESERIES" if column == "valid_from" else f"`{column}`" for column in key]
        columns.append(f"PRIMARY KEY ({', '.join(terms)})")
    partitions = " PARTITIONED BY (part)" if "part" in schema.names else ""
    properties = ", ".join(f"'{setting}' = '{value}'" for setting, value in PROPERTIES.items())
    verb = "CREATE OR REPLACE TABLE" if replace else "CREATE TABLE IF NOT EXISTS"
    return f"{verb} {name} ({', '.join(columns)}) USING delta{partitions} TBLPROPERTIES ({properties})"


def check_catalog(spark: SparkSession, address: str) -> None:
    """Refuse a catalog that could not hold Delta tables and views, or that would lose them when the job ends."""
    catalog, setting = address.partition(".")[0], lambda name: spark.conf.get(f"spark.sql.{name}", None) or ""
    if on_databricks():
        return
    if catalog != "spark_catalog":
        cause = (
            "can create views only in spark_catalog" if setting(f"catalog.{catalog}") else f"has no catalog {catalog!r}"
        )
        raise SetupError(f"Spark {cause}. If the store is a folder, write `store: ./{address}`.")
    if "Delta" not in setting("extensions") or setting("catalog.spark_catalog") in ("", "builtin"):
        raise SetupError(
            "A store in a catalog needs Delta: start Spark with io.delta.sql.DeltaSparkSessionExtension in "
            "spark.sql.extensions, and spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog."
        )
    if under_spark_submit() and setting("catalogImplementation") == "in-memory":
        raise SetupError("This catalog ends with the job. Pass --conf spark.sql.catalogImplementation=hive.")


class Catalog:
    """See `Tables` for the methods."""

    def __init__(self, spark: SparkSession, address: Address) -> None:
        check_catalog(spark, address.tables)
        self.spark, self.address = spark, address
        self.schema = ".".join(f"`{name}`" for name in address.tables.split("."))

    def names(self) -> set[str]:
        if not self.spark.catalog.databaseExists(self.schema):
            return set()
        tables = self.spark.sql(f"SHOW TABLES IN {self.schema}").collect()
        return {row.tableName for row in tables if not row.isTemporary}

    def archived(self) -> list[str]:
        names = self.names()
        return [table for table in KEYS if archive(table) in names]

    def records(self, table: str) -> pa.Table:
        return self._table(table).toArrow() if self._exists(table) else pa.table({})

    def append(self, table: str, rows: pa.Table, replace: bool = False) -> None:
        self._save(table, self.spark.createDataFrame(rows).coalesce(1), "overwrite" if replace else "append")

    def create_live(self, row: pa.Table) -> None:
        # Even with IF NOT EXISTS, each statement needs a privilege that the job may lack.
        if not self.spark.catalog.databaseExists(self.schema):
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
        if self.address.files == default_volume(self.address.tables) and not self.address.files.exists():
            self.spark.sql(f"CREATE VOLUME IF NOT EXISTS {self._name('stereostore')}")
        # Of two first runs, Delta skips the write of the later one: it has the same transaction id.
        self._save("live", self.spark.createDataFrame(row).coalesce(1), "append", txnAppId="live", txnVersion="0")

    def swap_live(self, version: int, row: pa.Table) -> bool:
        values = row.to_pylist()[0]
        update = (
            f"UPDATE {self._name('live')} SET turn = :turn, release_id = :release_id, record = :record, "
            f"format_version = :format_version, parts = array_remove(split(:parts, ' '), '') WHERE turn = {version}"
        )
        try:
            return self.spark.sql(update, values | {"parts": " ".join(values["parts"])}).collect()[0][0] == 1
        except Exception as error:
            if "Concurrent" in f"{type(error).__name__} {error}":  # Delta's conflicts share no base class
                return False
            raise

    def write(self, table: str, part: str, rows: Rows) -> None:
        if not isinstance(rows, DataFrame):
            # Arrow rows reach Spark as a file, since a stream can be far larger than the driver's memory.
            spool = self.address.files / "scratch" / "-".join(part.split("-")[:2]) / "spool"
            batches = rows if isinstance(rows, pa.RecordBatchReader) else rows.to_reader()
            schema = parquet.arrow_schema([parquet.field_of(field) for field in batches.schema])
            with spool.writing() as folder:
                parquet.write(fs.LocalFileSystem(), f"{folder}/rows.parquet", schema, batches, parquet.LARGE_ROW_GROUP)
            self.write(table, part, self.spark.read.parquet((spool / "rows.parquet").as_pattern))
            spool.delete()
            return
        frame, name = rows.withColumn("part", sf.lit(part)), archive(table)
        if not self._exists(name):
            self._check_own(table)
        elif set(frame.dtypes) - set((held := self._table(name)).dtypes):
            if held.isEmpty():  # only an empty table can change a column's type
                self.spark.sql(creation(self._name(name), frame.schema, (), replace=True))
            else:
                types = {field.name: field.dataType for field in held.schema if field.name in frame.columns}
                frame = frame.withColumns({column: sf.col(column).cast(kind) for column, kind in types.items()})
        self._save(name, frame, "overwrite", userMetadata=part, replaceWhere=f"part = '{part}'")

    def rewrite(self, table: str, part: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        rows = self.frame(self.spark, table, [part])
        self.write(table, part, rows.mapInArrow(lambda batches: map(change, batches), rows.schema))

    def frame(self, spark: SparkSession, table: str, parts: Sequence[str] | None) -> DataFrame:
        if parts is None:
            return spark.table(self._name(table))
        return spark.table(self._name(archive(table))).where(sf.col("part").isin(list(parts))).drop("part")

    def scan(
        self, table: str, parts: Sequence[str], ids: IdFilter = None, columns: Sequence[str] | None = None
    ) -> ds.Scanner:
        frame = self.frame(self.spark, table, parts)
        if ids:
            frame = frame.where(sf.col(ids[0]).isin(ids[1].to_pylist()))
        return ds.dataset(frame.select([c for c in columns or frame.columns if c in frame.columns]).toArrow()).scanner()

    def distinct(self, table: str, part: str, column: str) -> pa.Array:
        frame = self.frame(self.spark, table, [part])
        values = sf.explode(column) if isinstance(frame.schema[column].dataType, ArrayType) else sf.col(column)
        return frame.select(values).distinct().toArrow().column(0).combine_chunks()

    def without(self, table: str, parts: Sequence[str], ids: DataFrame) -> Rows:
        return self.frame(self.spark, table, parts).join(ids, ids.columns, "left_anti")

    def stage(self, table: str, parts: Sequence[str]) -> None:
        rows = self.frame(self.spark, table, parts)
        self._check_own(table)
        if not self._exists(table) or not self._has_columns(table, rows):
            columns = ", ".join(f"`{column}`" for column in rows.columns)
            self.spark.sql(
                f"CREATE OR REPLACE VIEW {self._name(table)} AS SELECT {columns} FROM {self._name(archive(table))} "
                f"WHERE array_contains((SELECT parts FROM {self._name('live')}), concat('{table}/', part))"
            )

    def show(self, table: str, parts: Sequence[str]) -> None:
        """The view has followed `live` already. The feature table is a copy, and follows now."""
        if feature_key(table):
            lineage, name = f"parts: {' '.join(parts)}", f"feature_{table}"
            written = [row.userMetadata for row in self._history(name) if row.operation == "WRITE"]
            if written[:1] != [lineage]:
                self._copy_features(table, self.frame(self.spark, table, parts), lineage)
                self._vacuum_if_due(name, "WRITE")

    def parts(self, table: str) -> set[str]:
        if not self._exists(archive(table)):
            return set()
        return {row.part for row in self._table(archive(table)).select("part").distinct().collect()}

    def drop(self, table: str, parts: Collection[str]) -> None:
        self.spark.sql(f"DELETE FROM {self._name(archive(table))} WHERE part IN ({', '.join(map(repr, parts))})")
        self._vacuum_if_due(archive(table), "DELETE")

    def erase(self, table: str, in_flight: Callable[[str], bool]) -> None:
        self._vacuum_now(archive(table) if table in KEYS else table)
        if feature_key(table):
            self._copy_features(table, self._table(table), "erased")  # its parts have kept their names
            self._vacuum_now(f"feature_{table}")

    def _copy_features(self, table: str, rows: DataFrame, lineage: str) -> None:
        key, name = feature_key(table), f"feature_{table}"
        if len(key) > 1:  # two releases of one date can both change an id, and the later one counts
            order = sf.row_number().over(Window.partitionBy(*key).orderBy(sf.desc("release_id")))
            rows = rows.withColumn("_order", order).where("_order = 1").drop("_order")
        if self._exists(name) and dict(self._table(name).dtypes)[key[0]] != dict(rows.dtypes)[key[0]]:
            self.spark.sql(f"DROP TABLE {self._name(name)}")  # it is empty, or the ids could not have changed type
        self._save(name, rows, "overwrite", key if self.address.unity else (), userMetadata=lineage)

    def _vacuum_if_due(self, table: str, operation: str) -> None:
        recent = takewhile(lambda row: not row.operation.startswith("VACUUM"), self._history(table))
        if [row.operation for row in recent].count(operation) >= VACUUM_AFTER:
            self.spark.sql(f"VACUUM {self._name(table)}")

    def _vacuum_now(self, table: str) -> None:
        """The table's own retention waits in a second property, from which a rerun after a kill restores it too."""
        alter, shown = f"ALTER TABLE {self._name(table)}", f"SHOW TBLPROPERTIES {self._name(table)}"
        properties = {row.key: row.value for row in self.spark.sql(shown).collect()}
        saved = properties.get(SAVED_RETENTION, properties.get(RETENTION, ""))
        self.spark.sql(
            f"{alter} SET TBLPROPERTIES ('{RETENTION}' = 'interval 0 hours', '{SAVED_RETENTION}' = {saved!r})"
        )
        try:
            self.spark.sql(f"VACUUM {self._name(table)}")
        finally:
            if saved:
                self.spark.sql(f"{alter} SET TBLPROPERTIES ('{RETENTION}' = {saved!r})")
            unset = [SAVED_RETENTION] if saved else [SAVED_RETENTION, RETENTION]
            self.spark.sql(f"{alter} UNSET TBLPROPERTIES ({', '.join(map(repr, unset))})")

    def _check_own(self, table: str) -> None:
        """Refuse a public name that is neither the store's view of the archive nor its feature table."""
        for name, sign in (table, archive(table)), (f"feature_{table}", "stereostore.owned=true"):
            if (name == table or feature_key(table)) and self._exists(name):
                facts = self.spark.sql(f"DESCRIBE TABLE EXTENDED {self._name(name)}").collect()
                if not any(row[0] in ("View Text", "Table Properties") and sign in row[1] for row in facts):
                    raise not_ours(f"{self.address.tables}.{name}")

    def _has_columns(self, view: str, rows: DataFrame) -> bool:
        try:
            return self._table(view).dtypes == rows.dtypes
        except AnalysisException:  # a column of the archive has changed its type under the view
            return False

    def _history(self, table: str) -> list:
        """The latest commits, the newest first."""
        return self.spark.sql(f"DESCRIBE HISTORY {self._name(table)} LIMIT 50").collect() if self._exists(table) else []

    def _save(self, table: str, rows: DataFrame, mode: str, key: Sequence[str] = (), **options: str) -> None:
        if not self._exists(table):
            self.spark.sql(creation(self._name(table), rows.schema, key))
        if mode == "overwrite":  # without a condition, Spark would replace the table, with its properties and grants
            options.setdefault("replaceWhere", "true")
        rows.write.format("delta").mode(mode).options(mergeSchema="true", **options).saveAsTable(self._name(table))

    def _name(self, table: str) -> str:
        return f"{self.schema}.{table}"

    def _table(self, table: str) -> DataFrame:
        return self.spark.table(self._name(table))

    def _exists(self, table: str) -> bool:
        try:
            return self.spark.catalog.tableExists(self._name(table))
        except AnalysisException:  # the schema is absent
            return False
