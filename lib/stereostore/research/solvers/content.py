"""Solvers that score an item by its likeness to a user's own items. The users come from `svd.with_ids`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from stereostore.arrays import normalised, scaled
from stereostore.research.solvers.base import Pairs

MAX_SIDE = 8000
"""Past this many items and columns, the ridge learns from the items with the most users."""


class _FromHistory:
    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        raise NotImplementedError

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        return self.scores(users, items)[pairs.users, pairs.items]


@dataclass
class ContentNeighbours(_FromHistory):
    """The sum of the cosines between an item and each of the user's items."""

    rarity: float = 1.0
    """The power of the inverse document frequency that weighs the columns."""

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        sizes = (items != 0).sum(axis=0)
        self._weights = np.log((2 + items.shape[0]) / (1 + sizes)) ** self.rarity
        self._tastes = _histories(users, items, pairs) @ self._scaled(items)
        return self

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        return (self._scaled(items) @ (users @ self._tastes).T.toarray()).T

    def _scaled(self, items: sp.csr_array) -> sp.csr_array:
        return normalised(scaled(items, columns=self._weights), 2)


@dataclass
class ContentRidge(_FromHistory):
    """A ridge regression for each user, from an item's features to whether the user has it."""

    penalty: float = 4.0
    """In units of an item's mean squared length, so that it means the same for wide and narrow features."""

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        histories = _histories(users, items, pairs)
        if min(items.shape) > MAX_SIDE:
            kept = np.argsort(-np.bincount(pairs.items, minlength=items.shape[0]), kind="stable")[:MAX_SIDE]
            histories, items = histories[:, kept], items[kept]
        dual = items.shape[0] < items.shape[1]
        gram = (items @ items.T if dual else items.T @ items).toarray()
        gram[np.diag_indices_from(gram)] += self.penalty * (gram.trace() / max(items.shape[0], 1) or 1)
        self._inverse = np.ascontiguousarray(scipy.linalg.inv(gram, overwrite_a=True)) if gram.size else gram
        self._left = histories if dual else histories @ items
        self._right: sp.csr_array | None = items if dual else None
        return self

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        tastes = ((users @ self._left) @ self._inverse).T
        return (items @ (tastes if self._right is None else self._right.T @ tastes)).T


def _histories(users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> sp.csr_array:
    """(user columns, items)."""
    values = np.ones(len(pairs.users)) if pairs.targets is None else np.nan_to_num(pairs.targets)
    values = values.astype(np.float32)
    return sp.csr_array(users.T @ sp.csr_array((values, (pairs.users, pairs.items)), (users.shape[0], items.shape[0])))
