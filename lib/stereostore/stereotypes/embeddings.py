"""A team's own embedding. It becomes a centred unit vector, and its stereotypes are clusters."""

from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from stereostore.config.features import VectorSpec
from stereostore.errors import InputError
from stereostore.stereotypes import clusters
from stereostore.stereotypes.clusters import Sample
from stereostore.stereotypes.feature import Block, Entries, Evidence, Feature, FitOptions, Stereotype, nested
from stereostore.values.fields import list_lengths


class Embedding(Feature):
    spec: VectorSpec
    mean: list[float]
    """What is subtracted from each unit vector. It is empty if discovery saw no vector."""
    parents: list[int | None]
    centres: list[list[int]]
    """Those of the finest clusters, which come first."""

    @staticmethod
    def tally(spec: VectorSpec, column: pa.Array) -> Sample:
        rows, vectors = _present(column)
        return Sample.of(column.take(rows).cast(pa.list_(pa.float32())), [vector.tobytes() for vector in vectors])

    @classmethod
    def fit(cls, spec: VectorSpec, tally: Sample, second: None, options: FitOptions) -> tuple[Self, Evidence]:
        vectors = _present(tally.values)[1]
        mean = clusters.mean_direction(vectors)
        centres, parents, _ = clusters.find(clusters.centred(vectors, mean))
        notes = [] if parents else ["no clusters: there are too few distinct vectors"]
        return cls(spec=spec, mean=mean, parents=parents, centres=centres.astype(int).tolist()), Evidence(notes)

    def block(self, column: pa.Array) -> Block:
        rows, given = _present(column, self.dimensions)
        missing, vectors = np.ones(len(column), bool), np.zeros((len(column), self.dimensions), np.float32)
        missing[rows] = False
        if self.dimensions:
            vectors[rows] = clusters.centred(given, self.mean)
        found = clusters.with_ancestors(rows, clusters.nearest(vectors[rows], self._centres), self.parents)
        unknown = ~missing & (self.dimensions == 0)
        return Block(found, Entries.flags(rows[:0], rows[:0]), missing, unknown, vectors=vectors)

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        names = [f"cluster {number + 1}" for number in range(len(self.parents))]
        return nested(names, [None] * len(names), self.parents)

    @property
    def raw_names(self) -> list[str]:
        return []

    @property
    def dimensions(self) -> int:
        return len(self.mean)

    @cached_property
    def _centres(self) -> np.ndarray:
        return np.array(self.centres, np.float32)


def _present(column: pa.Array, length: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a vector other than zero, and those vectors. Their length is by default the commonest."""
    lengths = list_lengths(column)
    rows = np.flatnonzero(lengths)
    length = length or int(np.bincount(lengths[rows], minlength=1).argmax())
    if len(wrong := rows[lengths[rows] != length]):
        raise InputError(
            f"a vector has length {lengths[wrong[0]]:,}, where {length:,} is expected. All the vectors must come from "
            "one model. After a change of model, run `stereostore refit`."
        )
    vectors = column.flatten().to_numpy(zero_copy_only=False).astype(np.float32).reshape(len(rows), length)
    if not np.isfinite(vectors).all():
        raise InputError("a vector holds NaN, null or infinity. Mend it, or make the whole vector null.")
    return rows[vectors.any(axis=1)], vectors[vectors.any(axis=1)]
