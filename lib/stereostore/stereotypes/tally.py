"""Counts that add up to the same summary for any order and partitioning of the rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_CELLS = 2**16
MAX_DISTINCT = 5_000_000


@dataclass(frozen=True)
class Counts:
    """How many of `rows` entities have each label."""

    table: pa.Table
    rows: int

    @classmethod
    def of(cls, labels: pa.Array, rows: int) -> "Counts":
        counted = pc.value_counts(labels.drop_null().cast(pa.string()))
        return cls(pa.table({"label": counted.field("values"), "count": counted.field("counts")}), rows)

    def __add__(self, other: "Counts") -> "Counts":
        if len(self.table) > MAX_DISTINCT:  # the feature will be refused, so stop growing
            return self
        summed = pa.concat_tables([self.table, other.table]).group_by("label").aggregate([("count", "sum")])
        return Counts(pa.table({"label": summed["label"], "count": summed["count_sum"]}), self.rows + other.rows)

    def ranked(self) -> tuple[pa.Array, np.ndarray]:
        """Labels and counts, the most frequent first and ties by name."""
        table = self.table.sort_by([("count", "descending"), ("label", "ascending")])
        return table["label"].combine_chunks(), table["count"].to_numpy()


@dataclass(frozen=True)
class Histogram:
    """Counts of uint64 codes, less the fewest low bits that leave MAX_CELLS cells.

    Cells are spent only where there are values, so an outlier costs the others no precision, and a
    feature with few distinct values is counted exactly.
    """

    cells: np.ndarray
    counts: np.ndarray
    shift: int

    @classmethod
    def of(cls, codes: np.ndarray, counts: np.ndarray | None = None, shift: int = 0) -> "Histogram":
        if counts is None:
            codes, counts = np.unique(codes, return_counts=True)
        if len(codes) > MAX_CELLS:
            differences = np.partition(codes[1:] ^ codes[:-1], -MAX_CELLS)
            shift = max(shift, int(differences[-MAX_CELLS]).bit_length())
        cells, starts = np.unique(codes >> np.uint64(shift) << np.uint64(shift), return_index=True)
        return cls(cells, np.add.reduceat(counts, starts), shift)

    def __add__(self, other: "Histogram") -> "Histogram":
        codes, counts = np.concatenate([self.cells, other.cells]), np.concatenate([self.counts, other.counts])
        order = np.argsort(codes, kind="stable")
        return Histogram.of(codes[order], counts[order], max(self.shift, other.shift))
