"""A small generated shop whose tables a test can edit between nights."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from deltalake import DeltaTable

import stereostore
from stereostore.pipeline.starting import write_shop
from stereostore.store.release import KEYS

PUBLIC = (
    "item_coordinates",
    "user_coordinates",
    "stereotypes",
    "recommendations",
    "new_item_recommendations",
    "item_audiences",
)
STAMPS = ["release_id", "valid_from"]


class Shop:
    """By default it has too few users for a ranker, which keeps a night short."""

    def __init__(self, folder, spark=None, items=120, users=80, interactions=600, **settings):
        self.folder, self.spark = Path(folder), spark
        self.config = write_shop(self.folder, items=items, users=users, interactions=interactions)
        self.store = self.folder / "store"
        self.configure(**settings)

    def configure(self, **settings):
        self.config.write_text(yaml.safe_dump(self.settings() | settings))

    def settings(self):
        return yaml.safe_load(self.config.read_text())

    def source(self, name):
        return pd.read_parquet(self.folder / f"{name}.parquet")

    def replace(self, name, frame):
        frame.to_parquet(self.folder / f"{name}.parquet", index=False)

    def befriend(self, pairs=200):
        ids = np.random.default_rng(0).choice(self.source("users").user_id, (pairs, 2))
        self.replace("friends", pd.DataFrame(ids, columns=["user_id", "friend_id"]))
        self.configure(friends={"source": "friends.parquet", "user": "user_id", "friend": "friend_id"})

    def __getattr__(self, command):
        """Any command of the package, on this shop."""
        return partial(getattr(stereostore, command), self.config, spark=self.spark)

    def table(self, name, **options):
        """As `export` gives it."""
        self.export(name, self.folder / "out.parquet", **options)
        return in_order(pd.read_parquet(self.folder / "out.parquet"), name)

    def delta(self, name):
        """As a plain Delta reader sees it."""
        return in_order(DeltaTable(self.store / name).to_pandas(), name)

    def tables(self):
        return {name: self.table(name) for name in PUBLIC}


def in_order(frame, name):
    return frame.sort_values(KEYS.get(name, "release_id"), ignore_index=True)


def assert_same(ours, theirs, ignore=()):
    for name, frame in ours.items():
        left, right = (one.drop(columns=list(ignore), errors="ignore") for one in (frame, theirs[name]))
        pd.testing.assert_frame_equal(left, right, check_exact=True, obj=name)


def files_holding(folder, text):
    """Files with the text in their bytes or, for compressed Parquet, in their values."""
    found = []
    for path in Path(folder).rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            if path.suffix == ".parquet":
                content += pd.read_parquet(path, partitioning=None).to_json(default_handler=str).encode()
            found += [path] * (text.encode() in content)
    return found
