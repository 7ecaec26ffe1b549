"""Lists from models that score every item."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import blocks, from_rows, padded, row_numbers
from stereostore.kernels import top_k
from stereostore.model import Lists

BLOCK_SCORES = 4_000_000
"""The scores that are held at once: 16 MB."""
GROUPS = 2048
"""The groups of columns whose maxima bound a row's best scores from below."""


def top_lists(
    score: Callable[[slice], np.ndarray], barred: sp.csr_array, n: int, allowed: np.ndarray | None = None
) -> Lists:
    """The best n items of each user, with ties by position.

    Args:
        score: From a block of users to a new array of their scores, of any sign, for the allowed items.
        barred: (users, items), with what each user may not be offered.
        n: The length of a list.
        allowed: A mask of items.
    """
    items = np.arange(barred.shape[1]) if allowed is None else np.flatnonzero(allowed)
    found, barred = Lists.empty(barred.shape[0], n), barred[:, items]
    for rows in blocks(np.full(barred.shape[0], len(items)), BLOCK_SCORES) if min(barred.shape) else ():
        scores, out = np.require(score(rows), np.float32, ["C", "W"]), barred[rows]
        scores[row_numbers(out), out.indices] = -np.inf
        best, _ = padded(top_k(_shortlist(scores, n), n), n)
        found.items[rows] = np.where(best >= 0, items[best], -1)
        found.scores[rows] = np.where(best >= 0, np.take_along_axis(scores, best, axis=1), 0)
    return found


def _shortlist(scores: np.ndarray, n: int) -> sp.csr_array:
    """The cells that may be among a row's best n, holding their ranks, since `top_k` takes only positive values.

    No such cell lies below the n-th largest of the maxima of groups of columns, and one fast pass finds those.
    """
    height, width = scores.shape
    depth = max(width // max(GROUPS, n), 1)
    maxima = scores[:, : width // depth * depth].reshape(height, depth, -1).max(axis=1)
    floor = np.partition(maxima, -min(n, width), axis=1)[:, -min(n, width), None].clip(np.finfo(np.float32).min)
    rows, columns = np.divmod(np.flatnonzero(scores >= floor), width)
    ranks = np.unique(scores[rows, columns], return_inverse=True)[1] + 1
    return from_rows(ranks, columns, np.searchsorted(rows, np.arange(height + 1)), width)
