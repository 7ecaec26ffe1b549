"""The few-shot experiment's regions, and its split by user."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from stereostore.config.model import Model
from stereostore.data import EARTH_KM, Dataset, draw
from stereostore.data.splits import Questions
from stereostore.research.meta.episodes import episodes, without_users
from stereostore.snapshot import Snapshot

RADII_KM = {"continent": 4000, "country": 1000}
DISTINCT = 0.9
"""A region must hold less than this share of the places of the one round it."""
CENTRE_SAMPLE = 2000
"""The densest spot is sought among this many places, since all their distances are computed."""
FOLDS, VALIDATION_FOLD, TEST_FOLDS = 10, 2, 2
"""Of ten folds of users, the one at this position validates, and two others are tested."""
MAX_VALIDATION_USERS, MAX_TEST_USERS = 1000, 3000
MIN_TRAINING_USERS, MIN_HELD_OUT_USERS = 50, 5


def regions(points: np.ndarray | None) -> dict[str, np.ndarray]:
    """Masks of the items within each radius of the spot where places are densest. No interaction is read."""
    if points is None or not points.any():
        return {}
    placed = points.any(axis=1)
    sample = points[placed][:CENTRE_SAMPLE]
    centre = sample[[(cdist(sample, sample) * EARTH_KM < RADII_KM["country"]).sum(axis=1).argmax()]]
    found, outer, distances = {}, placed, cdist(centre, points)[0] * EARTH_KM
    for name, radius in RADII_KM.items():
        inside = placed & (distances < radius)
        if inside.sum() < DISTINCT * outer.sum():
            found[name] = outer = inside
    return found


def within(data: Snapshot, inside: np.ndarray) -> Snapshot:
    """With only these items, and the events on them."""
    events = data.events.where(inside[data.events.items])
    events = replace(events, items=(np.cumsum(inside, dtype=np.int32) - 1)[events.items], n_items=int(inside.sum()))
    return replace(data, items=data.items.filter(inside), events=events, history=events.history())


def roles(keys: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the validation users, who are the same for every seed, and of the test users, who differ for four."""
    folds = (draw(keys, 0) * FOLDS).astype(int)
    tested = np.roll(np.delete(np.arange(FOLDS), VALIDATION_FOLD), -TEST_FOLDS * seed)[:TEST_FOLDS]
    return folds == VALIDATION_FOLD, np.isin(folds, tested)


@dataclass(frozen=True)
class UserSplit:
    """Only the training users have events in `past`, so only their items are seen by their friends."""

    past: Dataset
    validation: Questions
    test: Questions

    @classmethod
    def of(cls, data: Dataset, seed: int, settings: Model) -> "UserSplit | None":
        """None where there are too few users."""
        validation, test = roles(data.users.keys, seed)
        past, active = without_users(data, validation | test, settings), data.users.history.lengths > 0
        limits = (validation, MAX_VALIDATION_USERS), (test, MAX_TEST_USERS)
        asked = [episodes(data, past, np.flatnonzero(mask), settings, limit) for mask, limit in limits]
        held_out = min(np.count_nonzero(part.users.history.lengths == 0) for part in asked)
        enough = (active & ~validation & ~test).sum() >= MIN_TRAINING_USERS and held_out >= MIN_HELD_OUT_USERS
        return cls(past, *asked) if enough else None
