"""A generated shop with Amazon's shape and planted structure, for the demo, the tests and the benchmarks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import CategorySpec, FeatureSpec, LabelsSpec, NumberSpec
from stereostore.data import Dataset
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import discover

THEMES = [
    ["camping", "hiking", "climbing"],
    ["cycling", "commuting", "repair"],
    ["running", "fitness", "yoga"],
    ["fishing", "boating", "swimming"],
    ["skiing", "skating", "snowboarding"],
    ["football", "basketball", "tennis"],
]
PRICE_MODES = (12, 300)
ITEM_FEATURES: dict[str, FeatureSpec] = {
    "activities": LabelsSpec(),
    "brand": CategorySpec(),
    "price": NumberSpec(),
    "tags": LabelsSpec(),
}
USER_FEATURES: dict[str, FeatureSpec] = {"age": NumberSpec(), "club": CategorySpec()}


def catalogue(items: int = 2000, users: int = 3000, interactions: int = 20_000, seed: int = 0) -> dict[str, pa.Table]:
    """`items`, `users` and `interactions`, with long tails, missing prices, and a twentieth of the items new.

    An item belongs to a niche of a theme, which sets its labels. A user favours a niche, and their
    club gives away its theme. A few of the interactions repeat a pair.
    """
    random = np.random.default_rng(seed)
    niches = len(THEMES) * int(np.clip(np.sqrt(items) / 12, 1, 100))
    niche, taste = random.integers(niches, size=items), random.integers(niches, size=users)
    theme, dear = niche % len(THEMES), random.random(items) < 0.35
    own = random.random((items, 4)) < [0.75, 0.75, 0.75, 0.05]
    activities = np.column_stack([theme[:, None] * 3 + np.arange(3), random.integers(3 * len(THEMES), size=items)])
    tags = np.column_stack([niche[:, None] * 3 + np.arange(3), 3 * niches + _long_tail(random, 200, items)])
    price = np.exp(random.normal(np.log(np.where(dear, PRICE_MODES[1], PRICE_MODES[0])), 0.4)).round(2)
    item_table = {
        "item_id": _names("item-", np.arange(items)),
        "activities": _lists(pa.array(np.ravel(THEMES)), activities, own),
        "tags": _lists(_names("tag-", np.arange(3 * niches + 200)), tags, random.random((items, 4)) < 0.6),
        "brand": _names("brand-", _long_tail(random, max(items // 100, 2), items) * len(THEMES) + theme),
        "price": pa.array(price, mask=random.random(items) < 0.2),
    }
    club = np.where(random.random(users) < 0.8, taste % len(THEMES), random.integers(len(THEMES), size=users))
    user_table = {
        "user_id": _names("user-", np.arange(users)),
        "club": pa.array([names[0] for names in THEMES]).take(club),
        "age": random.normal(np.where(random.random(users) < 0.5, 25, 55), 5).round(),
    }
    activity = random.lognormal(0, 1, users)
    user = random.choice(users, interactions, p=activity / activity.sum())
    wanted = np.where(random.random(interactions) < 0.75, taste[user], random.integers(niches, size=interactions))
    shelf = np.argsort(niche[: items - items // 20], kind="stable")
    starts = np.searchsorted(niche[shelf], np.arange(niches + 1))
    item = shelf[(starts[wanted] + _long_tail(random, np.diff(starts)[wanted], interactions)) % len(shelf)]
    liking = 3 + (niche[item] == taste[user]) + 0.5 * dear[item] + random.normal(0, 0.8, interactions)
    log = {
        "user_id": user_table["user_id"].take(user),
        "item_id": item_table["item_id"].take(item),
        "rating": liking.round().clip(1, 5),
        "timestamp": random.integers(1_704_067_200, 1_735_689_600, interactions),
    }
    return {"items": pa.table(item_table), "users": pa.table(user_table), "interactions": pa.table(log)}


def snapshot(
    items: int = 2000, users: int = 3000, interactions: int = 20_000, seed: int = 0
) -> tuple[Snapshot, dict[str, FeatureSpec], dict[str, FeatureSpec]]:
    """The catalogue in memory, with the features of its items and of its users."""
    tables = catalogue(items, users, interactions, seed)
    log = tables["interactions"].rename_columns({"timestamp": "time"})
    return Snapshot.of(tables["items"], tables["users"], log, timed=True), ITEM_FEATURES, USER_FEATURES


def dataset(items: int = 2000, users: int = 3000, interactions: int = 20_000, seed: int = 0) -> Dataset:
    """The catalogue as training data, encoded under a definition of its own."""
    found, item_specs, user_specs = snapshot(items, users, interactions, seed)
    tables = (item_specs, found.items), (user_specs, found.users)
    return found.dataset(*(discover(specs, table).encode(table) for specs, table in tables))


def _long_tail(random: np.random.Generator, limit: int | np.ndarray, size: int) -> np.ndarray:
    """Ranks below the limit, by Zipf's law."""
    return ((limit + 1.0) ** random.random(size)).astype(int) - 1


def _names(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _lists(names: pa.Array, choices: np.ndarray, chosen: np.ndarray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.take(choices[chosen]))
