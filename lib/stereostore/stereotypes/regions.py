"""A point on the globe. Its stereotypes are regions of a few sizes, found by k-means on the sphere."""

import heapq
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stereostore.config.features import LocationSpec
from stereostore.stereotypes.feature import MIN_USERS, Block, Entries, Evidence, Feature, FitOptions, Stereotype
from stereostore.stereotypes.histogram import Histogram
from stereostore.values.fields import list_lengths

SIZES = (8, 64, 512)
"""The number of regions at each level."""
MIN_POPULATION = 10
"""The least mean population of a level's regions."""
LLOYD_STEPS = 8
"""Few are needed, since the regions start out already divided by their scatter."""
BITS = 24
"""Of a latitude and of a longitude, which gives cells of a metre or two."""
CORNER, SPAN = np.array([-90, -180]), np.array([180, 360])


class Regions(Feature):
    spec: LocationSpec
    levels: list[list[tuple[float, float]]]
    """For each size, the centres in degrees. A place belongs to the nearest centre of each level."""

    @staticmethod
    def tally(spec: LocationSpec, column: pa.Array) -> Histogram:
        """Counts along a Z-order curve, on which dropping low bits merges neighbouring cells."""
        cells = ((_degrees(column)[1] - CORNER) / SPAN * 2**BITS).clip(0, 2**BITS - 1).astype(np.uint64)
        codes = np.zeros(len(cells), np.uint64)
        for bit in range(2 * BITS):
            codes |= (cells[:, bit % 2] >> bit // 2 & 1) << bit
        return Histogram.of(codes)

    @classmethod
    def fit(cls, spec: LocationSpec, tally: Histogram, second: None, options: FitOptions) -> tuple[Self, Evidence]:
        least = MIN_USERS if options.private else 1
        if tally.counts.sum() < least:
            return cls(spec=spec, levels=[]), Evidence(["no regions: too few rows have a place"])
        cells = np.zeros((len(tally.cells), 2))
        for bit in range(2 * BITS):
            cells[:, bit % 2] += (0.5 if bit < tally.shift else tally.cells >> bit & 1) * 2 ** (bit // 2)
        points = unit_vectors(cells / 2**BITS * SPAN + CORNER)
        most = max(min(len(points), tally.counts.sum() // MIN_POPULATION), 1)
        sizes = [size for size in SIZES if size <= most] or [most]
        return cls(spec=spec, levels=[_centres(points, tally.counts, size, least) for size in sizes]), Evidence()

    def block(self, column: pa.Array) -> Block:
        rows, degrees = _degrees(column)
        points, missing = np.zeros((len(column), 3)), np.ones(len(column), bool)
        points[rows], missing[rows] = unit_vectors(degrees), False
        starts = np.cumsum([0, *map(len, self.levels)])
        nearest = [tree.query(points[rows])[1] + start for tree, start in zip(self._trees, starts, strict=False)]
        regions = Entries.flags(np.tile(rows, len(nearest)), np.array(nearest, int).ravel())
        raw = Entries(np.repeat(rows, 3), np.tile(np.arange(3), len(rows)), points[rows].ravel())
        return Block(regions, raw, missing, np.zeros(len(column), bool), points)

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        return [
            Stereotype(f"near {latitude:.5f}, {longitude:.5f} (of {len(level)} regions)", level=breadth)
            for breadth, level in zip(range(len(self.levels))[::-1], self.levels, strict=True)
            for latitude, longitude in level
        ]

    @property
    def raw_names(self) -> list[str]:
        return ["x", "y", "z"]

    @cached_property
    def _trees(self) -> list[Any]:
        return [_tree(unit_vectors(np.array(level))) for level in self.levels]


def unit_vectors(degrees: np.ndarray) -> np.ndarray:
    """(places, 3) from latitudes and longitudes. Distances between them know no date line and no pole."""
    latitude, longitude = np.radians(degrees).T
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], 1)


def _degrees(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a place, and their latitudes and longitudes."""
    rows = np.flatnonzero(list_lengths(column))
    degrees = column.flatten().to_numpy(zero_copy_only=False).reshape(-1, 2)
    whole = np.isfinite(degrees).all(1)
    return rows[whole], degrees[whole]


def _tree(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points)


def _centres(points: np.ndarray, counts: np.ndarray, size: int, least: int) -> list[tuple[float, float]]:
    """Lloyd's iterations, started by halving the most scattered region: no seed, and no threads to reorder sums.

    Each centre is the mean of at least `least` places.
    """

    def region(members: np.ndarray) -> tuple[float, int, np.ndarray, np.ndarray]:
        offsets = points[members] - np.average(points[members], 0, counts[members])
        scatter = (counts[members, None] * offsets**2).sum(0) * (len(members) > 1)
        return -scatter.sum(), members[0], members, offsets[:, scatter.argmax()] > 0

    regions = [region(np.arange(len(points)))]
    while len(regions) < size and regions[0][3].any() and not regions[0][3].all():
        *_, members, side = heapq.heappop(regions)
        heapq.heappush(regions, region(members[side]))
        heapq.heappush(regions, region(members[~side]))
    nearest = np.empty(len(points), int)
    for number, (*_, members, _) in enumerate(regions):
        nearest[members] = number
    for _ in range(LLOYD_STEPS):
        sums = np.stack([np.bincount(nearest, counts * axis) for axis in points.T], 1)
        populations = np.bincount(nearest, counts)
        sums = sums[populations >= least] if populations.max() >= least else sums.sum(0, keepdims=True)
        centres = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        nearest = _tree(centres).query(points)[1]
    degrees = np.degrees([np.arcsin(centres[:, 2].clip(-1, 1)), np.arctan2(centres[:, 1], centres[:, 0])]).round(5)
    return sorted(set(zip(*(degrees + 0.0).tolist(), strict=True)))
