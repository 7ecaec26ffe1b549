"""The reader's three times, on a store of 50,000 items: python benchmarks/reader.py [CONFIG of such a store]"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import stereostore
from stereostore.pipeline.starting import write_shop


def report(title: str, target: float, call: Callable[[int], object], repeats: int) -> None:
    call(0)
    times = []
    for repeat in range(repeats):
        start = time.perf_counter()
        call(repeat)
        times.append(1000 * (time.perf_counter() - start))
    median, slow = np.percentile(times, [50, 95])
    print(f"{title:44} median {median:7.1f} ms, 95% {slow:7.1f} ms; target {target:g} ms")


def main(config: Path) -> None:
    items, users = (pq.read_table(config.parent / f"{name}.parquet")[:2000].to_pylist() for name in ("items", "users"))
    opening = [sys.executable, "-c", f"import stereostore; stereostore.Reader({str(config)!r})"]
    report("Start Python, import, and open the store", 2000, lambda _: subprocess.run(opening, check=True), 7)
    reader = stereostore.Reader(config)
    report("Encode an item", 2, lambda n: reader.encode("item", items[n]), 300)
    histories = [[item["item_id"] for item in items[5 * n : 5 * n + 5]] for n in range(300)]
    report("Recommend for an unknown user with 5 items", 20, lambda n: reader.recommend(users[n], histories[n]), 300)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if not sys.argv[1:]:
            sys.argv.append(str(write_shop(Path(folder), items=50_000, users=10_000, interactions=100_000)))
            subprocess.run([sys.executable, "-m", "stereostore", "run", sys.argv[1]], check=True, capture_output=True)
        main(Path(sys.argv[1]))
