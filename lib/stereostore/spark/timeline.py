"""Reading the history of the coordinates, and the log, at a moment."""

from collections.abc import Callable
from datetime import datetime

import pyarrow as pa
from pyspark.sql import Column, DataFrame, GroupedData, Window, WindowSpec
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructField, StructType

EVENT_BUCKETS = 64
"""The groups of ids into which a point-in-time join splits the log. One group's events must fit a Python worker."""


def with_valid_to(history: DataFrame, key: str) -> DataFrame:
    """Each row holds until its id's next one, or with a null `valid_to`, still does."""
    return history.withColumn("valid_to", sf.lead("valid_from").over(_versions(key)))


def holds_at(moment: Column | datetime, start: Column | None = None) -> Column:
    """Whether a row of `with_valid_to` holds at the moment. It does from `start`, by default `valid_from`."""
    ended = sf.coalesce(sf.col("valid_to") <= moment, sf.lit(False))
    return ((sf.col("valid_from") if start is None else start) <= moment) & ~ended & ~sf.col("deleted")


def join_coordinates(requests: DataFrame, history: DataFrame, key: str, earliest: bool) -> DataFrame:
    """Give each request, by its `wanted` id as text and its `moment`, the row of the history that held then."""
    moment = sf.col("moment")
    history = with_valid_to(history, key).withColumn("is_first", sf.row_number().over(_versions(key)) == 1)
    start = sf.when(sf.col("is_first"), moment).otherwise(sf.col("valid_from")) if earliest else None
    return requests.join(history, (sf.col("wanted") == sf.col(key).cast("string")) & holds_at(moment, start), "left")


def join_activity(
    requests: DataFrame, state: DataFrame, key: str, features: Callable[[pa.Table, pa.Table], pa.Table]
) -> DataFrame:
    """Give each request the columns that `features` makes from some requests and all the events of their ids."""
    event = sf.inline(sf.arrays_zip("items", "times", "undoes"))
    events = state.select("user_id", event).where(~sf.coalesce("undoes", sf.lit(False)))
    events = events.select("user_id", sf.col("items").alias("item_id"), sf.col("times").alias("time"))
    asked = requests.select("wanted", "moment").dropna().distinct()

    def in_buckets(frame: DataFrame, ids: Column) -> GroupedData:
        return frame.withColumn("bucket", sf.pmod(sf.xxhash64(ids), sf.lit(EVENT_BUCKETS))).groupBy("bucket")

    def answer(some: pa.Table, their_events: pa.Table) -> pa.Table:
        found, moments = features(some, their_events), some["moment"].cast(pa.timestamp("us", "UTC"))
        return found.append_column("wanted", some["wanted"]).append_column("moment", moments)

    schema = from_arrow_schema(answer(*(to_arrow_schema(one.schema).empty_table() for one in (asked, events))).schema)
    groups = in_buckets(asked, sf.col("wanted")).cogroup(in_buckets(events, sf.col(key).cast("string")))
    return requests.join(groups.applyInArrow(answer, schema), ["wanted", "moment"], "left")


def ml_vector(size: Column, indices: Column, values: Column) -> Column:
    """A sparse Spark ML vector, null where the indices are. JSON is the one way into that type without a UDF."""
    from pyspark.ml.linalg import VectorUDT

    parts = {"type": sf.lit(0), "size": size, "indices": indices, "values": values.cast("array<double>")}
    text = sf.to_json(sf.struct(sf.struct(*(column.alias(name) for name, column in parts.items())).alias("vector")))
    parsed = sf.from_json(text, StructType([StructField("vector", VectorUDT())]))["vector"]
    return sf.when(indices.isNotNull() & size.isNotNull(), parsed)


def _versions(key: str) -> WindowSpec:
    return Window.partitionBy(key).orderBy("valid_from", "release_id")
