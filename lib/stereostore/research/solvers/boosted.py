"""XGBoost on a user's and an item's features side by side. The trees find the crosses."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stereostore.research.solvers.base import Pairs
from stereostore.research.solvers.cells import collapse, distinct, examples, side_by_side

TREES = {"max_bin": 32, "min_child_weight": 5}
"""Nearly all the columns are flags, which need few bins."""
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
        cells = collapse(users, items, Pairs(*examples(pairs, items.shape[0], random)))
        kept = np.sort(random.permutation(len(cells.rows))[: self.max_cells])
        joined = side_by_side(cells.users, cells.items, cells.rows[kept], cells.columns[kept])
        # An absent entry is missing to XGBoost and a stored zero is not, unless zero is declared missing.
        targets, weights = cells.targets[kept], cells.weights[kept]
        matrix = xgboost.QuantileDMatrix(joined, targets, weight=weights, missing=0, max_bin=TREES["max_bin"])
        settings = TREES | {"max_depth": self.depth, "eta": self.rate, "seed": self.seed}
        self.booster = xgboost.train(settings, matrix, self.trees)
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        (first_users, user_cell), (first_items, item_cell) = distinct(users), distinct(items)
        cell, keys = pd.factorize(user_cell[pairs.users] * len(first_items) + item_cell[pairs.items])
        scores = np.empty(len(keys), np.float32)
        for start in range(0, len(keys), BLOCK):
            rows, columns = np.divmod(keys[start : start + BLOCK], len(first_items))
            joined = side_by_side(users, items, first_users[rows], first_items[columns])
            scores[start : start + BLOCK] = self.booster.inplace_predict(joined, missing=0)
        return scores[cell]

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        shape = users.shape[0], items.shape[0]
        return self.predict(users, items, Pairs(*np.indices(shape).reshape(2, -1))).reshape(shape)
