"""Delta tables in a catalog's schema. The public tables are views through `live`, so they all change at once."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.types import StructType

from stereostore.errors import SetupError
from stereostore.store.release import KEYS
from stereostore.store.tables import PROPERTIES, Rows, archive

MAX_DROPPED = 7
"""Dropped parts are vacuumed after this many commits."""


def creation(name: str, schema: StructType, key: Sequence[str]) -> str:
    """The statement that creates a table. A key is for Unity Catalog: no other catalog takes one."""
    columns = [
        f"`{field.name}` {field.dataType.simpleString()}{' NOT NULL' * (field.name in key)}" for field in schema.fields
    ]
    columns += [f"PRIMARY KEY ({', '.join(f'`{column}`' for column in key)})"] if key else []
    partitions = " PARTITIONED BY (part)" * ("part" in schema.names)
    properties = ", ".join(f"'{setting}' = '{value}'" for setting, value in PROPERTIES.items())
    return (
        f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(columns)}) USING delta{partitions} TBLPROPERTIES ({properties})"
    )


class Catalog:
    def __init__(self, spark: SparkSession, address: str, unity: bool) -> None:
        self.spark, self.unity = spark, unity
        self.schema = ".".join(f"`{name}`" for name in address.split("."))
        catalog = address.partition(".")[0]
        if catalog != "spark_catalog" and not unity and not spark.conf.get(f"spark.sql.catalog.{catalog}", None):
            raise SetupError(f"Spark has no catalog {catalog!r}. If the store is a folder, write `store: ./{address}`.")

    def names(self) -> set[str]:
        if not self.spark.catalog.databaseExists(self.schema):
            return set()
        return {
            row.tableName for row in self.spark.sql(f"SHOW TABLES IN {self.schema}").collect() if not row.isTemporary
        }

    def records(self, table: str) -> pa.Table:
        return self.spark.table(self._name(table)).toArrow() if self._exists(table) else pa.table({})

    def append(self, table: str, rows: pa.Table) -> None:
        frame = self.spark.createDataFrame(rows)
        self._create(table, frame, [])
        frame.coalesce(1).writeTo(self._name(table)).append()

    def create_live(self, row: pa.Table) -> None:
        self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
        if self.unity:
            self.spark.sql(f"CREATE VOLUME IF NOT EXISTS {self._name('stereostore')}")
        frame = self.spark.createDataFrame(row).coalesce(1)
        self._create("live", frame, [])
        # Of two first runs, Delta skips the write of the later one: it has the same transaction id.
        frame.write.format("delta").mode("append").options(txnAppId="live", txnVersion=0).saveAsTable(
            self._name("live")
        )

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
        rows = rows.to_table() if isinstance(rows, ds.Scanner) else rows
        frame = rows if isinstance(rows, DataFrame) else self.spark.createDataFrame(pa.table(rows))
        frame = frame.withColumn("part", sf.lit(part))
        self._create(archive(table), frame, [*KEYS[table], "part"] if self.unity else [])
        options = {"userMetadata": part, "mergeSchema": "true", "replaceWhere": f"part = '{part}'"}
        frame.write.format("delta").mode("overwrite").options(**options).saveAsTable(self._name(archive(table)))

    def frame(self, spark: SparkSession, table: str, parts: Sequence[str]) -> DataFrame:
        return spark.table(self._name(archive(table))).where(sf.col("part").isin(list(parts))).drop("part")

    def scan(self, table: str, parts: Sequence[str], ids: tuple[str, pa.Array] | None = None) -> ds.Scanner:
        frame = self.frame(self.spark, table, parts)
        return ds.dataset((frame.where(sf.col(ids[0]).isin(ids[1].to_pylist())) if ids else frame).toArrow()).scanner()

    def without(self, table: str, parts: Sequence[str], ids: DataFrame) -> Rows:
        return self.frame(self.spark, table, parts).join(ids, ids.columns, "left_anti")

    def stage(self, table: str, parts: Sequence[str]) -> None:
        names = self.frame(self.spark, table, parts).columns
        if not self._exists(table) or self.spark.table(self._name(table)).columns != names:
            columns = ", ".join(f"`{column}`" for column in names)
            self.spark.sql(
                f"CREATE OR REPLACE VIEW {self._name(table)} AS SELECT {columns} FROM {self._name(archive(table))} "
                f"WHERE array_contains((SELECT parts FROM {self._name('live')}), concat('{table}/', part))"
            )

    def show(self, table: str, parts: Sequence[str]) -> None:
        """The view has followed `live` already."""

    def drop(self, table: str, keep: Callable[[str], bool]) -> None:
        name = self._name(archive(table))
        parts = [row.part for row in self.spark.table(name).select("part").distinct().collect()]
        if expired := [part for part in parts if not keep(part)]:
            self.spark.sql(f"DELETE FROM {name} WHERE part IN ({', '.join(map(repr, expired))})")
            recent = self.spark.sql(f"DESCRIBE HISTORY {name} LIMIT {2 * MAX_DROPPED}").select("operation").collect()
            if [row.operation for row in recent].count("DELETE") >= MAX_DROPPED:
                self.spark.sql(f"VACUUM {name}")

    def erase(self, table: str) -> None:
        name, setting = self._name(archive(table)), "'delta.deletedFileRetentionDuration'"
        self.spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ({setting} = 'interval 0 hours')")
        try:
            self.spark.sql(f"VACUUM {name}")
        finally:
            self.spark.sql(f"ALTER TABLE {name} UNSET TBLPROPERTIES ({setting})")

    def _name(self, table: str) -> str:
        return f"{self.schema}.{table}"

    def _exists(self, table: str) -> bool:
        try:
            return self.spark.catalog.tableExists(self._name(table))
        except AnalysisException:  # the schema is absent
            return False

    def _create(self, table: str, frame: DataFrame, key: Sequence[str]) -> None:
        if not self._exists(table):
            self.spark.sql(creation(self._name(table), frame.schema, key))
