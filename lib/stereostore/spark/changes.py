"""Finding what has changed since a release, by the content of the rows."""

from collections.abc import Iterable, Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from stereostore.stereotypes.changes import among, changed_ids

IDS_A_TASK = 500_000
"""A task holds all its ids at once, as one Arrow table."""


def content_hash(frame: DataFrame, columns: Iterable[str], salt: str = "") -> Column:
    """Spark's hash skips nulls and runs arrays together, so each value is followed by whether it is null."""
    maps = {name for name, kind in frame.dtypes if kind.startswith("map")}
    values = [sf.map_entries(name) if name in maps else sf.col(name) for name in columns]
    return sf.xxhash64(sf.lit(salt), *(part for value in values for part in (value, value.isNull())))


def digests(frames: Mapping[str, DataFrame]) -> dict[str, tuple[int, int]]:
    """Each frame's number of rows, and a sum that changes with its content and not with its order."""

    def digest(name: str, frame: DataFrame) -> DataFrame:
        hashes = content_hash(frame, frame.columns)
        halves = sf.shiftright(hashes, 32), hashes.bitwiseAND(2**32 - 1) - 2**31  # the sums of these cannot overflow
        return frame.select(sf.lit(name), sf.count("*"), sf.xxhash64(*map(sf.sum, halves)))

    found = reduce(lambda left, right: left.union(right), (digest(*named) for named in frames.items())).collect()
    return {name: (rows, content) for name, rows, content in found}


def changed_ids_in(key: str, current: DataFrame, before: DataFrame, deleted: DataFrame, count: int) -> DataFrame:
    """`changed_ids` on the executors, for about `count` ids."""
    parts = [
        frame.select(key, "listed", "content_hash", sf.lit(role).alias("role"))
        for role, frame in enumerate([current, before, deleted])
    ]

    def compare(rows: pa.Table) -> pa.Table:
        return changed_ids(key, *(rows.filter(pc.field("role") == role) for role in range(3)))

    rows = reduce(lambda left, right: left.union(right), parts)
    buckets = rows.withColumn("bucket", sf.pmod(sf.xxhash64(key), sf.lit(count // IDS_A_TASK + 1))).groupBy("bucket")
    return buckets.applyInArrow(compare, f"{key} {dict(rows.dtypes)[key]}, listed boolean, deleted boolean")


def changed_rows(key: str, current: DataFrame | pa.Table, changes: DataFrame | pa.Table) -> DataFrame | pa.Table:
    """The `changed_ids` with their other columns, which are null for those that are deleted."""
    if isinstance(current, pa.Table):
        fresh = current.filter(among(current[key], changes.filter(~pc.field("deleted"))[key]))
        fresh = fresh.append_column("deleted", pa.repeat(False, len(fresh)))
        return pa.concat_tables([fresh, changes.filter(pc.field("deleted"))], promote_options="default")
    fresh = current.join(changes.where("NOT deleted"), key, "left_semi").withColumn("deleted", sf.lit(False))
    return fresh.unionByName(changes.where("deleted"), allowMissingColumns=True)
