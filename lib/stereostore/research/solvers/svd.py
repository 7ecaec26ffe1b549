"""Matrix factorisation by stochastic gradient descent: SVD, SVD with metadata (equation 3), and SVD++.

A user's or item's vector is the sum of one vector for each of its columns. So the columns choose the model:
`with_ids(no columns)` is plain SVD, and `with_ids(metadata)` is SVD with metadata.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import normalised
from stereostore.research.solvers.base import Pairs
from stereostore.research.solvers.cells import examples

START_SPREAD = 0.1
"""The standard deviation of the first factors, as in Surprise."""


def with_ids(features: sp.csr_array) -> sp.csr_array:
    """A column for each row, then the features at unit length. Call it once, on every row that will be scored."""
    return sp.hstack([sp.eye_array(features.shape[0]), normalised(features, 2)], format="csr", dtype=np.float32)


@dataclass
class SVD:
    """The defaults are those of Surprise. A column that no pair used adds nothing to a score."""

    factors: int = 100
    epochs: int = 20
    rate: float = 0.005
    penalty: float = 0.02
    batches: int = 20
    seed: int = 0

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        random = np.random.default_rng(self.seed)
        rows, columns, targets = examples(pairs, items.shape[0], random)
        self._mean = float(targets.mean()) if len(targets) else 0.0
        self._users = _Factors(self._extend(users), rows, self.factors, random)
        self._items = _Factors(items, columns, self.factors, random)
        shape, centred = (users.shape[0], items.shape[0]), (targets - self._mean).astype(np.float32)
        batches = [
            (sp.coo_array((np.ones(len(part), np.float32), (rows[part], columns[part])), shape=shape), centred[part])
            for part in np.array_split(random.permutation(len(rows)), self.batches)
        ]
        for batch, wanted in batches * self.epochs:
            p, q = self._users.vectors(), self._items.vectors()
            errors = batch.copy()
            errors.data *= wanted - _dot(p, q, batch.row, batch.col)
            self._users.step(errors, batch.sum(axis=1), q, self.rate, self.penalty)
            self._items.step(errors.T, batch.sum(axis=0), p, self.rate, self.penalty)
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        return self._mean + _dot(*self._vectors(users, items), pairs.users, pairs.items)

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        p, q = self._vectors(users, items)
        return self._mean + p[:, :1] + q[:, 0] + p[:, 1:] @ q[:, 1:].T

    def _extend(self, users: sp.csr_array) -> sp.csr_array:
        return users

    def _vectors(self, users: sp.csr_array, items: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        return self._extend(users) @ self._users.table, items @ self._items.table


@dataclass
class SVDPlusPlus(SVD):
    """A user is also described by which items they rated (Koren 2008). A row's first column must be its id."""

    factors: int = 20
    rate: float = 0.007

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        ids = users.sorted_indices().indices[users.indptr[pairs.users]]
        rated = sp.csr_array((np.ones(len(ids), np.float32), (ids, pairs.items)), (users.shape[1], items.shape[0]))
        self._rated = normalised(rated.sign(), 2)
        return super().fit(users, items, pairs)

    def _extend(self, users: sp.csr_array) -> sp.csr_array:
        return sp.hstack([users, users @ self._rated], format="csr")


def _dot(p: np.ndarray, q: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    return p[users, 0] + q[items, 0] + np.einsum("ij,ij->i", p[:, 1:][users], q[:, 1:][items])


class _Factors:
    """The users' or the items' half of the model: a bias and the factors for each column."""

    def __init__(self, features: sp.csr_array, rows: np.ndarray, factors: int, random: np.random.Generator) -> None:
        self._features, self._sizes = features, abs(features)
        self._reach = self._sizes.sum(axis=1)
        self.table = random.normal(0, START_SPREAD, (features.shape[1], 1 + factors)).astype(np.float32)
        self.table[:, 0] = 0
        self.table[self._sizes.T @ np.bincount(rows, minlength=features.shape[0]) == 0] = 0

    def vectors(self) -> np.ndarray:
        return self._features @ self.table

    def step(self, errors: sp.coo_array, counts: np.ndarray, other: np.ndarray, rate: float, penalty: float) -> None:
        other = other.copy()
        other[:, 0] = 1
        uses, load = (self._sizes.T @ np.column_stack([counts, counts * self._reach])).T
        # A batch's summed gradient would overshoot in a much-used column. This is how far single steps get.
        rates = -np.expm1(-rate * load) / np.maximum(load, 1e-9)
        self.table += rates[:, None] * (self._features.T @ (errors @ other) - penalty * uses[:, None] * self.table)
