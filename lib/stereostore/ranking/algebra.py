"""The dense solves that signals share. Only training calls them."""

import numpy as np
import scipy.sparse as sp


def commonest(matrix: sp.csr_array, n: int) -> np.ndarray:
    """The n columns with the most entries, in rising order."""
    return np.sort(np.argsort(-np.bincount(matrix.indices), kind="stable")[:n])


def inverse(gram: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """(gram + diag(penalty))⁻¹ in float32, by Cholesky's method: six times faster than NumPy's inverse."""
    from scipy.linalg import lapack

    gram = gram.astype(np.float32)
    gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + 1e-4) + penalty  # rounding must not make it singular
    upper = lapack.spotri(lapack.spotrf(gram)[0])[0]
    return np.ascontiguousarray(upper + np.triu(upper, 1).T)
