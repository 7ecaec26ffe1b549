"""Item embeddings whose dot products are those of long walks over the interactions and the metadata.

The strongest directions of the graph are kept exactly, as in a truncated SVD, and all the others are sketched by a
random projection, as in FastRP (Chen et al. 2019). A truncated SVD alone would have no room left for a small department
of a large shop, whereas the sketch's error does not grow with the shop.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import blocks, column_counts, compact, from_padded, normalised, padded, scaled, stacked, unit
from stereostore.kernels import Quantised, dense_product, top_k, top_k_product
from stereostore.model.algebra import orthonormal
from stereostore.model.sources import covisits
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

STEPS = {"fine": 1, "broad": 3}
"""The round trips from item to item behind each view. A longer walk suits a shorter history."""
EXACT_SHARE = 0.35
SUBSPACE_STEPS = 3
GROUP = 16
"""The dimensions that one task works on."""
LABEL_WEIGHT = 0.5
"""What an item's labels count for in the graph, beside its users."""
SHARPNESS, POPULARITY = 6, 0.6
"""A neighbour's weight is e to the first times its cosine, times its count to the power of the second."""
NEAREST_BLOCK = 30_000
PRIOR_SIZE, PRIOR_COUNT, ITEM_POWER = 5.0, 10.0, 0.4
"""Added to the size of a user or label, and to an item's count, which then discounts the item by this power."""


@dataclass(frozen=True)
class Embeddings:
    views: dict[str, Quantised]
    """Unit vectors; zero for an item that nobody has had."""
    exact: int
    """How many of the first dimensions are singular vectors."""
    spectral: Quantised
    """Those dimensions alone, at their own lengths, as in PureSVD (Cremonesi et al. 2010)."""


def embeddings(training: Training) -> Embeddings | None:
    counts, content = training.counts, training.content.matrix
    if not training.matrix.nnz:
        return None
    # Each label counts as a user. The added counts keep small islands of the graph from taking a dimension each.
    label_weights = (column_counts(content) + PRIOR_SIZE) ** -0.5
    labels = scaled(content, LABEL_WEIGHT * np.sqrt(counts + 1) * (counts > 0), label_weights)
    users = scaled(training.matrix, (training.history.lengths + PRIOR_SIZE) ** -0.5)
    graph = scaled(stacked([users, compact(labels.T)]), columns=(counts + PRIOR_COUNT) ** -ITEM_POWER)
    graph = graph[np.diff(graph.indptr) > 1]
    shared = graph, compact(graph.T)

    def walk(vectors: np.ndarray, steps: int) -> np.ndarray:
        parts = [slice(start, start + GROUP) for start in range(0, vectors.shape[1], GROUP)]
        return np.hstack(training.compute.map("embeddings", _walk, (*shared, vectors, steps), parts))

    size = training.budget.dimensions
    exact, random = int(size * EXACT_SHARE) // GROUP * GROUP or GROUP, np.random.default_rng(0)
    basis = random.standard_normal((len(counts), exact), np.float32)
    for _ in range(SUBSPACE_STEPS):
        basis = orthonormal(walk(basis, 1))
    sketch = random.standard_normal((len(counts), size - exact), np.float32) / np.float32(np.sqrt(size - exact))
    vectors, views, done = np.hstack([basis, sketch - basis @ (basis.T @ sketch)]), {}, 0
    for name, steps in STEPS.items():
        vectors, done = walk(vectors, steps - done), steps
        # In a dense log the first direction is mere popularity, and would leave all the cosines close to one.
        lengths = np.linalg.norm(vectors[:, :2], axis=0)
        vectors[:, 0] *= min(lengths[1] / max(lengths[0], 1e-30), 1)
        views[name] = Quantised.of(unit(vectors))
        if name == "fine":  # times the root of the size, so that its scale is much the same in a fold
            spectral = Quantised.of(vectors[:, :exact] * np.float32(np.sqrt(len(counts))))
    return Embeddings(views, exact, spectral)


def _walk(shared: tuple[sp.csr_array, sp.csr_array, np.ndarray, int], columns: slice) -> np.ndarray:
    graph, back, vectors, steps = shared
    vectors = vectors[:, columns]
    for _ in range(steps):
        vectors = dense_product(back, dense_product(graph, vectors))
    return vectors


def taste(profile: sp.csr_array, vectors: Quantised) -> Quantised:
    return Quantised.of(unit(vectors.combine(profile)))


@dataclass(frozen=True)
class Factors(Source):
    LABEL = "fits the user's taste"

    views: dict[str, Quantised]
    spectral: Quantised
    lengths: np.ndarray
    nearest: sp.csr_array
    """(items, items): popular items with embeddings close to each one's, found within two co-visits of it."""
    social: bool

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if not (found := training.once(embeddings)):
            return None
        size, walks = training.budget.candidates, training.once(covisits.neighbours)
        shared = top_k(walks, size // 6), top_k(walks, size // 2), found.views["broad"], training.counts, size
        parts = list(blocks(np.diff(shared[0].indptr) + 1, NEAREST_BLOCK))
        nearest = stacked(training.compute.map("nearest embeddings", _nearest, shared, parts))
        lengths = np.linalg.norm(found.spectral.values(), axis=1)
        return cls(found.views, found.spectral, lengths, nearest, training.data.users.friends is not None)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        def cosines(profile: str, vectors: Quantised) -> Signal:
            return lambda items: taste(getattr(queries, profile), vectors).dots(vectors, items)

        profiles = ["profile", "recent", "friends_profile"] if self.social else ["profile", "recent"]
        found = {f"{name}_{one}": cosines(one, vectors) for name, vectors in self.views.items() for one in profiles}
        found["length"] = self.lengths.take
        for one in profiles[::2]:
            found[f"spectral_{one}"] = dots = cosines(one, self.spectral)
            found[f"spectral_cosine_{one}"] = partial(self._without_length, dots)
        found["nearest"] = Product(queries.profile, self.nearest)
        if self.social:
            found["friends_nearest"] = Product(top_k(queries.friends_profile, queries.budget.candidates), self.nearest)
        return found

    def _without_length(self, dots: Signal, items: np.ndarray) -> np.ndarray:
        return dots(items) / self.lengths[items].clip(1e-9)


def _nearest(shared: tuple[sp.csr_array, sp.csr_array, Quantised, np.ndarray, int], rows: slice) -> sp.csr_array:
    first_step, second_step, vectors, counts, size = shared
    reached = padded(top_k_product(first_step[rows], second_step, 2 * size), 2 * size)[0]
    merit = np.exp(SHARPNESS * vectors.take(rows).dots(vectors, reached.clip(0))) * (counts[reached] + 1) ** POPULARITY
    return normalised(top_k(from_padded(merit, reached, len(counts)), size // 2))
