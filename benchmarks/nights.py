"""What a later night costs beside the first: each gets the next 1% of a generated shop's events."""

import argparse
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from measure import stereostore

from stereostore.pipeline.starting import ROW_GROUP, write_shop

NIGHTS = [
    ("the first night", 0.98, []),
    ("1% of new events", 0.99, []),
    ("1% of new events, --keep-model", 1, ["--keep-model"]),
    ("nothing new", 1, ["--keep-model"]),
]


def main(folder: Path, **sizes: int) -> None:
    config, first = write_shop(folder, **sizes), None
    log = pq.read_table(folder / "interactions.parquet").sort_by("timestamp")
    for title, share, flags in NIGHTS:
        pq.write_table(log[: int(len(log) * share)], folder / "interactions.parquet", row_group_size=ROW_GROUP)
        run = stereostore("run", config, *flags)
        first = first or run
        print(f"{title:32} {run}, {run.seconds / first.seconds:4.0%} of the first", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("items", 20_000), ("users", 35_000), ("interactions", 300_000):
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
