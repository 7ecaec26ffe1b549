"""Texts a second and peak memory of a text feature, for titles, descriptions and texts of many megabytes.

Run from the project's root: python benchmarks/texts.py DATA_FOLDER [TEXTS]
Each line is measured in a process of its own, on one thread, as in a Spark task.
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stereostore.config.features import DEFAULT_ENCODER, NO_ENCODER, TextSpec
from stereostore.stereotypes import discover

FITTED = 200
KINDS = {
    "titles": ("amazon-beauty", "title", 1),
    "descriptions": ("goodbooks", "description", 1),
    "long descriptions": ("goodbooks", "description", 5),
    "huge texts": ("goodbooks", "description", 10_000),
}
"""The data set, its column, and how many times each text is repeated."""


def measure(folder: Path, kind: str, encoder_name: str, count: int) -> None:
    pa.set_cpu_count(1)
    name, column, repeats = KINDS[kind]
    texts = pq.read_table(folder / name / "items.parquet")[column].drop_null().to_pylist()
    encoder = discover({"text": TextSpec(encoder=encoder_name)}, pa.table({"text": texts[:FITTED]}))
    texts = [text * repeats for text in texts[FITTED:][: count if repeats < 100 else 20]]
    table, start = pa.table({"text": texts}), time.process_time()
    encoder.encode(table)
    rate, peak = len(texts) / (time.process_time() - start), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    length = sum(map(len, texts)) / len(texts)
    print(f"{kind:18} {length:>10,.0f} characters  {encoder_name:24} {rate:>8,.0f} texts/s {peak:>6,.0f} MB")


if __name__ == "__main__":
    data, size = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    for case in KINDS:
        for choice in DEFAULT_ENCODER, NO_ENCODER:
            child = multiprocessing.get_context("spawn").Process(target=measure, args=(data, case, choice, size))
            child.start()
            child.join()
