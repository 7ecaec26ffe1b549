"""Coordinates as DataFrames: encoding rows, and counting what they hold."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from stereostore.spark.batches import spooled, tables
from stereostore.stereotypes import Encoder
from stereostore.stereotypes.rows import VECTORS, vectors


def encode(frame: DataFrame, encoder: Encoder, columns: Mapping[str, str]) -> DataFrame:
    """The frame with vectors in place of the typed features, whose columns `columns` names."""
    carried = [field for field in frame.schema.fields if field.name not in columns.values()]
    names, typed, content = [field.name for field in carried], dict(columns), encoder.content()

    def partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        local = Encoder.from_content(content)
        for table in tables(spooled(batches)):
            found = vectors(local, table.select(list(typed.values())).rename_columns(list(typed)) if typed else table)
            yield from pa.table([*table.select(names).columns, *found.columns], names + found.column_names).to_batches()

    return frame.mapInArrow(partition, StructType(carried + from_arrow_schema(VECTORS).fields).toNullable())


def census(coordinates: DataFrame) -> dict[str, dict[str, int]]:
    """How many rows have each of the `indices`, and each `missing` and `unknown` feature; and the `total` sizes."""
    parts = [
        coordinates.select(sf.explode(column).alias("value"))
        .groupBy("value")
        .count()
        .select(sf.lit(column), sf.col("value").cast("string"), "count")
        for column in ("indices", "missing", "unknown")
    ]
    totals = coordinates.selectExpr(
        "count(*) AS rows", "coalesce(sum(size(indices) + size(raw_indices)), 0) AS entries"
    )
    parts.append(totals.selectExpr("stack(2, 'total', 'rows', rows, 'total', 'entries', entries)"))
    found: dict[str, dict[str, int]] = {column: {} for column in ("indices", "missing", "unknown", "total")}
    for column, value, count in reduce(lambda left, right: left.union(right), parts).collect():
        found[column][value] = count
    return found
