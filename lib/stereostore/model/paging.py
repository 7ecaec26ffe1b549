"""Fills lists a page of candidates at a time, so that a longer list starts with the shorter one."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_padded
from stereostore.errors import InputError
from stereostore.model.base import Lists
from stereostore.model.retrieval import Candidates
from stereostore.model.rules import Variants

Page = Callable[[np.ndarray, sp.csr_array, int], tuple[Candidates, Lists]]
"""From some rows, what is barred to each, and a width, to their candidates and those in order."""


def list_length(n: int, items: int) -> int:
    if n < 1:
        raise InputError(f"A list needs a length of 1 or more, not {n}.")
    return min(n, max(items, 1))


def paged(page: Page, barred: sp.csr_array, variants: Variants, width: int, n: int) -> Lists:
    """A list that is still short after a page gets one more, twice as wide, of the items that are left."""
    found, rows, barred = Lists.empty(barred.shape[0], n), np.arange(barred.shape[0]), variants.spread(barred)
    while len(rows):
        (candidates, ranked), before = page(rows, barred, width), found.take(rows)
        floor = np.where(before.items >= 0, before.scores, np.inf).min(axis=1, keepdims=True)
        found.put(rows, before.followed_by(Lists(ranked.items, np.minimum(ranked.scores, floor))).first(n))
        if not len(short := np.flatnonzero((found.items[rows, -1] < 0) & candidates.valid.all(axis=1))):
            break
        tried = from_padded(np.ones((len(short), width)), candidates.items[short], barred.shape[1])
        rows, barred, width = rows[short], compact(barred[short] + variants.spread(tried)), 2 * width
    return found
