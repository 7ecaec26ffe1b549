"""Nested clusters of unit vectors, dense or sparse: the topics of a text, and the stereotypes of an embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from stereostore.stereotypes.feature import MIN_USERS, Entries, distinct
from stereostore.stereotypes.grouping import membership, nest, ward

SAMPLE_SIZE, MAX_CLUSTERS = 4096, 256
"""They bound the texts that discovery must encode, and the centres that a definition must store."""
MIN_MEAN_SIZE = 10
"""There are at least this many sampled values for each of the finest clusters."""
BRANCHING = (6, 36)
"""How many of the finest clusters make one cluster of each broader level, on average."""
ITERATIONS = 12
"""Of k-means. In the second half of them, clusters that are too small are dropped."""
SCALE = 1000
"""Unit vectors are compared as whole numbers at this scale, so that no order of summing changes a dot product."""


@dataclass(frozen=True)
class Sample:
    """The distinct values with the lowest hashes, which are the same for any order and partitioning of the rows."""

    hashes: np.ndarray
    values: pa.Array

    @classmethod
    def of(cls, values: pa.Array, contents: list[str] | list[bytes]) -> "Sample":
        """`contents` holds what is hashed for each value."""
        return cls._lowest(pd.util.hash_array(np.array(contents, object), categorize=False), values)

    def __add__(self, other: "Sample") -> "Sample":
        return self._lowest(np.concatenate([self.hashes, other.hashes]), pa.concat_arrays([self.values, other.values]))

    @classmethod
    def _lowest(cls, hashes: np.ndarray, values: pa.Array) -> "Sample":
        hashes, first = np.unique(hashes, return_index=True)
        return cls(hashes[:SAMPLE_SIZE], values.take(first[:SAMPLE_SIZE]))


def unit_rows(matrix: Any) -> Any:
    """A dense or sparse matrix with rows of length one, or zero."""
    lengths = np.sqrt((matrix * matrix).sum(axis=1))
    return sp.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ matrix


def centred(vectors: np.ndarray, mean: list[float]) -> np.ndarray:
    """Unit vectors, measured from the mean direction. Without that, all the texts of one shop look alike."""
    return unit_rows(unit_rows(vectors.astype(float)) - mean).astype(np.float32)


def mean_direction(vectors: np.ndarray) -> list[float]:
    """The mean of the unit vectors. A few vectors have none: it would give them away, and cancel them."""
    mean = unit_rows(vectors.astype(float)).sum(axis=0) / max(len(vectors), 1)
    return (mean.round(4) * (len(vectors) >= MIN_USERS) + 0.0).tolist()


def quantised(matrix: Any) -> Any:
    """Unit vectors as whole numbers, in float32."""
    return np.rint(matrix * SCALE).astype(np.float32)


def nearest(vectors: Any, centres: Any) -> np.ndarray:
    """For each unit vector, the quantised centre that is most like it; -1 if none is like it at all."""
    found = np.full(vectors.shape[0], -1)
    for start in range(0, len(found) if centres.shape[0] else 0, SAMPLE_SIZE):
        scores = _dense(quantised(vectors[start : start + SAMPLE_SIZE]) @ centres.T)
        found[start : start + SAMPLE_SIZE] = np.where(scores.max(axis=1) > 0, scores.argmax(axis=1), -1)
    return found


def find(vectors: Any) -> tuple[Any, list[int | None], sp.csr_array]:
    """Cluster by spherical k-means, and join the clusters into broader ones along Ward's tree.

    Args:
        vectors: Unit vectors in a random order, since the first ones start the clusters.

    Returns:
        The quantised centres of the finest clusters, which come first; each cluster's parent; and the
        (clusters, vectors) flags of their members. No cluster has fewer than MIN_USERS members.
    """
    from scipy.cluster.hierarchy import fcluster

    centres = quantised(vectors[: min(MAX_CLUSTERS, vectors.shape[0] // MIN_MEAN_SIZE)])
    for step in range(ITERATIONS):
        homes = nearest(vectors, centres)
        groups = [np.flatnonzero(homes == home).tolist() for home in range(centres.shape[0])]
        least = MIN_USERS if step >= ITERATIONS // 2 else 1  # small clusters first get a chance to grow
        groups = sorted((group for group in groups if len(group) >= least), key=len, reverse=True)
        members = membership(groups, vectors.shape[0])
        centres = quantised(unit_rows(members @ vectors))
    tree = ward(_dense(centres @ centres.T).astype(float) / SCALE**2)
    sizes = [len(groups) // branching for branching in BRANCHING]
    finest, parents = nest(len(groups), [fcluster(tree, size, "maxclust") for size in sizes if size > 1])
    return centres, parents, membership(finest, len(groups)) @ members


def with_ancestors(rows: np.ndarray, homes: np.ndarray, parents: list[int | None]) -> Entries:
    """Flags for each row's finest cluster, where it has one, and for the broader ones that hold it."""
    above = np.array([-1 if parent is None else parent for parent in [*parents, None]])
    levels = [homes]
    for _ in BRANCHING:
        levels.append(above[levels[-1]])
    columns = np.concatenate(levels)
    return distinct(np.tile(rows, len(levels))[columns >= 0], columns[columns >= 0])


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix
