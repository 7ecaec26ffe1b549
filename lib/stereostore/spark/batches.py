"""Arrow batches of a size that suits NumPy, for a Spark task or an export."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

ROWS = 100_000
BYTES = 2**26


def spooled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A task's input, all of it moved to a temporary file before the first batch is given.

    A worker that writes while Spark is still sending can fill their socket both ways, which may stall it for good.
    """
    rest = iter(batches)
    if (first := next(rest, None)) is not None:
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, first.schema) as writer:
                for batch in chain([first], rest):
                    writer.write_batch(batch)
            file.seek(0)
            yield from pa.ipc.open_stream(file)


def tables(batches: Iterable[pa.RecordBatch], rows: int = ROWS) -> Iterator[pa.Table]:
    """Small batches joined up, so that the fixed cost of a step is paid less often."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= rows or sum(part.nbytes for part in held) >= BYTES:
            yield pa.Table.from_batches(held).combine_chunks()
            held = []
    if held:
        yield pa.Table.from_batches(held).combine_chunks()
    sys.path_importer_cache.clear()  # or the worker's next task rereads pyspark.zip for each package in it: 0.1 s
