"""Writes an item as a weighted sum of its nearest old items, by a kernel ridge regression over those alone."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import blocks, from_padded, padded, stacked
from stereostore.kernels import top_k, top_k_product
from stereostore.model.compute import Compute
from stereostore.model.content import Content

PENALTY = 1.2
PROBED_COLUMNS = 24
SEARCHED = 4
"""For each neighbour that is kept, so many are found through the posting lists and compared in full."""
BLOCK_PAIRS = 2**20


@dataclass(frozen=True)
class LocalRidge:
    content: Content
    rarity: np.ndarray
    postings: sp.csr_array
    """(columns, old items)"""
    preference: np.ndarray
    """Among equally near items, one with more users says more."""
    size: int

    def weights(self, content: Content, compute: Compute | None = None) -> dict[str, sp.csr_array]:
        """(rows, items) coefficients: under `all` from all the metadata, and beside texts, under `labels` from those.

        An author or a brand may say far more than a description, or far less, and the ranker learns which.
        """
        parts = parts_of(len(content), self.size)
        found = (compute or Compute()).map("local ridges", _block, (self, content), parts)
        return {name: stacked([part[name] for part in found]) for name in found[0]}


def parts_of(items: int, neighbours: int) -> list[slice]:
    return list(blocks(np.full(items, neighbours**2), BLOCK_PAIRS))


def _block(shared: tuple[LocalRidge, Content], rows: slice) -> dict[str, sp.csr_array]:
    ridge, content = shared[0], shared[1].take(rows)
    size, width = ridge.size, len(ridge.content)
    probes = top_k(content.by_rarity(ridge.rarity**2), PROBED_COLUMNS)
    found = padded(top_k_product(probes, ridge.postings, SEARCHED * size), SEARCHED * size)[0]
    nearness = content.similarity(ridge.content, found.clip(0)) * ridge.preference[found]
    near = padded(top_k(from_padded(nearness, found, width), size), size)[0]
    old = ridge.content.take(near.clip(0).ravel())
    weights = {"all": solve(content, old, near, width)}
    if content.is_word.any() and not content.is_word.all():
        weights["labels"] = solve(content.labels(ridge.rarity), old.labels(ridge.rarity), near, width)
    return weights


def solve(items: Content, neighbours: Content, near: np.ndarray, width: int) -> sp.csr_array:
    """(items, width) coefficients. `neighbours` has a row for each cell of `near`, in which -1 is padding."""
    real, size, own = near >= 0, near.shape[1], np.arange(near.size).reshape(near.shape)
    kernel = neighbours.similarity(neighbours, np.repeat(own, size, axis=0)).reshape(*near.shape, size)
    kernel = kernel * (real[:, :, None] & real[:, None]) + np.eye(size, dtype=np.float32) * np.float32(PENALTY)
    target = items.similarity(neighbours, own) * real
    return from_padded(np.linalg.solve(kernel, target[..., None])[..., 0], near, width)
