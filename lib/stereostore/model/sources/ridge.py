"""For new items: ridge regressions from an item's metadata to those who have it, after MARec (arXiv 2404.13298).

A local regression writes each new item as a weighted sum of its nearest old ones, whose users and embeddings it then
inherits. A global one, solved by conjugate gradients, predicts its popularity and its broadest dimensions.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_dense, from_rows, scaled, unit
from stereostore.data import Features
from stereostore.kernels import Quantised, dense_product, top_k, top_k_product
from stereostore.model.algebra import conjugate_gradients
from stereostore.model.content import Content
from stereostore.model.local_ridge import LocalRidge
from stereostore.model.sources import covisits, factors
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training
from stereostore.model.sources.content import POPULARITY_POWER, rare_rows
from stereostore.model.sources.popularity import decayed_counts

PENALTY = 1.5
GRADIENT_STEPS = 12
PRIOR_POPULARITY = 0.3
"""Added to an item's popularity before it is discounted by it, so that one with a single user does not dominate."""


@dataclass(frozen=True)
class Predictions:
    """What the regressions say of some items. Each array ends in a row of zeros, which stands for all the others."""

    rows: np.ndarray
    """The row of each item that may be scored."""
    tables: dict[str, sp.csr_array]
    """(old items, items that may be scored): the local regressions."""
    views: dict[str, Quantised]
    appeal: np.ndarray
    """(rows, figures): estimates of popularity, and how much is known of the item."""


@dataclass(frozen=True)
class Ridge(Source):
    LABEL = "its metadata predicts this user"
    COLD = True

    index: LocalRidge
    coefficients: np.ndarray
    """(columns and dimensions of the content, popularities and then broad dimensions)"""
    centre: np.ndarray
    popularity: np.ndarray
    """(items, kinds of popularity), on the scale of square roots."""
    views: dict[str, Quantised]
    neighbours: sp.csr_array
    launches: bool
    """Whether it also speaks for the main lists, which only forward cuts can teach a ranker to fit new items into."""
    predictions: Predictions | None = None

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        content, counts, embeddings = training.content, training.counts, training.once(factors.embeddings)
        old = (counts > 0) & ~training.new
        if not old.any() or not content.matrix.nnz or not embeddings:
            return None
        preference, size = ((1 + counts) ** (POPULARITY_POWER / 2) * old).astype(np.float32), training.budget.candidates
        postings = training.postings(training.once(rare_rows), preference, 3 * size)
        index = LocalRidge(content, training.rarity, postings, preference, size * 2 // 3)
        recent = [values for name, values in training.once(decayed_counts).items() if name in ("short", "medium")]
        popularity = np.column_stack([np.sqrt(one / max(one[old].mean(), 1e-9)) for one in [counts, *recent]])
        popularity = popularity.astype(np.float32)
        broad = embeddings.views["fine"].take(old).values()[:, : embeddings.exact] * popularity[old, :1]
        coefficients, centre = _regress(content.take(old), np.hstack([popularity[old], broad]))
        neighbours = top_k(training.once(covisits.neighbours), size // 3)
        source = cls(index, coefficients, centre, popularity, embeddings.views, neighbours, bool(training.horizon))
        pool = np.flatnonzero(training.new)
        weights = index.weights(content.take(pool), training.compute)
        return replace(source, predictions=source._predict(content.take(pool), weights, pool, len(content)))

    def for_items(self, features: Features, content: Content) -> Self:
        size = len(content)
        return replace(self, predictions=self._predict(content, self.index.weights(content), np.arange(size), size))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        if not self.predictions or not (queries.new or self.launches):
            return {}
        found, kinds = self.predictions, self.popularity.shape[1]
        profile, votes = queries.profile, 1 if queries.new else 0.3
        # A sum over the user's items estimates a chance, as a mean cannot.
        had = scaled(profile, queries.history.lengths)
        rare = from_rows(had.data / (PRIOR_POPULARITY + self.popularity[had.indices, 0]), *_cells(had))
        related = top_k_product(profile, self.neighbours, queries.budget.candidates // 2)

        def fit(view: str, own: Quantised) -> Signal:
            return lambda items: factors.taste(profile, own).dots(found.views[view], found.rows[items])

        def figure(column: int) -> Signal:
            return lambda items: found.appeal[found.rows[items], column]

        broad = self.views["fine"]
        signals: dict[str, Signal] = {
            "rare": Product(rare, found.tables["all"], 0),
            "recent": Product(queries.recent, found.tables["all"], 0),
            "related": Product(related, found.tables["all"], votes),
            "global": lambda items: Quantised.of(unit(broad.combine(profile))[:, : len(self.centre) - kinds]).dots(
                found.views["global"], found.rows[items]
            ),
        }
        signals |= {name: Product(had, table, votes) for name, table in found.tables.items()}
        signals |= {view: fit(view, own) for view, own in self.views.items()}
        return signals | {f"appeal_{column}": figure(column) for column in range(found.appeal.shape[1])}

    def embeddings(self, weights: sp.csr_array, view: str) -> np.ndarray:
        """Unit vectors for the items whose local regressions have these weights."""
        return unit(self.views[view].combine(scaled(weights, columns=self.popularity[:, 0])))

    def _predict(
        self, content: Content, local_weights: dict[str, sp.csr_array], positions: np.ndarray, size: int
    ) -> Predictions:
        weights, tables = local_weights["all"], {name: compact(one.T) for name, one in local_weights.items()}
        kinds, columns = self.popularity.shape[1], content.matrix.shape[1]
        estimates = dense_product(content.matrix, self.coefficients[:columns]) + self.centre
        if content.has_vectors:
            estimates += dense_product(from_dense(content.vectors.values()), self.coefficients[columns:])
        local = dense_product(weights, self.popularity) - weights.sum(axis=1)[:, None] * self.centre[:kinds]
        flags = from_rows(np.ones(content.matrix.nnz), *_cells(content.matrix))
        richness = np.diff(flags.indptr), scaled(flags, columns=self.index.rarity**2).sum(axis=1)
        views = {name: self.embeddings(weights, name) for name in self.views}
        views["global"] = estimates[:, kinds:]
        rows = np.full(size, len(positions), np.int32)
        rows[positions] = np.arange(len(positions))
        return Predictions(
            rows,
            {name: from_rows(one.data, positions[one.indices], one.indptr, size) for name, one in tables.items()},
            {name: Quantised.of(_with_zeros(values)) for name, values in views.items()},
            _with_zeros(np.column_stack([estimates[:, :kinds], local, *richness])),
        )


def _regress(content: Content, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and the intercepts."""
    matrix, back, vectors = content.matrix, compact(content.matrix.T), content.vectors.values()
    columns, centre = matrix.shape[1], targets.mean(axis=0)

    def transposed(values: np.ndarray) -> np.ndarray:
        return np.vstack([dense_product(back, values), vectors.T @ values])

    def normal(weights: np.ndarray) -> np.ndarray:
        fitted = dense_product(matrix, weights[:columns]) + vectors @ weights[columns:]
        return transposed(fitted) + np.float32(PENALTY) * weights

    diagonal = np.append(back.power(2).sum(axis=1), np.square(vectors).sum(axis=0)) + PENALTY
    return conjugate_gradients(normal, transposed(targets - centre), diagonal, GRADIENT_STEPS), centre


def _cells(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, int]:
    return matrix.indices, matrix.indptr, matrix.shape[1]


def _with_zeros(values: np.ndarray) -> np.ndarray:
    return np.pad(values.astype(np.float32), [(0, 1), (0, 0)])
