"""A first `stereostore run` at its defaults, beside the MLlib pipeline of als.py on the same Parquet.

Each side is a new process that ends with the lists on disk. MLlib's side does less: it reads no metadata, validates
nothing, and has no list for a user without a history, no new items, similar items or embeddings, no Delta or MLflow.
"""

import argparse
import tempfile
from pathlib import Path

import pyarrow.dataset as ds
import yaml
from measure import measure, stereostore

from stereostore.config import load_config
from stereostore.pipeline.starting import write_shop

SHAPES = {"dense": (4000, 6000, 1_000_000), "sparse": (20_000, 35_000, 300_000)}
"""Items, users and interactions: about those of MovieLens 1M and of Amazon Sports."""


def race(name: str, path: Path, ranks: list[int], scratch: Path) -> None:
    config, keys = load_config(path), yaml.safe_load(path.read_bytes())
    for table in {"items", "users", "interactions", "friends"} & set(keys):
        keys[table]["source"] = config.resolve(keys[table]["source"])
    (scratch / "race.yml").write_text(yaml.safe_dump(keys | {"store": "./new-store"}), "utf-8")
    ours, log = stereostore("run", scratch / "race.yml"), keys["interactions"]
    print(f"{name:10} stereostore    {ours}", flush=True)
    for rank in ranks:
        out = scratch / f"als-{rank}"
        theirs = measure(Path(__file__).with_name("als.py"), log["source"], log["user"], log["item"], rank, out)
        ratio = f"stereostore has {theirs.seconds / ours.seconds:.2f} times its speed"
        print(f"{name:10} ALS, rank {rank:<4} {theirs}, {ds.dataset(out).count_rows():,} rows; {ratio}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shops", nargs="*", default=list(SHAPES), help="dense, sparse, or a config with a Parquet log")
    parser.add_argument("--share", type=float, default=1, help="of a generated shop's size")
    parser.add_argument("--ranks", type=int, nargs="+", default=[10, 64], help="10 is MLlib's default, and 64 is usual")
    options = parser.parse_args()
    for shop in options.shops:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(shop)
            if shop in SHAPES:
                items, users, interactions = (int(size * options.share) for size in SHAPES[shop])
                path = write_shop(Path(folder), items=items, users=users, interactions=interactions)
            race(shop, path, options.ranks, Path(folder))
