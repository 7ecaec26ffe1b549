"""The paper's naive solver (section 6.1.2): the item's mean rating, or else the user's, or else everyone's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.research.solvers.base import Pairs


@dataclass
class Naive:
    """Averages the targets in each column. With `svd.with_ids` alone, a column is one user or one item.

    Without targets, an item scores the number of its users, which is popularity.
    """

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        def totals(features: sp.csr_array, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
            return abs(features).T @ np.bincount(rows, values, features.shape[0])

        if pairs.targets is None:
            self._mean, self._users = 0.0, np.zeros((users.shape[1], 2))
            self._items = np.column_stack(
                [totals(items, pairs.items, np.ones(len(pairs.items))), abs(items).sum(axis=0)]
            )
            return self
        amounts = np.nan_to_num(pairs.targets), ~np.isnan(pairs.targets)
        self._mean = amounts[0].sum() / (amounts[1].sum() or 1)
        self._users = np.column_stack([totals(users, pairs.users, values) for values in amounts])
        self._items = np.column_stack([totals(items, pairs.items, values) for values in amounts])
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        return self._choose(_means(users, self._users)[pairs.users], _means(items, self._items)[pairs.items])

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        return self._choose(_means(users, self._users)[:, None], _means(items, self._items))

    def _choose(self, by_user: np.ndarray, by_item: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(by_item), np.nan_to_num(by_user, nan=self._mean), by_item)


def _means(features: sp.csr_array, totals: np.ndarray) -> np.ndarray:
    sums, counts = (abs(features) @ totals).T
    return sums / np.where(counts > 0, counts, np.nan)
