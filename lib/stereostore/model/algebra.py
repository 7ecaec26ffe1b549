"""The linear algebra that several sources share. Only training calls it."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import blocks, compact
from stereostore.kernels import dense_product

DENSE_CELLS = 2**22
"""The size of a temporary dense array."""


def gram(left: sp.csr_array, right: sp.csr_array) -> np.ndarray:
    """`left.T @ right` as a dense array, for matrices of few columns and any number of rows."""
    total = np.zeros((left.shape[1], right.shape[1]), np.float32)
    for rows in blocks(np.full(left.shape[0], right.shape[1]), DENSE_CELLS):
        total += dense_product(compact(left[rows].T), right[rows].toarray())
    return total


def inverse(matrix: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """(matrix + diag(penalty))⁻¹ in float32, by Cholesky's method: six times faster than NumPy's inverse."""
    from scipy.linalg import lapack

    matrix = matrix.astype(np.float32)
    # The diagonal grows a little, so that rounding cannot make the matrix singular.
    matrix[np.diag_indices_from(matrix)] = matrix.diagonal() * (1 + 1e-4) + penalty
    upper = lapack.spotri(lapack.spotrf(matrix)[0])[0]
    return np.ascontiguousarray(upper + np.triu(upper, 1).T)


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, the strongest direction first. A direction that is absent is zero."""
    values, rotation = np.linalg.eigh((vectors.T @ vectors).astype(float))
    scale = np.where(values > 1e-6 * values[-1], values.clip(1e-30) ** -0.5, 0)
    return vectors @ (rotation * scale)[:, ::-1].astype(np.float32)


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, diagonal: np.ndarray, steps: int
) -> np.ndarray:
    """Solve `apply(x) = targets` for all columns at once, which SciPy cannot. `diagonal` preconditions it."""
    solution, residual, scale = np.zeros_like(targets), targets.copy(), (1 / diagonal).astype(np.float32)[:, None]
    direction = residual * scale
    error = np.einsum("ij,ij->j", residual, direction)
    for _ in range(steps):
        image = apply(direction)
        step = error / np.einsum("ij,ij->j", direction, image).clip(1e-30)
        solution += step * direction
        residual -= step * image
        error, before = np.einsum("ij,ij->j", residual, image := residual * scale), error
        direction = image + error / before.clip(1e-30) * direction
    return solution
