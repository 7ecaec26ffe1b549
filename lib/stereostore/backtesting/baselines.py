"""The simple recommenders that a model must beat. Each tunes itself on the last period of the data that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_rows, padded, row_numbers, scaled, where
from stereostore.config.model import Model
from stereostore.data import Dataset, History, Users
from stereostore.data.metrics import CUTOFF, ndcg
from stereostore.data.splits import forward, period_of
from stereostore.kernels import top_k, top_k_product
from stereostore.model import Lists
from stereostore.model.compute import Compute
from stereostore.model.rules import hidden

TUNING_USERS = 5000
"""Each variant makes lists for this many users, which bounds the cost of a grid."""
HALF_LIVES = (np.inf, 16, 8, 4, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64)
"""In horizons. Like each grid here, it starts with the value for a log that cannot be cut."""
NEIGHBOUR_HALF_LIVES = (np.inf, 2, 1 / 4)
FROM_POWERS, TO_POWERS = (0.5, 1.0), (0.35, 0.0, 0.1, 0.2, 0.5)
"""How much a pair of items is discounted for the popularity of the user's item, and for that of the candidate."""
NEIGHBOURS, LATEST_ITEMS = 200, 300
"""The neighbours that an item keeps, and the items of a user that count."""
MOST_HALVINGS = 60
"""An old event's weight stops falling here, well within the range of float32."""
TIE_BREAK = 0.01
"""The share of its score that the least popular item loses, among those that a user had on the same occasions."""


@dataclass(frozen=True)
class Baseline(ABC):
    """A `Recommender` that proposes what it can, and fills the rest of a list with popular items."""

    settings: Model
    popular: np.ndarray
    """Every item, the most popular first."""

    @classmethod
    @abstractmethod
    def variants(cls, data: Dataset, settings: Model, horizon: float | None) -> Iterator[Self]:
        """The model under each setting of its grid."""

    @abstractmethod
    def proposed(self, history: History, n: int, barred: sp.csr_array, allowed: np.ndarray | None) -> sp.csr_array:
        """(users, items): up to n scores a row, best first."""

    @classmethod
    def fit(cls, data: Dataset, settings: Model) -> Self:
        """The variant that best foretold the last horizon of the data, fitted on all of it."""
        best, horizon = 0, period_of(data, settings)
        if horizon and data.now is not None:
            fold = forward(data, data.now - horizon, np.inf, settings)
            asked = fold.questions.sample(TUNING_USERS)
            tried = (one.recommend(asked.users, CUTOFF).items for one in cls.variants(fold.past, settings, horizon))
            best = int(np.argmax([ndcg(lists, asked.truth).sum() for lists in tried]))
        return next(islice(cls.variants(data, settings, horizon), best, None))

    def recommend(self, users: Users, n: int, allowed: np.ndarray | None = None) -> Lists:
        """The best n items of each user, among a mask of items if one is given. A filler has the score zero."""
        barred = hidden(users.history, self.settings)
        own = self.proposed(users.history.liked(self.settings.liked_from), n, barred, allowed)
        order = self.popular if allowed is None else self.popular[allowed[self.popular]]
        top = order[: 2 * n + np.diff(barred.indptr).max(initial=0)]
        chart = from_rows(len(top) - np.arange(len(top)), top, np.array([0, len(top)]), len(self.popular))
        everyone, lists = compact(sp.csr_array(np.ones((len(users), 1)))), Lists(*padded(own, n))
        fillers, _ = padded(top_k_product(everyone, chart, n, compact(barred + own)), n)
        return lists.followed_by(Lists(fillers, np.zeros_like(lists.scores))).first(n)


@dataclass(frozen=True)
class RecentPopularity(Baseline):
    """One list for all: the items with the most users, each of whom counts for less as time passes."""

    @classmethod
    def variants(cls, data: Dataset, settings: Model, horizon: float | None) -> Iterator[Self]:
        liked = data.users.history.liked(settings.liked_from)
        for half_life in _seconds(HALF_LIVES, horizon):
            counts = np.bincount(liked.items, _decay(liked.times, data.now, half_life), liked.n_items)
            yield cls(settings, np.argsort(-counts, kind="stable"))

    def proposed(self, history: History, n: int, barred: sp.csr_array, allowed: np.ndarray | None) -> sp.csr_array:
        return compact(sp.csr_array(barred.shape))


@dataclass(frozen=True)
class ItemNeighbours(Baseline):
    """The items that share the most users with the user's own. A user of many items counts for less."""

    shared: sp.csr_array
    """(items, items)"""
    counts: np.ndarray
    from_power: float
    to_power: float

    @classmethod
    def variants(cls, data: Dataset, settings: Model, horizon: float | None) -> Iterator[Self]:
        history, counts = data.users.history.liked(settings.liked_from).latest(LATEST_ITEMS), data.counts.clip(1)
        visitors = compact(scaled(history.matrix(), history.lengths.clip(1) ** -0.5).T)
        popular = RecentPopularity.fit(data, settings).popular
        for half_life in _seconds(NEIGHBOUR_HALF_LIVES, horizon):
            visits = history.matrix(_decay(history.times, data.now, half_life))
            shared = Compute().top_k_product("item neighbours", visitors, visits, NEIGHBOURS + 1)
            shared = where(shared, shared.indices != row_numbers(shared))
            for powers in product(FROM_POWERS, TO_POWERS):
                yield cls(settings, popular, shared, counts, *powers)

    def proposed(self, history: History, n: int, barred: sp.csr_array, allowed: np.ndarray | None) -> sp.csr_array:
        table = scaled(self.shared, self.counts**-self.from_power, self.counts**-self.to_power)
        return top_k_product(history.latest(LATEST_ITEMS).matrix(), table, n, barred, allowed)


@dataclass(frozen=True)
class BuyAgain(Baseline):
    """The user's own items, by how often and how lately they had each."""

    now: float | None
    half_life: float

    @classmethod
    def variants(cls, data: Dataset, settings: Model, horizon: float | None) -> Iterator[Self]:
        popular = RecentPopularity.fit(data, settings).popular
        return (cls(settings, popular, data.now, half_life) for half_life in _seconds(HALF_LIVES, horizon))

    def proposed(self, history: History, n: int, barred: sp.csr_array, allowed: np.ndarray | None) -> sp.csr_array:
        # A history keeps an item's first and last time, so the occasions between are dated halfway.
        first, last = history.first_times, history.times
        ends = sum(_decay(times, self.now, self.half_life) for times in (first, last)) * history.counts.clip(max=2) / 2
        between = _decay((first + last) / 2, self.now, self.half_life) * (history.counts - 2).clip(0)
        by_popularity = 1 - TIE_BREAK * np.argsort(self.popular)[history.items] / len(self.popular)
        return top_k(history.matrix((ends + between) * by_popularity), n, barred, allowed)


def _seconds(half_lives: tuple[float, ...], horizon: float | None) -> list[float]:
    return [horizon * half_life for half_life in half_lives] if horizon else [np.inf]


def _decay(times: np.ndarray, now: float | None, half_life: float) -> np.ndarray:
    """An event with no time is long past. No weight reaches zero, so old events still break ties."""
    if now is None or half_life == np.inf:
        return np.ones(len(times))
    return np.exp2(-np.nan_to_num((now - times) / half_life, nan=MOST_HALVINGS).clip(0, MOST_HALVINGS))
