"""Row-wise operations on sparse and dense matrices. A row's result never depends on the other rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

Matrix: TypeAlias = Any
"""A NumPy array or a CSR array."""


def compact(matrix: sp.sparray) -> sp.csr_array:
    """CSR with float32 values and the narrowest indices, which is the one form that the compiled kernels take."""
    matrix = matrix.tocsr()
    return from_rows(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])


def from_rows(values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, width: int) -> sp.csr_array:
    index = np.int32 if indptr[-1] <= np.iinfo(np.int32).max else np.int64
    arrays = (
        np.require(values, np.float32, ("C", "W")),
        np.require(columns, index, ("C", "W")),
        np.require(indptr, index, ("C", "W")),
    )
    return sp.csr_array(arrays, shape=(len(indptr) - 1, width))


def from_dense(values: np.ndarray) -> sp.csr_array:
    """With every cell stored, which is far quicker than to look for the zeros."""
    size, width = values.shape
    return from_rows(
        values.ravel(), np.tile(np.arange(width, dtype=np.int32), size), np.arange(size + 1) * width, width
    )


def from_padded(values: np.ndarray, columns: np.ndarray, width: int) -> sp.csr_array:
    """From two arrays of one shape, in which a column of -1 is padding."""
    filled = columns >= 0
    return from_rows(values[filled], columns[filled], indptr_of(filled.sum(axis=1)), width)


def padded(matrix: sp.csr_array, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of each row as stored, padded to `width` with -1 and 0."""
    filled = np.arange(width) < np.diff(matrix.indptr)[:, None]
    columns, values = np.full(filled.shape, -1, np.int32), np.zeros(filled.shape, np.float32)
    columns[filled], values[filled] = matrix.indices, matrix.data
    return columns, values


def indptr_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def positions_in_rows(lengths: np.ndarray) -> np.ndarray:
    """0, 1, … within each of the rows that have these lengths."""
    return np.arange(lengths.sum()) - np.repeat(indptr_of(lengths)[:-1], lengths)


def row_numbers(matrix: sp.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_values(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The same cells with other values. The indices are copied, since SciPy sorts and prunes them in place."""
    return from_rows(values, matrix.indices.copy(), matrix.indptr.copy(), matrix.shape[1])


def where(matrix: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    """With only the stored entries that the mask keeps, in their order."""
    return from_rows(matrix.data[keep], matrix.indices[keep], indptr_of(keep)[matrix.indptr], matrix.shape[1])


def scaled(matrix: sp.csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> sp.csr_array:
    values = matrix.data if rows is None else matrix.data * np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    return with_values(matrix, values if columns is None else values * columns[matrix.indices].astype(np.float32))


def normalised(matrix: sp.csr_array, power: int = 1) -> sp.csr_array:
    """With rows of length one in the L1 or L2 norm."""
    sums = np.bincount(row_numbers(matrix), np.abs(matrix.data) ** power, matrix.shape[0])
    return scaled(matrix, 1 / np.maximum(sums ** (1 / power), 1e-12))


def subsampled(matrix: sp.csr_array, n: int) -> sp.csr_array:
    """With at most n entries a row, evenly spaced."""
    lengths = np.diff(matrix.indptr)
    if lengths.max(initial=0) <= n:
        return matrix
    return where(matrix, positions_in_rows(lengths) % np.repeat(-(-lengths // n), lengths) == 0)


def column_counts(matrix: sp.csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def commonest_columns(matrix: sp.csr_array, n: int) -> np.ndarray:
    """The n columns with the most entries, in rising order."""
    return np.sort(np.argsort(-column_counts(matrix), kind="stable")[:n])


def blocks(costs: np.ndarray, limit: float) -> Iterator[slice]:
    """Runs of rows that each cost about `limit` at most. There is always one, even of no rows."""
    edges = [0, *(np.flatnonzero(np.diff(np.cumsum(costs) // limit)) + 1).tolist(), len(costs)]
    return (slice(start, stop) for start, stop in pairwise(edges))


def stacked(parts: list[sp.csr_array]) -> sp.csr_array:
    return parts[0] if len(parts) == 1 else compact(sp.vstack(parts, format="csr"))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(np.ascontiguousarray(vectors), axis=-1, keepdims=True), 1e-12)
