"""Small shops for the tests of the lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stereostore import synthetic
from stereostore.config.features import LocationSpec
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


def by_user(lists, users):
    return [lists.items[lists.users == row].tolist() for row in range(len(users))]


def travellers(places=400, users=400, towns=8, seed=0):
    """Each user visits, and has friends in, one town. One town lies on the date line, and some places nowhere."""
    random = np.random.default_rng(seed)
    centres = np.column_stack([np.linspace(-60, 60, towns), np.linspace(-100, 180, towns)])
    points = centres[np.arange(places) % towns] + random.normal(0, 0.02, (places, 2))
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    place = pa.array([None if row % 50 == 0 else point for row, point in enumerate(points.tolist())])
    home = pa.array([None if user % 3 else centres[user % towns].tolist() for user in range(users)])
    user = random.integers(users - 40, size=8 * users)
    item = user % towns + towns * (random.random(len(user)) ** 2 * (places // towns - 3)).astype(int)
    pairs, friend = np.unique(np.column_stack([user, item]), axis=0), np.repeat(np.arange(users - 5), 3)
    others = (friend + towns * random.integers(1, users // towns, len(friend))) % users
    snapshot = Snapshot.of(
        pa.table({"item_id": np.arange(places), "place": place}),
        pa.table({"user_id": np.arange(users), "place": home}),
        pa.table({"user_id": pairs[:, 0], "item_id": pairs[:, 1]}),
        pa.table({"user_id": friend, "friend_id": others}),
    )
    spec = {"place": LocationSpec(columns=("latitude", "longitude"))}
    return encoded(snapshot, spec, spec), snapshot.users["user_id"].to_numpy()
