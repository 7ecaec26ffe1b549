"""Discovery's passes over a DataFrame. Only the summaries of a few partitions reach the driver."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from stereostore.config.features import FeatureSpec
from stereostore.spark.batches import tables
from stereostore.stereotypes import Encoder, discover
from stereostore.stereotypes.discovery import Steps, Summaries, add_up, summarise

MAX_PARTITIONS = 16


def discover_in(frame: DataFrame, specs: Mapping[str, FeatureSpec], columns: Mapping[str, str]) -> Encoder:
    """`columns` names each feature's typed column in the frame."""
    return discover(specs, partial(_scan, frame, columns))


def _scan(frame: DataFrame, columns: Mapping[str, str], steps: Steps) -> Summaries:
    names = list(steps)

    def partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if total := add_up(summarise(table.rename_columns(names), steps) for table in tables(batches)):
            yield pa.record_batch({"summaries": [pickle.dumps(total)]})

    typed = frame.select(*(columns[name] for name in names))
    found = typed.coalesce(MAX_PARTITIONS).mapInArrow(partition, "summaries binary").toArrow()
    if not len(found):
        return summarise(typed.limit(0).toArrow().rename_columns(names), steps)
    return add_up(pickle.loads(blob.as_buffer()) for blob in found["summaries"])
