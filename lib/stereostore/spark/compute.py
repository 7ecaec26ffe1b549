"""The model's heavy steps on Spark's executors, and rows on their way to the driver.

Both pass through files in a folder that all machines can open, so neither depends on `spark.driver.maxResultSize`.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from threadpoolctl import threadpool_limits

from stereostore.model import serialise
from stereostore.model.compute import Compute, Result
from stereostore.store.files import Location

TASKS_PER_SLOT = 2
DEFAULT_SLOTS = 100
"""Where the session does not tell, as under Spark Connect."""


def collect(frame: DataFrame, folder: Location) -> pa.Table:
    """The frame's rows, by way of Parquet files in a new folder."""
    frame.write.parquet(folder.for_spark)
    disk, path = folder.filesystem()
    files = [f"{path}/{name}" for name in folder.names() if name.startswith("part-")]
    rows = ds.dataset(files, to_arrow_schema(frame.schema.toNullable()), "parquet", disk).to_table()
    folder.delete()
    return rows


def is_one_machine(spark: SparkSession) -> bool:
    context = getattr(spark, "sparkContext", None)
    return bool(re.fullmatch(r"local(\[.*\])?", context.master if context else ""))


class SparkCompute(Compute):
    def __init__(self, spark: SparkSession, scratch: Location, progress: Callable[[str], None]) -> None:
        super().__init__(progress)
        self.spark, self.scratch, self.context = spark, scratch, getattr(spark, "sparkContext", None)

    def map(self, what: str, function: Callable[[Any, Any], Result], shared: Any, parts: Sequence[Any]) -> list[Result]:
        if len(parts) < 2:
            return super().map(what, function, shared, parts)
        place = self.scratch / secrets.token_hex(4)
        slots = self.context.defaultParallelism if self.context else DEFAULT_SLOTS
        groups = np.array_split(np.arange(len(parts)), min(len(parts), TASKS_PER_SLOT * slots))
        with (place / "shared").writing() as folder:
            serialise.write(folder, shared)

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            numbers = [number for batch in batches for number in batch["id"].to_pylist()]
            state = serialise.read((place / "shared").local())
            for number in numbers:
                name = f"{number}-{secrets.token_hex(4)}"  # Spark may run a task twice
                with threadpool_limits(1), (place / name).writing() as folder:
                    serialise.write(folder, [function(state, parts[part]) for part in groups[number]])
                yield pa.record_batch({"id": [number], "name": [name]})

        with self._described(f"Fitting and scoring: {what}"):
            done = (
                self.spark.range(len(groups), numPartitions=len(groups))
                .mapInArrow(task, "id long, name string")
                .collect()
            )
        found = [result for _, name in sorted(done) for result in serialise.read((place / name).local())]
        place.delete()  # arrays that are mapped stay readable
        return found

    @contextmanager
    def _described(self, text: str) -> Iterator[None]:
        """Names the jobs in Spark's pages and its event log."""
        before = self.context and self.context.getLocalProperty("spark.job.description")
        if self.context:
            self.context.setJobDescription(text)
        try:
            yield
        finally:
            if self.context:
                self.context.setJobDescription(before)
