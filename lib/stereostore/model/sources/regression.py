"""EASE (Steck 2019) over the most popular items, which is a small dense model beside the local ones.

It is fitted with dropout: it regresses each user's other items on a random few of theirs, as a short history needs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_rows, normalised, scaled, where
from stereostore.kernels import dense_product, top_k
from stereostore.model.algebra import gram, inverse
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

HEAD = 1500
MIN_SHARE = 0.5
"""Where the head has less than this share of the interactions, it says too little to be worth its time."""
SHOTS = 8
"""The number of a user's items that dropout leaves."""
PENALTY = 0.5


@dataclass(frozen=True)
class Ease(Source):
    LABEL = "predicted from the user's items"

    head: np.ndarray
    slots: np.ndarray
    """Each item's place in the head; for the other items, the place after the last."""
    weights: np.ndarray
    """(head, head + 1), with a last column of zeros."""

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        counts = training.counts
        head = np.sort(np.argsort(-counts, kind="stable")[: min(HEAD, np.count_nonzero(counts))])
        if counts[head].sum() <= MIN_SHARE * counts.sum():
            return None
        slots = np.full(len(counts), len(head), np.int32)
        slots[head] = np.arange(len(head))
        visits, profiles = (_in_head(one, slots, len(head)) for one in (training.matrix, normalised(training.matrix)))
        shown = np.minimum(SHOTS / training.history.lengths.clip(1), 0.5)
        noise = scaled(profiles.power(2), (1 - shown) / shown).sum(axis=0)
        solver = inverse(gram(profiles, profiles), noise + PENALTY)
        target = gram(profiles, visits)
        np.fill_diagonal(target, 0)
        weights = solver @ target
        # An item is never scored for a user who has it, so its own input must not stand in for the others.
        weights -= solver * (weights.diagonal() / solver.diagonal())
        return cls(head, slots, np.pad(weights, [(0, 0), (0, 1)]))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        scores = dense_product(_in_head(queries.profile, self.slots, len(self.head)), self.weights)
        size = len(self.head)
        items = from_rows(np.ones(size), self.head, np.arange(size + 1), len(self.slots))
        return {
            "all": lambda candidates: np.take_along_axis(scores, self.slots[candidates], axis=1),
            "chart": Product(top_k(scores[:, :-1], 2 * queries.budget.candidates), items, ranks=False),
        }


def _in_head(matrix: sp.csr_array, slots: np.ndarray, size: int) -> sp.csr_array:
    kept = where(matrix, slots[matrix.indices] < size)
    return compact(from_rows(kept.data, slots[kept.indices], kept.indptr, size))
