"""The best few of many scores."""

import numpy as np


def top_n(scores: np.ndarray, n: int) -> np.ndarray:
    """For (rows, columns) scores with no NaN, each row's best columns in order. Ties go to the earlier column."""
    height, width = scores.shape
    n = min(n, width)
    if not n or not height:
        return np.empty((height, n), np.intp)
    # The n-th best of the maxima of column groups is a floor for the n-th best score, and costs one fast pass.
    groups = min(width, 32 * n)
    maxima = scores[:, : width // groups * groups].reshape(height, -1, groups).max(1)
    floor = np.partition(maxima, -n, axis=1)[:, -n, None]
    kept = scores >= floor
    if np.count_nonzero(kept) > 8 * n * height:  # many ties at the floor, of which only the first can matter
        tied = scores == floor
        kept &= ~tied | (tied.cumsum(1, dtype=np.int32) <= n)
    rows, columns = np.divmod(np.flatnonzero(kept), width)
    order = np.lexsort([-scores[rows, columns], rows])
    return columns[order[np.searchsorted(rows, np.arange(height))[:, None] + np.arange(n)]]
