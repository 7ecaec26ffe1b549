"""From a block of users to their candidates, each with the values that the ranker reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import blocks, compact, from_rows, padded, positions_in_rows, with_values
from stereostore.config.model import Model
from stereostore.data import Users
from stereostore.kernels import top_k_product
from stereostore.model.budget import Budget
from stereostore.model.sources import Source
from stereostore.model.sources.base import Product, Queries, RatingScale, Signal, Training
from stereostore.model.sources.popularity import decayed_counts
from stereostore.model.sources.ridge import Ridge

VOTES = "blend.votes"
FUSION_OFFSET = 8
"""In reciprocal-rank fusion, an item at rank r from 0 gets one over this plus r."""
BLOCK_ROWS = 2**16
"""The candidates of a block: enough to outweigh Python's calls, and few enough to stay in the cache."""


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray
    """(users, width) positions, the most votes first. Where `valid` is false they are padding."""
    valid: np.ndarray
    votes: np.ndarray
    signals: Mapping[str, Signal]

    def values(self, names: list[str]) -> np.ndarray:
        """float32 (names, users, width). A name that the sources do not give is an error."""
        found = np.empty((len(names), *self.items.shape), np.float32)
        for values, name in zip(found, names, strict=True):
            values[:] = self.votes if name == VOTES else self.signals[name](self.items)
        return found

    @property
    def names(self) -> list[str]:
        return [name for name, signal in self.signals.items() if getattr(signal, "ranks", True)]


@dataclass(frozen=True)
class Pool:
    """The items that a list may hold."""

    member: np.ndarray
    order: np.ndarray
    """The members by popularity, real or predicted, in which order they fill what the sources leave."""

    @classmethod
    def of(cls, member: np.ndarray, prior: np.ndarray) -> Self:
        items = np.flatnonzero(member)
        return cls(member, items[np.argsort(-prior[items], kind="stable")].astype(np.int32))

    def first(self, n: int, allowed: np.ndarray | None) -> np.ndarray:
        """Looks no further into a long order than it must."""
        reach = n
        while len(found := _kept(self.order[:reach], allowed)) < n and reach < len(self.order):
            reach *= 8
        return found[:n]


@dataclass(frozen=True)
class Retriever:
    """The fitted sources."""

    sources: dict[str, Source]
    pools: tuple[Pool, Pool]
    """All the eligible items, and the new ones."""
    ratings: RatingScale
    settings: Model
    budget: Budget

    @classmethod
    def fit(cls, training: Training, kinds: Mapping[str, type[Source]]) -> Self:
        fitted = {
            name: training.once(kind.fit) for name, kind in kinds.items() if name not in training.settings.without
        }
        sources = {name: source for name, source in fitted.items() if source is not None}
        prior = appeal = training.once(decayed_counts).get("medium", training.counts)
        if isinstance(ridge := sources.get("ridge"), Ridge) and "appeal" not in training.settings.without:
            assert ridge.predictions
            appeal = prior + ridge.predictions.appeal[ridge.predictions.rows, ridge.popularity.shape[1] - 1]
        pools = Pool.of(training.eligible, prior), Pool.of(training.new, appeal)
        return cls(sources, pools, RatingScale.of(training.liked), training.settings, training.budget)

    def width(self, new: bool) -> int:
        """The number of candidates on a list's first page. The new items are fewer, and need fewer."""
        return max(self.budget.candidates * (3 if new else 5) // 5, self.settings.list_length * 3 // 2)

    def blocks(self, users: Users, width: int | None = None) -> Iterator[np.ndarray]:
        """Runs of rows whose temporary arrays are of bounded size."""
        costs = (width or self.width(False)) + users.history.lengths // 4
        if users.friends is not None:
            costs = costs + np.diff(users.friends.links.indptr) * 4
        return (np.arange(rows.start, rows.stop) for rows in blocks(costs, BLOCK_ROWS) if rows.stop > rows.start)

    def signals(self, users: Users, new: bool, cold: bool) -> dict[str, Signal]:
        """Named source.signal. With `cold`, only of the sources that need no interaction of the item."""
        queries = Queries(users, new, self.ratings, self.settings, self.budget)
        return {
            f"{name}.{key}": signal
            for name, source in self.sources.items()
            if source.COLD or not cold
            for key, signal in source.signals(queries).items()
        }

    def candidates(
        self,
        signals: Mapping[str, Signal],
        new: bool,
        width: int,
        barred: sp.csr_array,
        allowed: np.ndarray | None = None,
    ) -> Candidates:
        """The `width` items that the sources back most, by reciprocal-rank fusion, and then popular ones."""
        pool, size = self.pools[new], barred.shape[0]
        mask = pool.member if allowed is None else pool.member & allowed
        products = [signal for signal in signals.values() if isinstance(signal, Product) and signal.votes]
        tops = (top_k_product(one.query, one.table, width, barred, mask) for one in products)
        rankings = [_reciprocal_ranks(top, one.votes) for top, one in zip(tops, products, strict=True)]
        votes = _fused(rankings or [compact(sp.csr_array(barred.shape))], width)
        if len(short := np.flatnonzero(np.diff(votes.indptr) < width)) or new:
            rows = np.arange(size) if new else short
            top = pool.first(2 * width + int(np.diff(barred.indptr)[rows].max()), allowed)
            chart = from_rows(1 / (1.0 + np.arange(len(top))), top, np.array([0, len(top)]), len(mask))
            wanted = np.zeros((size, 1), np.float32)
            wanted[rows] = 1
            filler = top_k_product(compact(sp.csr_array(wanted)), chart, width, barred)
            votes = _fused([votes, _reciprocal_ranks(filler, 1 if new else 1e-3)], width)
        items, blend = padded(votes, width)
        return Candidates(items.clip(0), items >= 0, blend, signals)


def _kept(items: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    return items if allowed is None else items[allowed[items]]


def _reciprocal_ranks(top: sp.csr_array, votes: float) -> sp.csr_array:
    return with_values(top, np.float32(votes) / (FUSION_OFFSET + positions_in_rows(np.diff(top.indptr))))


def _fused(rankings: list[sp.csr_array], width: int) -> sp.csr_array:
    """The largest sums of the rankings' votes."""
    size, count = rankings[0].shape[0], len(rankings)
    rows = (np.arange(size)[:, None] + size * np.arange(count)).ravel()
    adder = from_rows(np.ones(len(rows)), rows, np.arange(size + 1) * count, size * count)
    return top_k_product(adder, compact(sp.vstack(rankings, format="csr")), width)
