"""What users took soon after, and soon before, the user's latest items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, scaled
from stereostore.data import History
from stereostore.kernels import top_k, top_k_product
from stereostore.model.sources import covisits
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training
from stereostore.model.sources.covisits import FROM_ITEM, PRIOR_COUNT

WINDOW = 5
ERA_STEPS = 10
GAP_DECAY = 0.7
"""A pair of items counts as one over this power of the number of steps between them."""


@dataclass(frozen=True)
class Sequence(Source):
    LABEL = "often follows the user's latest items"

    after: sp.csr_array
    before: sp.csr_array
    neighbours: sp.csr_array
    """The co-visits, through which an item that has seldom been followed borrows from those like it."""
    eras: np.ndarray
    """When each item is had, on a scale on which a user's history spans 1."""

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        history = training.history
        positions = history.positions * np.isfinite(history.times)
        if not positions.any():
            return None
        later = [np.flatnonzero(positions >= gap) for gap in range(1, WINDOW + 1)]
        gaps = np.repeat(np.arange(1, WINDOW + 1, dtype=np.int8), [len(part) for part in later])
        ends = np.concatenate(later)
        cells = history.items[ends - gaps], history.items[ends]
        follows = sp.coo_array((gaps.astype(np.float32) ** -GAP_DECAY, cells), shape=(history.n_items,) * 2).tocsr()
        discount = (training.counts + PRIOR_COUNT) ** -FROM_ITEM
        after, before = (
            top_k(scaled(compact(way), discount), training.budget.neighbours) for way in (follows, follows.T)
        )
        return cls(after, before, training.once(covisits.neighbours), _eras(history))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        last = queries.history.latest(1)
        near = top_k_product(queries.recent, self.neighbours, queries.budget.candidates // 5)
        era = (queries.recent @ self.eras)[:, None]
        return {
            "after": Product(queries.recent, self.after),
            "before": Product(queries.recent, self.before, 0.5),
            "after_last": Product(last.matrix(queries.ratings.liking(last)), self.after, 0),
            "after_neighbours": Product(near, self.after),
            "era": self.eras.take,
            "era_gap": lambda items: (self.eras[items] - era) * (self.eras[items] != 0),
        }


def _eras(history: History) -> np.ndarray:
    """Alternating least squares for: an item's era is its user's era plus its place in that user's history."""
    rows, lengths, counts = history.rows, history.lengths, np.bincount(history.items, minlength=history.n_items)
    places, eras = (history.positions + 0.5) / lengths[rows] - 0.5, np.zeros(history.n_items)
    for _ in range(ERA_STEPS):
        users = np.bincount(rows, eras[history.items] - places, len(lengths)) / lengths.clip(1)
        eras = np.bincount(history.items, users[rows] + places, history.n_items) / (counts + 1)
    return eras.astype(np.float32)
