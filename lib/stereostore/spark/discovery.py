"""Summaries of a DataFrame, such as discovery's. Only those of a few partitions reach the driver."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from stereostore.config.features import FeatureSpec
from stereostore.spark.batches import tables
from stereostore.stereotypes import Encoder, discover
from stereostore.stereotypes.discovery import Steps, Summaries, add_up, summarise

MAX_PARTITIONS = 16


def discover_in(
    rows: DataFrame | pa.Table, specs: Mapping[str, FeatureSpec], columns: Mapping[str, str], **options: Any
) -> Encoder:
    """Run `discover` on the executors or, for an Arrow table, here.

    Args:
        rows: The entities.
        specs: Each feature's config, by name.
        columns: The name of each feature's typed column.
        options: Those of `discover`.
    """

    def scan(steps: Steps) -> Summaries:
        return summed(rows.select([columns[name] for name in steps]), partial(_summarise, steps))

    return discover(specs, scan, **options)


def summed(rows: DataFrame | pa.Table, summary: Callable[[pa.Table], Summaries]) -> Summaries:
    """The sum of a summary over all the batches of the rows."""
    if isinstance(rows, pa.Table):
        return summary(rows)

    def partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if total := add_up(map(summary, tables(batches))):
            yield pa.record_batch({"summaries": [pickle.dumps(total)]})

    found = rows.coalesce(MAX_PARTITIONS).mapInArrow(partition, "summaries binary").toArrow()
    if not len(found):
        return summary(rows.limit(0).toArrow())
    return add_up(pickle.loads(blob.as_buffer()) for blob in found["summaries"])


def _summarise(steps: Steps, table: pa.Table) -> Summaries:
    return summarise(table.rename_columns(list(steps)), steps)
