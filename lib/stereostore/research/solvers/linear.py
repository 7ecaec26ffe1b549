"""Least squares on user × item crosses, score = uᵀWv, without ever building the joined matrix."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from stereostore.research.solvers.base import Pairs
from stereostore.research.solvers.cells import Cells, collapse

BLOCK = 2**22
"""The most numbers in any temporary array."""
CROWDED = 20
"""Where one pair in so many is wanted, scoring a block whole is faster than picking from it."""
MAX_EXACT = 500
"""Up to this many columns, an eigenbasis of the wider side too costs less than iterating."""


@dataclass
class Linear:
    """A constant column on each side makes W hold the main effects too."""

    penalty: float = 10.0
    """The ridge penalty on every weight."""
    tolerance: float = 1e-4
    iterations: int = 100
    weights: np.ndarray = field(init=False, repr=False)
    """(user columns + 1, item columns + 1)."""

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        users, items = _with_constant(users), _with_constant(items)
        if pairs.targets is None:
            self.weights = self._all_pairs(users, items, pairs)
        else:
            self.weights = self._observed(collapse(users, items, pairs))
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        return _at_pairs(_with_constant(users), self.weights, _with_constant(items), pairs.users, pairs.items)

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        return (_with_constant(items) @ (_with_constant(users) @ self.weights).T).T

    def _all_pairs(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        """Fit 1 at the pairs and 0 at all others. The normal equations need only UᵀU, VᵀV and UᵀRV."""
        values = np.ones(len(pairs.users))
        observed = sp.csr_array((values, (pairs.users, pairs.items)), shape=(users.shape[0], items.shape[0]))
        target = ((users.T @ observed) @ items).toarray()
        return self._solve(users.T @ users, items.T @ items, target)

    def _solve(self, left: sp.csr_array, right: sp.csr_array, target: np.ndarray) -> np.ndarray:
        """Solve left W right + penalty W = target. In the narrower side's eigenbasis, W's rows are independent."""
        if left.shape[0] > right.shape[0]:
            return self._solve(right, left, target.T).T
        scales, basis = np.linalg.eigh(left.toarray())
        scales = scales.clip(0)[:, None]
        if right.shape[0] <= MAX_EXACT:
            others, frame = np.linalg.eigh(right.toarray())
            return basis @ (basis.T @ target @ frame / (scales * others.clip(0) + self.penalty)) @ frame.T
        rotated = self._descend(lambda w: scales * (right @ w.T).T, basis.T @ target, scales * right.diagonal())
        return basis @ rotated

    def _observed(self, cells: Cells) -> np.ndarray:
        """Fit the cells' targets. These equations do not factor, so each step passes over the cells."""
        users, items, shape = cells.users, cells.items, (cells.users.shape[0], cells.items.shape[0])
        indptr = np.searchsorted(cells.rows, np.arange(shape[0] + 1))

        def back(values: np.ndarray, users: sp.csr_array = users, items: sp.csr_array = items) -> np.ndarray:
            by_user_column = users.T @ sp.csr_array((values * cells.weights, cells.columns, indptr), shape=shape)
            if by_user_column.shape[0] * by_user_column.shape[1] <= BLOCK:
                return (items.T @ by_user_column.T.toarray()).T
            return (by_user_column @ items).toarray()

        diagonal = back(np.ones(len(cells.rows)), users**2, items**2)
        return self._descend(
            lambda w: back(_at_pairs(users, w, items, cells.rows, cells.columns)), back(cells.targets), diagonal
        )

    def _descend(
        self, gram: Callable[[np.ndarray], np.ndarray], target: np.ndarray, diagonal: np.ndarray
    ) -> np.ndarray:
        """Solve gram(W) + penalty W = target by conjugate gradients, with Jacobi's preconditioner."""
        shape, scale = target.shape, sp.diags_array(1 / (diagonal.ravel() + self.penalty))
        system = LinearOperator(scale.shape, lambda w: gram(w.reshape(shape)).ravel() + self.penalty * w, dtype=float)
        return cg(system, target.ravel(), rtol=self.tolerance, maxiter=self.iterations, M=scale)[0].reshape(shape)


def _with_constant(features: sp.csr_array) -> sp.csr_array:
    return sp.hstack([sp.csr_array(np.ones((features.shape[0], 1))), features], format="csr", dtype=np.float64)


def _at_pairs(
    users: sp.csr_array, weights: np.ndarray, items: sp.csr_array, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """uᵀWv for each pair, in blocks of users."""
    scores, order = np.empty(len(rows)), np.argsort(rows, kind="stable")
    crowded = users.shape[0] * items.shape[0] <= CROWDED * len(rows)
    step = max(BLOCK // max(weights.shape[1], items.shape[0] * crowded), 1)
    starts = np.arange(0, users.shape[0], step)
    for start, part in zip(starts, np.split(order, np.searchsorted(rows[order], starts[1:])), strict=False):
        tastes, local = users[start : start + step] @ weights, rows[part] - start
        if crowded:
            scores[part] = (items @ tastes.T)[columns[part], local]
        elif len(part):
            picked = items[columns[part]]
            terms = picked.data * tastes[np.repeat(local, np.diff(picked.indptr)), picked.indices]
            scores[part] = np.add.reduceat(terms, picked.indptr[:-1])
    return scores
