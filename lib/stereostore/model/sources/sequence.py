"""What users took soon after, and soon before, the user's latest items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, scaled
from stereostore.kernels import top_k
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training
from stereostore.model.sources.covisits import FROM_ITEM, PRIOR_COUNT

WINDOW = 5
GAP_DECAY = 0.7
"""A pair of items counts as one over this power of the number of steps between them."""


@dataclass(frozen=True)
class Sequence(Source):
    LABEL = "often follows the user's latest items"

    after: sp.csr_array
    before: sp.csr_array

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
        return cls(*(top_k(scaled(compact(way), discount), training.budget.neighbours) for way in (follows, follows.T)))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        last = queries.history.latest(1)
        return {
            "after": Product(queries.recent, self.after),
            "before": Product(queries.recent, self.before, 0.5),
            "after_last": Product(last.matrix(queries.ratings.liking(last)), self.after, 0),
        }
