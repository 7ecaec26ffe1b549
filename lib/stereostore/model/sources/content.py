"""Similarity in metadata to the user's items, and which metadata goes with which in users' histories."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, normalised, scaled
from stereostore.data import Features
from stereostore.kernels import Quantised, pair_dots, top_k, top_k_product
from stereostore.model.content import Content
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training
from stereostore.model.sources.factors import taste

POPULARITY_POWER = 0.25
"""Of the items that share a label, the posting list prefers the popular by this power of their count."""
AFFINITY_COLUMNS = 8
"""How many of an item's rarest labels and words are paired with those of the next item."""
AFFINITY_PRIOR, FROM_COLUMN, TO_COLUMN = 20, 0.8, 0.6
"""Added to a column's number of interactions, and the powers of those sizes that divide a pair's count."""


@dataclass(frozen=True)
class Similarity(Source):
    LABEL = "resembles the user's items"
    COLD = True

    catalogue: sp.csr_array
    """(items, columns), in unit rows in which a rare column counts for more."""
    vectors: Quantised
    rarity: np.ndarray
    postings: sp.csr_array
    """(columns, items)"""
    new_postings: sp.csr_array
    targets: sp.csr_array
    """Like `catalogue`, for the items that are scored."""
    target_vectors: Quantised

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        content, length = training.content, training.budget.candidates
        if content.is_empty:
            return None
        rows, weights = training.once(rare_rows), (1 + training.counts) ** POPULARITY_POWER
        every, new = (training.postings(rows, weights * pool, length) for pool in (training.eligible, training.new))
        return cls(rows, content.vectors, training.rarity, every, new, rows, content.vectors)

    def for_items(self, features: Features, content: Content) -> Self:
        return replace(self, targets=content.by_rarity(self.rarity), target_vectors=content.vectors)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        width = queries.budget.candidates
        liked = top_k_product(queries.profile, self.catalogue, 3 * width)
        recent = top_k_product(queries.recent, self.catalogue, width)
        rare = scaled(liked, columns=self.rarity**2)
        postings = self.new_postings if queries.new else self.postings
        found: dict[str, Signal] = {
            "chart": Product(top_k(scaled(liked, columns=self.rarity), width // 6), postings, ranks=False),
            "all": lambda items: pair_dots(liked, self.targets, items),
            "recent": lambda items: pair_dots(recent, self.targets, items),
            "rare": lambda items: pair_dots(normalised(rare, 2), self.targets, items),
        }
        if self.vectors.codes.shape[1]:
            found["meaning"] = lambda items: taste(queries.profile, self.vectors).dots(self.target_vectors, items)
            found["recent_meaning"] = lambda items: taste(queries.recent, self.vectors).dots(self.target_vectors, items)
        return found


def rare_rows(training: Training) -> sp.csr_array:
    return training.content.by_rarity(training.rarity)


@dataclass(frozen=True)
class Affinity(Source):
    """A tent's labels go with those of a sleeping bag."""

    LABEL = "its metadata goes with that of the user's items"
    COLD = True

    catalogue: sp.csr_array
    """(items, columns): each item's rarest columns."""
    pairs: sp.csr_array
    """(columns, columns)"""
    targets: sp.csr_array

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        history, size = training.history, training.history.n_items
        later = np.flatnonzero(history.positions > 0)
        if not len(later) or not training.content.matrix.nnz:
            return None
        rows = top_k(training.once(rare_rows), AFFINITY_COLUMNS)
        cells = history.items[later - 1], history.items[later]
        follows = compact(sp.coo_array((np.ones(len(later), np.float32), cells), shape=(size, size)))
        sizes = rows.T @ training.counts + AFFINITY_PRIOR
        length, multiply = training.budget.candidates // 2, training.compute.top_k_product
        onward = multiply("affinities", compact(follows + follows.T), scaled(rows, columns=sizes**-TO_COLUMN), length)
        pairs = multiply("affinities", scaled(compact(rows.T), sizes**-FROM_COLUMN), onward, length)
        return cls(rows, pairs, training.content.matrix)

    def for_items(self, features: Features, content: Content) -> Self:
        return replace(self, targets=content.matrix)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        def affinity(items: np.ndarray) -> np.ndarray:
            width = queries.budget.candidates
            # The order of a sum's entries depends on the whole block, unless they are sorted.
            both = compact(queries.profile + queries.recent).sorted_indices()
            liked = top_k_product(both, self.catalogue, width // 3)
            return pair_dots(top_k_product(liked, self.pairs, 2 * width), self.targets, items)

        return {"all": affinity}
