"""Generated shops with planted structure: a readable one for the demo, and one of any size with Amazon's shape."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.arrays import indptr_of
from stereostore.config.features import CategorySpec, FeatureSpec, LabelsSpec, NumberSpec, TextSpec
from stereostore.data import Dataset
from stereostore.data.splits import DAY
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import discover
from stereostore.stereotypes.rows import list_array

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
TITLE: dict[str, FeatureSpec] = {"title": TextSpec(encoder="none")}
YEAR = (1_704_067_200, 1_735_689_600)
"""Every generated log covers 2024, in epoch seconds."""

GEAR = [
    ["tent", "sleeping bag", "stove", "backpack", "boots", "trekking poles", "rope", "harness", "chalk bag"],
    ["saddle", "jersey", "pedals", "pannier", "bike light", "bike lock", "pump", "multitool", "patch kit"],
    ["trainers", "shorts", "race vest", "dumbbells", "kettlebell", "bench", "mat", "leggings", "bolster"],
    ["rod", "reel", "lures", "paddle", "life jacket", "dry bag", "wetsuit", "swim cap", "fins"],
    ["skis", "ski poles", "goggles", "skates", "blade guards", "knee pads", "snowboard", "bindings", "mittens"],
    ["shin guards", "goal net", "cleats", "hoop", "backboard", "high tops", "racket", "grip tape", "ball tube"],
]
"""Three products for each activity of each theme."""
QUALITIES = [
    ["waterproof", "ultralight", "packable"],
    ["reflective", "carbon", "folding"],
    ["breathable", "cushioned", "stretch"],
    ["floating", "saltwater", "quick-dry"],
    ["insulated", "windproof", "alpine"],
    ["league", "junior", "indoor"],
]
BRANDS = ["Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir", "Ginkgo", "Hazel", "Ironwood", "Juniper", "Koa", "Larch"]
PEAK_MONTHS = np.array([6, 4, 0, 7, 11.5, 9])
LAUNCH_BOOST, LAUNCH_DAYS = 8, 20
"""A launch starts at so many times its later sales, and the excess falls by a factor of e in so many days."""


def catalogue(items: int = 2000, users: int = 3000, interactions: int = 20_000, seed: int = 0) -> dict[str, pa.Table]:
    """`items`, `users` and `interactions`, with long tails, missing prices, and a twentieth of the items new.

    An item belongs to a niche of a theme, which sets its labels. A user favours a niche, and their
    club gives away its theme. A few of the interactions repeat a pair.

    Args:
        items: The number of rows of that table, as are `users` and `interactions`.
        seed: The same seed gives the same tables.

    Returns:
        The three tables by name.

    Example:
        >>> catalogue(items=50, users=20, interactions=100)["items"].column_names
        ['item_id', 'activities', 'tags', 'brand', 'price']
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
    user_table, user = _users(random, taste % len(THEMES), interactions)
    wanted = np.where(random.random(interactions) < 0.75, taste[user], random.integers(niches, size=interactions))
    by_niche = np.argsort(niche[: items - items // 20], kind="stable")
    starts = np.searchsorted(niche[by_niche], np.arange(niches + 1))
    item = by_niche[(starts[wanted] + _long_tail(random, np.diff(starts)[wanted], interactions)) % len(by_niche)]
    liking = 3 + (niche[item] == taste[user]) + 0.5 * dear[item] + random.normal(0, 0.8, interactions)
    log = {
        "user_id": user_table["user_id"].take(user),
        "item_id": item_table["item_id"].take(item),
        "rating": liking.round().clip(1, 5),
        "timestamp": random.integers(*YEAR, interactions),
    }
    return {"items": pa.table(item_table), "users": pa.table(user_table), "interactions": pa.table(log)}


def outdoor_shop(items: int = 600, users: int = 3000, interactions: int = 12_000, seed: int = 0) -> dict[str, pa.Table]:
    """Like `catalogue`, with a `title` and a `listed_at` for each item, seasons, and launches that sell best at first.

    The last twentieth of the items have no date and no sale, so they count as new on any day. The memory that it takes
    grows with items times interactions.

    Example:
        >>> outdoor_shop(items=50, users=20, interactions=100)["items"].column_names
        ['item_id', 'title', 'activities', 'tags', 'brand', 'price', 'listed_at']
    """
    random, (start, end) = np.random.default_rng(seed), YEAR
    product, taste = random.integers(np.size(GEAR), size=items), random.integers(np.size(THEMES), size=users)
    activity, theme, upcoming = product // 3, product // 9, np.arange(items) >= items - items // 20
    kin, quality = theme[:, None] * 3 + np.arange(3), theme * 3 + random.integers(3, size=items)
    activities, tags = ((kin == own[:, None]) | (random.random(kin.shape) < 0.4) for own in (activity, quality))
    brand = pa.array(BRANDS).take(theme * 2 + random.integers(2, size=items))
    words = brand, pa.array(np.ravel(QUALITIES)[quality]), pa.array(np.ravel(GEAR)[product])
    price = np.exp(random.normal(np.log(np.where(product % 3, *PRICE_MODES)), 0.4)).round(2)
    listed_at = random.integers(2 * start - end, end, items) // int(DAY) * int(DAY)
    item_table = {
        "item_id": _names("item-", np.arange(items)),
        "title": pc.binary_join_element_wise(*words, " "),
        "activities": _lists(pa.array(np.ravel(THEMES)), kin, activities),
        "tags": _lists(pa.array(np.ravel(QUALITIES)), kin, tags),
        "brand": brand,
        "price": pa.array(price, mask=random.random(items) < 0.05),
        "listed_at": pa.array(listed_at, pa.timestamp("s", "UTC"), mask=upcoming),
    }

    user_table, user = _users(random, taste // 3, interactions)
    times, wanted = random.integers(start, end, (interactions, 1)), taste[user, None]
    days = ((times - listed_at) / DAY).astype(np.float32)
    seasons = 1 + 0.7 * np.cos(2 * np.pi * ((times - start) / (end - start) - PEAK_MONTHS / 12))
    demand = (days >= 0) * (1 + (LAUNCH_BOOST - 1) * np.exp(-days.clip(0) / LAUNCH_DAYS)) * seasons[:, theme]
    demand *= random.lognormal(0, 1, items) * ~upcoming * (1 + 10 * (wanted // 3 == theme) + 30 * (wanted == activity))
    item = (demand.cumsum(axis=1) < random.random(times.shape) * demand.sum(axis=1, keepdims=True)).sum(axis=1)
    log = {
        "user_id": user_table["user_id"].take(user),
        "item_id": item_table["item_id"].take(item),
        "rating": (3.4 + (activity[item] == taste[user]) + random.normal(0, 0.8, interactions)).round().clip(1, 5),
        "timestamp": pa.array(times[:, 0], pa.timestamp("s", "UTC")),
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


def _users(random: np.random.Generator, themes: np.ndarray, interactions: int) -> tuple[dict, np.ndarray]:
    """The columns of users who favour these themes, and the user of each interaction."""
    users = len(themes)
    club = np.where(random.random(users) < 0.8, themes, random.integers(len(THEMES), size=users))
    columns = {
        "user_id": _names("user-", np.arange(users)),
        "club": pa.array([names[0] for names in THEMES]).take(club),
        "age": random.normal(np.where(random.random(users) < 0.5, 25, 55), 5).round(),
    }
    activity = random.lognormal(0, 1, users)
    return columns, random.choice(users, interactions, p=activity / activity.sum())


def _long_tail(random: np.random.Generator, limit: int | np.ndarray, size: int) -> np.ndarray:
    """Ranks below the limit, by Zipf's law."""
    return ((limit + 1.0) ** random.random(size)).astype(int) - 1


def _names(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _lists(names: pa.Array, choices: np.ndarray, chosen: np.ndarray) -> pa.Array:
    return list_array(indptr_of(chosen.sum(1)), names.take(choices[chosen]))
