"""Coordinates are discrete, so many entities share a row. Solvers train on weighted cells of distinct rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stereostore.solvers.base import Pairs


class Cells(NamedTuple):
    """Distinct feature rows, and for each observed pair of them its mean target and total weight."""

    users: sp.csr_array
    items: sp.csr_array
    rows: np.ndarray
    columns: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def distinct(matrix: sp.csr_array) -> tuple[sp.csr_array, np.ndarray]:
    """The distinct rows, told apart by a 64-bit hash, and which of them each row is."""
    entries = matrix.indices.astype(np.uint64) << 32 | matrix.data.astype(np.float32).view(np.uint32)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(pd.util.hash_array(entries) * (matrix.data != 0))])
    _, first, which = np.unique(np.diff(sums[matrix.indptr]), return_index=True, return_inverse=True)
    return matrix[first], which


def collapse(users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Cells:
    """Squared error over the cells differs from that over the pairs by a constant. Unrated pairs are left out."""
    assert pairs.targets is not None
    (users, user_cell), (items, item_cell) = distinct(users), distinct(items)
    weights = np.ones(len(pairs.users)) if pairs.weights is None else pairs.weights
    used = ~np.isnan(pairs.targets) & (weights > 0)
    cell, keys = pd.factorize((user_cell[pairs.users] * items.shape[0] + item_cell[pairs.items])[used], sort=True)
    totals = np.bincount(cell, weights[used])
    means = np.bincount(cell, (weights * pairs.targets)[used]) / totals
    rows, columns = np.divmod(keys, max(items.shape[0], 1))
    return Cells(users, items, rows, columns, means, totals)
