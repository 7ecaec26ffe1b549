"""The reader's times: python benchmarks/reader.py [CONFIG or folder of any store, by default one of 50,000 items]"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import stereostore
from stereostore.pipeline.starting import write_shop
from stereostore.serving.following import address_of
from stereostore.stereotypes import Definition
from stereostore.store.store import Store

REPEATS = 300


def report(title: str, call: Callable[[int], object], repeats: int = REPEATS) -> None:
    """The first call builds any index, and so is shown apart."""
    times = []
    for repeat in range(repeats + 1):
        start = time.perf_counter()
        call(repeat)
        times.append(1000 * (time.perf_counter() - start))
    median, slow = np.percentile(times[1:], [50, 95])
    print(f"{title:48} median {median:8.1f} ms, 95% {slow:8.1f} ms, first {times[0]:8.0f} ms", flush=True)


def sample(store: Store, entity: str, size: int) -> list:
    """Ids from all over the table, so that each read needs another row group."""
    ids = store.scan(store.release, f"{entity}_coordinates", columns=[f"{entity}_id"]).to_table()[0]
    print(f"{len(ids):,} {entity}s")
    return ids.take(np.random.default_rng(0).integers(len(ids), size=size)).to_pylist()


def filters(definition: Definition) -> dict[str, dict]:
    """For each feature of words, its commonest and its rarest value; for each number, a narrow range."""
    found: dict[str, dict] = {}
    for name, feature in definition.item.features.items():
        if feature.spec.type in ("category", "labels") and feature.raw_names:
            found[f"commonest {name}"] = {name: feature.raw_names[0]}
            found[f"rarest {name}"] = {name: feature.raw_names[-1]}
        elif feature.spec.type == "number":
            found[f"lowest {name}"] = {name: {"max": feature.stereotypes[0].upper}}
    return found


def main(source: str) -> None:
    store = Store(address_of(source))
    items, users = sample(store, "item", 6 * REPEATS), sample(store, "user", REPEATS + 1)
    opening = [sys.executable, "-c", f"import stereostore; stereostore.Reader({source!r})"]
    report("Start Python, import, and open the store", lambda _: subprocess.run(opening, check=True), 3)
    reader, histories = stereostore.Reader(source), [items[5 * n : 5 * n + 5] for n in range(REPEATS + 1)]
    described = [json.loads(text) for text in reader.table("item_coordinates", items[: REPEATS + 1]).attributes]
    report("Encode an item", lambda n: reader.encode("item", described[n]))
    report("Look up an item's coordinates", lambda n: reader.coordinates("item", [items[n]]))
    report("Look up a user's coordinates", lambda n: reader.coordinates("user", [users[n]]))
    for table in "user_embeddings", "user_activity":
        report(f"Look up a row of {table}", lambda n, table=table: reader.table(table, [users[n]]))
    report("Recommend for an unknown user with 5 items", lambda n: reader.recommend(items=histories[n]))
    report("Recommend for a stored user", lambda n: reader.recommend_for(users[n]))
    report("Similar to a stored item", lambda n: reader.similar(items[n]))
    report("Similar to metadata", lambda n: reader.similar(described[n]))
    for title, where in filters(reader.definition).items():
        report(f"Recommend among the {title}", lambda n, where=where: reader.recommend(items=histories[n], where=where))
    report("Recommend among 1,000 ids", lambda n: reader.recommend(items=histories[n], only=items[:1000]))
    report("Rank 20 items that arrived at noon", lambda n: reader.rank(described[:20], history=histories[n]), 50)
    report("An audience of 100 for metadata", lambda n: reader.audience(described[n], n=100), 2)
    print(f"Peak memory, with mapped files: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if not sys.argv[1:]:
            sys.argv.append(str(write_shop(Path(folder), items=50_000, users=10_000, interactions=100_000)))
            subprocess.run([sys.executable, "-m", "stereostore", "run", sys.argv[1]], check=True, capture_output=True)
        main(sys.argv[1])
