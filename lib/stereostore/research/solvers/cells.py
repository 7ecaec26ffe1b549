"""Coordinates are discrete, so many entities share a row. Solvers train on weighted cells of distinct rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stereostore.research.solvers.base import Pairs


class Cells(NamedTuple):
    """Distinct feature rows, and for each observed pair of them its mean target and its number of pairs."""

    users: sp.csr_array
    items: sp.csr_array
    rows: np.ndarray
    columns: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def distinct(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, told apart by a 64-bit hash, and the set of each row."""
    entries = matrix.indices.astype(np.uint64) << 32 | matrix.data.astype(np.float32).view(np.uint32)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(pd.util.hash_array(entries) * (matrix.data != 0))])
    return np.unique(np.diff(sums[matrix.indptr]), return_index=True, return_inverse=True)[1:]


def collapse(users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Cells:
    """Squared error over the cells differs from that over the pairs by a constant. Unrated pairs are left out."""
    assert pairs.targets is not None
    (first_users, user_cell), (first_items, item_cell) = distinct(users), distinct(items)
    users, items, used = users[first_users], items[first_items], ~np.isnan(pairs.targets)
    cell, keys = pd.factorize((user_cell[pairs.users] * items.shape[0] + item_cell[pairs.items])[used], sort=True)
    totals = np.bincount(cell).astype(float)
    means = np.bincount(cell, pairs.targets[used]) / totals
    rows, columns = np.divmod(keys, max(items.shape[0], 1))
    return Cells(users, items, rows, columns, means, totals)


def side_by_side(users: sp.csr_array, items: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> sp.csr_matrix:
    """A row for each pair. The last column is blank, since no library takes a matrix without columns."""
    blank = sp.csr_array((len(rows), 1))
    return sp.csr_matrix(sp.hstack([users[rows], items[columns], blank], format="csr", dtype=np.float32))


def examples(pairs: Pairs, items: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Users, items and targets. A pair without a target gets 1, and the same user with a random item gets 0."""
    if pairs.targets is not None:
        return tuple(column[~np.isnan(pairs.targets)] for column in (pairs.users, pairs.items, pairs.targets))
    others = random.integers(items, size=len(pairs.items))
    return np.tile(pairs.users, 2), np.append(pairs.items, others), np.repeat([1.0, 0.0], len(others))
