"""Small shops for the tests of the lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stereostore import synthetic
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import discover


def encoded(snapshot, item_specs=None, user_specs=None):
    sides = (item_specs or {}, snapshot.items), (user_specs or {}, snapshot.users)
    return snapshot.dataset(*(discover(specs, table).encode(table) for specs, table in sides))


def shop(items=300, users=500, interactions=4000, seed=0):
    return encoded(*synthetic.snapshot(items, users, interactions, seed))


def bare(items, users, pairs, **columns):
    """No features. `pairs` holds (user, item) numbers, which are ids and not positions."""
    pairs = np.array(pairs, np.int64).reshape(-1, 2)
    log = pa.table({"user_id": pairs[:, 0], "item_id": pairs[:, 1], **columns})
    return encoded(Snapshot.of(pa.table({"item_id": np.arange(items)}), pa.table({"user_id": np.arange(users)}), log))


def with_items(data, **changes):
    return replace(data, items=replace(data.items, **changes))
