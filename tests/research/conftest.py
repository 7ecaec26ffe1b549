import numpy as np
import pyarrow as pa
import pytest

from stereostore.config.features import CategorySpec, LocationSpec
from stereostore.config.meta import Meta
from stereostore.snapshot import Snapshot

CITIES = np.array([[-16.8, 180.0], [-18.1, 178.4], [-36.8, 174.8], [48.9, 2.3], [-17.7, 177.1]])


@pytest.fixture(scope="session")
def small():
    return Meta(dimensions=8, graph_steps=8, candidates=30, episodes=600, steps=30, learning_rate=0.03)


@pytest.fixture(scope="session")
def specs():
    place = LocationSpec(columns=("latitude", "longitude"))
    return {"item": {"kind": CategorySpec(), "place": place}, "user": {"club": CategorySpec()}}


@pytest.fixture(scope="session")
def travels():
    """Users who keep to their own city, as their friends do. One city straddles the date line."""
    rng, items, users = np.random.default_rng(0), 300, 320
    places = CITIES[np.arange(items) % 5] + rng.normal(0, 0.03, (items, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    place = pa.array(places.tolist(), mask=np.arange(items) % 23 == 0)
    visitors = np.repeat(np.arange(users), rng.integers(0, 45, users))
    visited = (rng.random(len(visitors)) ** 2 * items / 5).astype(int) * 5 + visitors % 5
    visitors, visited = np.unique([visitors, visited], axis=1)
    befriending = rng.integers(users, size=400)
    return Snapshot.of(
        pa.table({"item_id": np.arange(items), "kind": rng.choice(["bar", "park", "shop"], items), "place": place}),
        pa.table({"user_id": np.arange(users), "club": rng.choice(["chess", "golf"], users)}),
        pa.table({"user_id": visitors, "item_id": visited, "time": rng.random(len(visitors))}),
        pa.table({"user_id": befriending, "friend_id": (befriending + 5 * rng.integers(1, 50, 400)) % users}),
        timed=True,
    )


@pytest.fixture(scope="session")
def dataset(travels, specs):
    from stereostore.stereotypes import discover

    items, users = discover(specs["item"], travels.items), discover(specs["user"], travels.users)
    return travels.dataset(items.encode(travels.items), users.encode(travels.users))
