"""The few-shot experiment's regions, and its split by user."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stereostore.config.features import FeatureSpec
from stereostore.data import Features, Items, Users, draw, hash_ids
from stereostore.meta.geography import kilometres
from stereostore.meta.tasks import Episodes
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import discover

RADII_KM = {"continent": 4000, "country": 1000}
DISTINCT = 0.9
"""A region must hold less than this share of the places of the one round it."""
FOLDS, VALIDATION_FOLD, TEST_FOLDS = 10, 2, 2
MAX_VALIDATION_USERS, MAX_TEST_USERS = 1000, 3000


def regions(points: np.ndarray | None) -> dict[str, np.ndarray]:
    """Masks of the items within each radius of the spot where places are densest. No interaction is read."""
    if points is None or not points.any():
        return {}
    placed = points.any(axis=1)
    sample = points[placed][:2000]
    centre = sample[[(kilometres(sample, sample) < RADII_KM["country"]).sum(axis=1).argmax()]]
    found, outer, distances = {}, placed, kilometres(centre, points)[0]
    for name, radius in RADII_KM.items():
        inside = placed & (distances < radius)
        if inside.sum() < DISTINCT * outer.sum():
            found[name] = outer = inside
    return found


def within(data: Snapshot, inside: np.ndarray) -> Snapshot:
    """With only these items, and the interactions with them."""
    history = data.history.where(inside[data.history.items])
    history = replace(history, items=(np.cumsum(inside) - 1)[history.items], n_items=int(inside.sum()))
    return replace(data, items=data.items.filter(pa.array(inside)), history=history)


@dataclass(frozen=True)
class Split:
    """Only training users are in the graph, and only their items are seen by their friends."""

    items: Items
    training: Users
    validation: Episodes
    test: Episodes

    @classmethod
    def of(cls, data: Snapshot, items: Features, user_specs: dict[str, FeatureSpec], seed: int) -> "Split":
        """The validation users are the same for every seed, and the first four seeds share no test user."""
        folds = (draw(hash_ids(data.users.column(0)), 0) * FOLDS).astype(int)
        tested = np.roll(np.delete(np.arange(FOLDS), VALIDATION_FOLD), -TEST_FOLDS * seed)[:TEST_FOLDS]
        validation, test = folds == VALIDATION_FOLD, np.isin(folds, tested)
        training = ~(validation | test)
        encoder = discover(user_specs, data.users.filter(pa.array(training)))
        known = data.where(training[data.history.rows]).dataset(items, encoder.encode(data.users))
        everyone = replace(known.users, history=data.history)
        limits = (validation, MAX_VALIDATION_USERS), (test, MAX_TEST_USERS)
        held_out = (Episodes.of(everyone.take(np.flatnonzero(mask)), limit=limit) for mask, limit in limits)
        return cls(known.items, known.users.take(np.flatnonzero(training)), *held_out)
