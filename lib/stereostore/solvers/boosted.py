"""XGBoost on a user's and an item's features side by side. The trees find the crosses."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from stereostore.solvers.base import Pairs
from stereostore.solvers.cells import collapse, distinct

BLOCK = 2**17
"""The most joined rows that are scored at once."""


@dataclass
class Boosted:
    trees: int = 100
    depth: int = 6
    rate: float = 0.15
    max_cells: int = 2_000_000
    """Past this, training takes a sample of the cells."""
    seed: int = 0
    booster: Any = field(init=False, repr=False)

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        import xgboost

        random = np.random.default_rng(self.seed)
        if pairs.targets is None:  # tell each pair from one of the same user with a random item
            others = random.integers(items.shape[0], size=len(pairs.items))
            weights = None if pairs.weights is None else np.tile(pairs.weights, 2)
            targets = np.repeat([1.0, 0.0], len(others))
            pairs = Pairs(np.tile(pairs.users, 2), np.concatenate([pairs.items, others]), targets, weights)
        cells = collapse(users, items, pairs)
        kept = np.sort(random.permutation(len(cells.rows))[: self.max_cells])
        joined = _joined(cells.users, cells.items, cells.rows[kept], cells.columns[kept])
        # An absent entry is missing to XGBoost and a stored zero is not, unless zero is declared missing.
        matrix = xgboost.QuantileDMatrix(joined, cells.targets[kept], weight=cells.weights[kept], missing=0, max_bin=32)
        settings = {"max_depth": self.depth, "eta": self.rate, "max_bin": 32, "min_child_weight": 5, "seed": self.seed}
        self.booster = xgboost.train(settings, matrix, self.trees)
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        (users, user_cell), (items, item_cell) = distinct(users), distinct(items)
        keys, cell = np.unique(user_cell[pairs.users] * items.shape[0] + item_cell[pairs.items], return_inverse=True)
        return self._score(users, items, keys)[cell]

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        (users, user_cell), (items, item_cell) = distinct(users), distinct(items)
        shape = users.shape[0], items.shape[0]
        return self._score(users, items, np.arange(shape[0] * shape[1])).reshape(shape)[np.ix_(user_cell, item_cell)]

    def _score(self, users: sp.csr_array, items: sp.csr_array, keys: np.ndarray) -> np.ndarray:
        scores = np.empty(len(keys), np.float32)
        for start in range(0, len(keys), BLOCK):
            joined = _joined(users, items, *np.divmod(keys[start : start + BLOCK], items.shape[0]))
            scores[start : start + BLOCK] = self.booster.inplace_predict(joined, missing=0)
        return scores


def _joined(users: sp.csr_array, items: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> sp.csr_matrix:
    blank = sp.csr_array((len(rows), 1))  # XGBoost refuses a matrix with no column
    return sp.csr_matrix(sp.hstack([users[rows], items[columns], blank], format="csr", dtype=np.float32))
