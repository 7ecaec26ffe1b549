"""Nearness to where the user is, has been, and has friends, on grids from a block to a country."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_padded, normalised
from stereostore.data import EARTH_KM, Features
from stereostore.kernels import lookup, top_k
from stereostore.model.content import Content
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

CELL_KM = np.array([0.3, 1.5, 8, 50, 400])
BUSY_SIZES = (0, 1, 3)
"""The sizes of cell whose visits are counted."""
ANCHORS = 12
"""The number of a user's latest places from which distances are taken."""


@dataclass(frozen=True)
class Places(Source):
    LABEL = "near the places that the user goes by"
    COLD = True

    keys: np.ndarray
    """Of the cells that hold an item, in rising order."""
    points: np.ndarray
    members: sp.csr_array
    """(items, cells)"""
    favourites: sp.csr_array
    """(cells, items)"""
    new_favourites: sp.csr_array
    visits: np.ndarray
    """By cell, with a last zero for the cells that hold no item."""
    social: bool
    target_points: np.ndarray
    target_cells: np.ndarray
    """(items that may be scored, sizes)"""

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        points = training.data.items.features.points
        if points is None or training.settings.features == "stereotypes":
            return None
        keys = np.unique(_keys(points))
        cells, counts = _cells(keys, points), training.counts
        members, length = _members(cells, len(keys)), training.budget.candidates
        favourites, new_favourites = (
            normalised(training.postings(members, pool * (counts + 0.5), length))
            for pool in (training.eligible, training.new)
        )
        visits = (members.T @ counts / max(counts.mean(), 1e-9)).astype(np.float32)
        points, social = points.astype(np.float32), training.data.users.friends is not None
        return cls(keys, points, members, favourites, new_favourites, visits, social, points, cells)

    def for_items(self, features: Features, content: Content) -> Self:
        assert features.points is not None
        points = features.points
        return replace(self, target_points=points.astype(np.float32), target_cells=_cells(self.keys, points))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        home, cells = queries.users.features.points, self.target_cells
        shares = {"own": compact(queries.profile @ self.members)}
        if home is not None:
            shares["home"] = _members(_cells(self.keys, home), len(self.keys))
        if self.social:
            shares["friends"] = compact(queries.friends_profile @ self.members)
        favourites, found = self.new_favourites if queries.new else self.favourites, dict[str, Signal]()

        def share_of(share: sp.csr_array, size: int) -> Signal:
            return lambda items: lookup(share, cells[items, size])

        def busy(size: int) -> Signal:
            return lambda items: self.visits[cells[items, size]]

        for who, share in shares.items():
            found[who] = Product(top_k(share, queries.budget.candidates // 4), favourites, ranks=not queries.new)
            found |= {f"{who}_{km:g}": share_of(share, size) for size, km in enumerate(CELL_KM)}
        found |= {f"busy_{CELL_KM[size]:g}": busy(size) for size in BUSY_SIZES}
        history = queries.history.latest(ANCHORS)
        anchors = np.zeros((ANCHORS, len(queries), 3), np.float32)
        anchors[history.positions_from_end, history.rows] = self.points[history.items]
        found |= {"nearest": self._closeness(anchors), "last": self._closeness(anchors[:1])}
        return found if home is None else found | {"from_home": self._closeness(home[None].astype(np.float32))}

    def _closeness(self, origins: np.ndarray) -> Signal:
        """One over the kilometres to the nearest of (origins, users, 3) points, and zero where a place is missing."""

        def closeness(items: np.ndarray) -> np.ndarray:
            targets = self.target_points[items].transpose(2, 0, 1).copy()
            squares = np.full(items.shape, np.inf, np.float32)
            for origin in np.where(origins.any(axis=2, keepdims=True), origins, np.float32(np.inf)):
                np.minimum(squares, sum((targets[axis] - origin[:, [axis]]) ** 2 for axis in range(3)), out=squares)
            return targets.any(axis=0) / (np.sqrt(squares) * np.float32(EARTH_KM) + np.float32(CELL_KM[0] / 10))

        return closeness


def _keys(points: np.ndarray) -> np.ndarray:
    """(points, sizes): the cube that holds each point, at each size. Cubes have no poles and no date line."""
    cubes = np.floor((points[:, None, :] + 1.0) * (EARTH_KM / CELL_KM)[:, None]).astype(np.int64)
    return cubes @ np.array([1, 2**18, 2**36]) + (np.arange(len(CELL_KM)) << 54)


def _cells(keys: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The place of each point's cubes among the keys; the place after the last, if it is missing or has none."""
    wanted = _keys(points)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where((keys[found] == wanted) & points.any(axis=1, keepdims=True), found, len(keys)).astype(np.int32)


def _members(cells: np.ndarray, size: int) -> sp.csr_array:
    return from_padded(np.ones(cells.shape), np.where(cells < size, cells, -1), size + 1)
