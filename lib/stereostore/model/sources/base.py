"""What a candidate source is given and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import column_counts, compact, from_rows, normalised, with_values
from stereostore.config.model import Model
from stereostore.data import Dataset, Features, History, SocialGraph, Users
from stereostore.kernels import product_at, top_k
from stereostore.model.budget import Budget
from stereostore.model.compute import Compute
from stereostore.model.content import Content

Shared = TypeVar("Shared")
Signal = Callable[[np.ndarray], np.ndarray]
"""One ranking feature: from (users, candidates) item positions to values that broadcast to that shape."""

RECENT_ITEMS, RECENT_DECAY = 8, 0.6
RARITY_PRIOR, RARITY_POWER = 3.0, 0.25
"""Added to a column's number of items, and the power of that size by which its weight falls."""
LOW_RATINGS = (-2.4, -1.2)
"""In standard deviations from the mean. Between the two, an item's weight in a user's taste rises from 0 to 1."""


@dataclass(frozen=True)
class Product:
    """A signal that is a row of `query @ table`. Its largest values are also proposed as candidates."""

    query: sp.csr_array
    table: sp.csr_array
    votes: float = 1
    """Its weight in the rank fusion."""
    ranks: bool = True
    """Whether the ranker reads it."""

    def __call__(self, items: np.ndarray) -> np.ndarray:
        return product_at(self.query, self.table, items)


@dataclass(frozen=True)
class RatingScale:
    mean: float
    spread: float

    @classmethod
    def of(cls, history: History) -> Self:
        ratings = history.ratings[np.isfinite(history.ratings)].astype(float)
        return cls(float(ratings.mean()), float(ratings.std()) or 1.0) if len(ratings) else cls(0.0, 1.0)

    def liking(self, history: History) -> np.ndarray:
        """1 for a fair or absent rating, and down to 0 for a low one."""
        deviations = np.nan_to_num((history.ratings - np.float32(self.mean)) / np.float32(self.spread))
        return np.interp(deviations, LOW_RATINGS, (0, 1)).astype(np.float32)


def strengths(history: History) -> np.ndarray:
    """Weights on a double log scale, where 1 stays 1: a hundred plays are not a hundred purchases."""
    return np.minimum(history.weights, np.log2(1 + np.log2(1 + history.weights)))


@dataclass(frozen=True)
class Training:
    """What a source learns from. Whatever a fold hides is absent from `data`."""

    data: Dataset
    content: Content
    eligible: np.ndarray
    """The items that may be recommended."""
    new: np.ndarray
    """Those of them that count as new."""
    horizon: float | None
    """The seconds ahead for which the lists are made, which is also the unit of every decay."""
    settings: Model
    budget: Budget
    compute: Compute = field(default_factory=Compute)
    _results: dict[Callable, Any] = field(default_factory=dict, init=False)

    def once(self, function: Callable[["Training"], Shared]) -> Shared:
        """The result of a function that several sources need."""
        if function not in self._results:
            self._results[function] = function(self)
        return self._results[function]

    @cached_property
    def liked(self) -> History:
        return self.data.users.history.liked(self.settings.liked_from)

    @cached_property
    def history(self) -> History:
        """The latest of what each user liked."""
        return self.liked.latest(self.budget.history)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.liked.items, minlength=self.liked.n_items).astype(np.float32)

    @cached_property
    def matrix(self) -> sp.csr_array:
        """(users, items)"""
        return self.history.matrix(strengths(self.history))

    @cached_property
    def rarity(self) -> np.ndarray:
        """For each column of the content, a weight that falls with its number of items, whatever the catalogue's."""
        return ((column_counts(self.content.matrix) + RARITY_PRIOR) ** -RARITY_POWER).astype(np.float32)

    def ages(self, times: np.ndarray) -> np.ndarray:
        """In horizons. An event with no time is very old."""
        assert self.data.now is not None
        assert self.horizon
        return np.nan_to_num((self.data.now - times) / self.horizon, nan=1000).clip(0, 1000).astype(np.float32)

    def postings(self, members: sp.csr_array, weights: np.ndarray, k: int) -> sp.csr_array:
        """(groups, items): the k items of each group with the largest weighted values in an (items, groups) matrix."""
        weighted = with_values(members, members.data * np.repeat(weights.astype(np.float32), np.diff(members.indptr)))
        return top_k(compact(weighted.T), k)


@dataclass(frozen=True)
class Queries:
    """A block of users to score. A user's values must not depend on the others, down to the last bit."""

    users: Users
    new: bool
    """Whether only new items are wanted."""
    ratings: RatingScale
    settings: Model
    budget: Budget

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def history(self) -> History:
        return self.users.history.liked(self.settings.liked_from).latest(self.budget.history)

    @cached_property
    def everyone(self) -> sp.csr_array:
        """(users, 1) ones: the query of a table that is the same for all."""
        return from_rows(np.ones(len(self)), np.zeros(len(self)), np.arange(len(self) + 1), 1)

    @cached_property
    def profile(self) -> sp.csr_array:
        """(users, items), in rows that sum to about one, or to less where the ratings are low."""
        return self._weighted(self.history, 1)

    @cached_property
    def recent(self) -> sp.csr_array:
        """Like `profile`, of the last few items, each of which counts for less than the next."""
        history = self.history.latest(RECENT_ITEMS)
        return self._weighted(history, RECENT_DECAY**history.positions_from_end)

    @cached_property
    def friends(self) -> SocialGraph:
        """With only the friends of this block. A user with none scores the same in any block."""
        if self.users.friends is None:
            return SocialGraph(compact(sp.csr_array((len(self), 0))), self.history.take(np.arange(0)))
        friends = self.users.friends.narrowed()
        return SocialGraph(friends.links, friends.history.liked(self.settings.liked_from))

    @cached_property
    def friends_profile(self) -> sp.csr_array:
        """Like `profile`, with a friend's weight growing as the root of their number of items."""
        links, items = self.friends.links, self.friends.items
        weights = with_values(links, np.diff(items.indptr)[links.indices].clip(1) ** -0.5)
        return normalised(compact(weights @ items).sorted_indices())

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over each user's items of a value of the items."""
        history = self.history
        return np.bincount(history.rows, values[history.items], len(self)) / history.lengths.clip(1)

    def _weighted(self, history: History, decay: np.ndarray | float) -> sp.csr_array:
        shares = normalised(history.matrix(strengths(history) * decay))
        return with_values(shares, shares.data * self.ratings.liking(history))


class Source(ABC):
    """A frozen dataclass whose fields are its fitted state: tables about items or groups, never about one user.

    Every table has a bounded number of entries a row, so the same program serves a catalogue of any size.
    """

    LABEL: ClassVar[str]
    """What `explain` calls it."""
    COLD: ClassVar[bool] = False
    """Whether it can score an item that nobody has had. If not, each of its signals is zero for such an item."""

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Self | None:
        """None where the source has nothing to say. The interactions may be empty."""

    @abstractmethod
    def signals(self, queries: Queries) -> dict[str, Signal]:
        """The same names for every block of one value of `queries.new`."""

    def for_items(self, features: Features, content: Content) -> Self:
        """A cold source whose signals take positions among these items, which the catalogue need not have."""
        return self
