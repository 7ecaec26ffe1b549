"""The paper's cold-start splits (section 6.1), drawn from hashes of the ids."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stereostore.data import History, draw, hash_ids
from stereostore.snapshot import Snapshot

ROUNDS = 6
TEST_SHARE = 0.3
MIN_REVIEWS = (10, 5, 2, 1)
"""The paper tests only users and items with 10 reviews. Small data gets the first that leaves MIN_ELIGIBLE."""
MIN_ELIGIBLE = 20
MAX_TEST_USERS = 10_000


@dataclass(frozen=True)
class Split:
    """`train` and `test` number the users and items as `data` does."""

    experiment: str
    data: Snapshot
    train: History
    test: History
    held_out: np.ndarray
    """A mask over the users of `new_user`, or the items of `new_item`."""

    @property
    def entity(self) -> str:
        return self.experiment.removeprefix("new_")

    @cached_property
    def train_users(self) -> np.ndarray:
        return np.flatnonzero(self.train.lengths)

    @cached_property
    def train_items(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.train.items))

    @cached_property
    def test_users(self) -> np.ndarray:
        """The users are in order of hash, so the first ones are a fair sample."""
        return np.flatnonzero(self.test.lengths)[:MAX_TEST_USERS]

    @cached_property
    def candidates(self) -> np.ndarray:
        """What the lists rank: the whole catalogue for new users, and all the new items for known ones."""
        return np.flatnonzero(self.held_out) if self.entity == "item" else np.arange(self.train.n_items)

    def known(self, entity: str) -> np.ndarray:
        """The rows whose metadata a definition may see."""
        rows = np.arange(len(self.data.items if entity == "item" else self.data.users))
        return rows[~self.held_out] if entity == self.entity else rows

    def trial(self, interactions: int) -> "Split | None":
        """A split of a sample of the training users alone, on which settings are chosen."""
        sample = self.train.where(self.train.indptr[self.train.rows] < interactions)
        return split(replace(self.data, history=sample), self.experiment, 0, seed=1_000_003)

    def with_less(self, share: float) -> "Split":
        """The same test, with the interactions of only a share of the training users or items."""
        kept = _draws(self.data, self.entity, seed=1_000_033) < share
        return replace(self, train=self.train.where(kept[_owners(self.train, self.entity)]))


def review_counts(history: History, entity: str) -> np.ndarray:
    return history.lengths if entity == "user" else np.bincount(history.items, minlength=history.n_items)


def min_reviews(history: History, entity: str) -> int | None:
    counts = review_counts(history, entity)
    return next((least for least in MIN_REVIEWS if (counts >= least).sum() >= MIN_ELIGIBLE), None)


def in_test(data: Snapshot, entity: str, turn: int, seed: int) -> np.ndarray:
    """An arc of a circle, which turns so that each user or item is tested in one or two of the ROUNDS."""
    return (_draws(data, entity, seed) - turn / ROUNDS) % 1 < TEST_SHARE


def split(data: Snapshot, experiment: str, turn: int, seed: int = 0) -> Split | None:
    """None if there is too little data. Users and items with too few reviews to be tested stay in training."""
    entity = experiment.removeprefix("new_")
    least = min_reviews(data.history, entity)
    if least is None:
        return None
    held_out = in_test(data, entity, turn, seed) & (review_counts(data.history, entity) >= least)
    hidden = held_out[_owners(data.history, entity)]
    if hidden.all() or not hidden.any():
        return None
    return Split(experiment, data, data.history.where(~hidden), data.history.where(hidden), held_out)


def _owners(history: History, entity: str) -> np.ndarray:
    return history.rows if entity == "user" else history.items


def _draws(data: Snapshot, entity: str, seed: int) -> np.ndarray:
    return draw(hash_ids((data.users if entity == "user" else data.items).column(0)), seed)
