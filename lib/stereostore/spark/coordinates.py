"""Encoding and counting rows: on the executors for a DataFrame, and in this process for an Arrow table."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from stereostore.config.features import FeatureSpec
from stereostore.spark.batches import spooled, tables
from stereostore.spark.discovery import summed
from stereostore.stereotypes import Encoder
from stereostore.stereotypes.changes import Statistics
from stereostore.stereotypes.rows import coordinate_rows
from stereostore.stereotypes.sentences import Fetch

EntityRows: TypeAlias = "DataFrame | pa.Table"

DRIVER_ROWS = {"none": 1_000_000, "sparse": 300_000, "dense": 20_000}
"""Up to this many rows, by their widest kind of feature, Spark's fixed costs outweigh its help."""
TEXTS_A_TASK = 2000
"""Sentence encoding takes so long that a task of this many rows is worth its start."""
BATCH_ROWS = 10_000


def fits_driver(rows: float, specs: Mapping[str, FeatureSpec]) -> bool:
    """Whether an entity is small enough to be collected once, and worked on without Spark."""
    dense = any(spec.type in ("text", "vector") for spec in specs.values())
    return rows <= DRIVER_ROWS["dense" if dense else "sparse" if specs else "none"]


def attributes(specs: Mapping[str, FeatureSpec], columns: Mapping[str, str]) -> Column:
    """The values of the label, category and number features as a JSON object, for filters at request time."""
    names = [name for name, spec in specs.items() if spec.type in ("labels", "category", "number")]
    values = sf.struct(*(sf.col(columns[name]).alias(name) for name in names))
    return sf.to_json(values, {"ignoreNullFields": "true"}) if names else sf.lit("{}")


def encode(
    rows: EntityRows, encoder: Encoder, columns: Mapping[str, str], stamps: Mapping[str, Any], fetch: Fetch, count: int
) -> EntityRows:
    """Apply `coordinate_rows`.

    Args:
        rows: The id, then the typed features and any other columns.
        encoder: The entity's encoder.
        columns: The name of each feature's typed column.
        stamps: Columns with one value for all the rows.
        fetch: How an executor finds the files of the sentence encoders.
        count: About how many rows there are.
    """
    if isinstance(rows, pa.Table):
        return coordinate_rows(encoder, rows, columns, stamps)
    for name in encoder.dimensions:
        if encoder.specs[name].type == "vector":  # a wrong length is a clear error here, and a stack trace in a task
            first = rows.select(columns[name]).dropna().limit(1).toArrow().rename_columns([name])
            Encoder({name: encoder.features[name]}).encode(first)
    if encoder.dimensions.keys() & encoder.sentence_models.keys():
        rows = rows.repartition(count // TEXTS_A_TASK + 1, rows.columns[0])
    content, size = encoder.content(), BATCH_ROWS * (1 if encoder.dimensions else 10)

    def partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        local = Encoder.from_content(content, fetch)
        for table in tables(spooled(batches), size):
            yield from coordinate_rows(local, table, columns, stamps).to_batches()

    sample = coordinate_rows(encoder, to_arrow_schema(rows.schema).empty_table(), columns, stamps)
    return rows.mapInArrow(partition, from_arrow_schema(sample.schema).toNullable())


def statistics(coordinates: EntityRows, encoder: Encoder) -> Statistics:
    """Count what the rows of a coordinate table hold."""
    width, rows = len(encoder.columns("stereotypes")), coordinates.select(list(Statistics.COLUMNS))
    return summed(rows, lambda table: {"all": Statistics.of(width, table)})["all"]
