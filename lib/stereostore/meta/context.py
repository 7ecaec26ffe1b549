"""What the learners know of the catalogue. No array has a row for a user."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from stereostore.config.model import FeatureSet
from stereostore.data import Items, Users
from stereostore.meta.arrays import largest, latest, scaled
from stereostore.meta.geography import geographic_vectors, nearby_places

MAX_HISTORY = 300
NEIGHBOURS = 200
NEIGHBOUR_ENTRIES = 20_000_000
MIN_SEGMENT = 10
BLOCK_ITEMS = 2048


@dataclass(frozen=True)
class Context:
    """A part that the data lacks is empty or zero, so that every data set takes the same path."""

    view: FeatureSet
    counts: np.ndarray
    """The number of users of each item."""
    population: int
    popular: np.ndarray
    """The most popular items, in order."""
    embedding: np.ndarray
    neighbours: sp.csr_array
    """(items, items): shared users, each counted as one over the root of their history's length."""
    points: np.ndarray
    geographic: np.ndarray
    crowd: np.ndarray
    """The mean geographic vector of all interactions."""
    nearby: sp.csr_array
    content: sp.csr_array
    """(items, item coordinates), in rows of length 1."""
    shelves: sp.csr_array
    """(item coordinates, items): the most popular items with each."""
    segments: sp.csr_array
    """(user coordinates, items): the share of the users with each who have had the item."""

    def without_geography(self) -> "Context":
        points, nearby = np.zeros_like(self.points), sp.csr_array(self.nearby.shape, dtype=np.float32)
        return replace(self, points=points, geographic=self.geographic[:, :0], crowd=self.crowd[:0], nearby=nearby)

    def without_stereotypes(self) -> "Context":
        return replace(self, content=self.content[:, :0], shelves=self.shelves[:0], segments=self.segments * 0)


def build_context(items: Items, users: Users, embedding: np.ndarray, view: FeatureSet, seed: int) -> Context:
    """From these users' interactions alone: `items.counts` may include other users."""
    edges = users.history.matrix()
    counts = edges.sum(axis=0)
    points, geographic = np.zeros((len(items), 3), np.float32), np.zeros((len(items), 0), np.float32)
    if items.features.points is not None:
        points, geographic = items.features.points.astype(np.float32), geographic_vectors(items.features.points, seed)
    content = _weigh(items.features.view(view))
    members = users.features.view(view).T.tocsr().sign()
    members = sp.diags_array((members.sum(axis=1) >= MIN_SEGMENT).astype(np.float32)) @ members
    return Context(
        view=view,
        counts=counts,
        population=max(int(np.count_nonzero(users.history.lengths)), 1),
        popular=np.argsort(-counts, kind="stable")[:2500],
        embedding=embedding,
        neighbours=_neighbours(latest(users.history, MAX_HISTORY).matrix()),
        points=points,
        geographic=geographic,
        crowd=counts @ geographic / max(edges.nnz, 1),
        nearby=nearby_places(points, np.sqrt(counts + 1)),
        content=content,
        shelves=scaled(largest((content.T @ sp.diags_array(counts + 1)).tocsr(), 50), rows=1),
        segments=largest(scaled(members, rows=1) @ edges, 500),
    )


def _neighbours(edges: sp.csr_array) -> sp.csr_array:
    visitors = scaled(edges, rows=0.5).T.tocsr()
    width = int(np.clip(NEIGHBOUR_ENTRIES // max(np.count_nonzero(np.diff(visitors.indptr)), 1), 20, NEIGHBOURS))
    starts = range(0, edges.shape[1], BLOCK_ITEMS)
    return sp.vstack([largest(visitors[start : start + BLOCK_ITEMS] @ edges, width) for start in starts], format="csr")


def _weigh(features: sp.csr_array) -> sp.csr_array:
    """Sharing a rare coordinate says more than sharing a common one."""
    rarity = np.log((features.shape[0] + 1) / (np.bincount(features.indices, minlength=features.shape[1]) + 0.5))
    weighted = abs(features) @ sp.diags_array(rarity.astype(np.float32))
    return scaled(weighted.power(2), rows=1).sqrt().sorted_indices()
