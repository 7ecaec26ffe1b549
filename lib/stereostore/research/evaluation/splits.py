"""The paper's cold-start splits (section 6.1), drawn from hashes of the ids."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Dataset, History, draw
from stereostore.data.history import ByUser
from stereostore.data.splits import held_out
from stereostore.research.evaluation.results import TEST_SHARE

ROUNDS = 6
MIN_REVIEWS = (10, 5, 2, 1)
"""The paper tests only users and items with 10 reviews. Small data gets the first that leaves MIN_ELIGIBLE."""
MIN_ELIGIBLE = 20
MAX_TEST_USERS = 10_000
TUNING_SEED, CURVE_SEED = 1_000_003, 1_000_033


@dataclass(frozen=True)
class ColdSplit:
    """Some users or some items are new: `past` has none of their events, and `test` has them all."""

    entity: str
    held_out: np.ndarray
    past: Dataset
    test: History

    @classmethod
    def of(cls, data: Dataset, entity: str, number: int, seed: int = 0) -> "ColdSplit | None":
        """One of the ROUNDS; None for too little data. Those with too few reviews to be tested stay in training."""
        if (least := min_reviews(data, entity)) is None:
            return None
        masks = {"user": np.zeros(len(data.users), bool), "item": np.zeros(len(data.items), bool)}
        masks[entity] = in_test(_keys(data, entity), number, seed) & (review_counts(data, entity) >= least)
        hidden = masks[entity][_owners(data.users.history, entity)]
        if hidden.all() or not hidden.any():
            return None
        past = held_out(data, masks["user"], masks["item"], Model()).past
        return cls(entity, masks[entity], past, data.users.history.where(hidden))

    @cached_property
    def test_users(self) -> np.ndarray:
        """The users are in order of hash, so the first ones are a fair sample."""
        return np.flatnonzero(self.test.lengths)[:MAX_TEST_USERS]

    @cached_property
    def candidates(self) -> np.ndarray:
        """A mask of what the lists rank: the whole catalogue for new users, and all the new items for known ones."""
        return self.held_out if self.entity == "item" else np.ones(len(self.past.items), bool)

    def for_tuning(self, interactions: int) -> "ColdSplit | None":
        """A split of a sample of the training users alone, on which settings are chosen."""
        events = self.past.events
        return ColdSplit.of(self.past.where(events.indptr[events.rows] < interactions), self.entity, 0, TUNING_SEED)

    def with_less(self, share: float) -> "ColdSplit":
        """The same test, with the interactions of only a share of the training users or items."""
        kept = draw(_keys(self.past, self.entity), CURVE_SEED) < share
        return replace(self, past=self.past.where(kept[_owners(self.past.events, self.entity)]))


def review_counts(data: Dataset, entity: str) -> np.ndarray:
    return data.users.history.lengths if entity == "user" else data.counts


def min_reviews(data: Dataset, entity: str) -> int | None:
    return next((least for least in MIN_REVIEWS if (review_counts(data, entity) >= least).sum() >= MIN_ELIGIBLE), None)


def in_test(keys: np.ndarray, number: int, seed: int) -> np.ndarray:
    """A window over the hashes that moves on each round and wraps round, so every key is tested once or twice."""
    return (draw(keys, seed) - number / ROUNDS) % 1 < TEST_SHARE


def _owners(entries: ByUser, entity: str) -> np.ndarray:
    return entries.rows if entity == "user" else entries.items


def _keys(data: Dataset, entity: str) -> np.ndarray:
    return data.users.keys if entity == "user" else data.items.keys
