"""What the night asks of an entity's rows: which have changed, and what they hold. Each works on any share of ids."""

import operator
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.stereotypes.feature import contiguous
from stereostore.stereotypes.rows import flatten


def among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> np.ndarray:
    """Whether each value is one of the others."""
    return np.asarray(pc.is_in(values, contiguous(others).cast(values.type)), bool)


def changed_ids(key: str, current: pa.Table, before: pa.Table, deleted: pa.Table) -> pa.Table:
    """Find the rows that are new or edited, and the ids that are gone.

    An item that had a metadata row and lost it is gone, although old interactions still name it.

    Args:
        key: `item_id` or `user_id`.
        current: Tonight's rows, with the key, `listed` and `content_hash`.
        before: The same for the last release.
        deleted: The key and `listed` of the history's deletions.

    Returns:
        The key, `listed` and `deleted` of each change.
    """
    fresh = current.select([key, "listed"]).filter(~among(current["content_hash"], before["content_hash"]))
    stale = before.select([key, "listed"]).filter(~among(before["content_hash"], current["content_hash"]))
    if key == "item_id":
        for earlier in stale, deleted:
            withdrawn = among(fresh[key], earlier.filter(earlier["listed"])[key]) & ~np.asarray(fresh["listed"], bool)
            fresh = fresh.filter(~withdrawn)
    gone = stale.filter(~among(stale[key], fresh[key])).cast(fresh.schema)
    return pa.concat_tables([fresh, gone]).append_column("deleted", [np.arange(len(fresh) + len(gone)) >= len(fresh)])


@dataclass(frozen=True)
class Statistics:
    """Counts over the rows of a coordinate table."""

    rows: int
    entries: int
    """The stored values of the sparse vectors."""
    stereotypes: np.ndarray
    """How many rows have each stereotype."""
    flagged: Counter[tuple[str, str]]
    """How many rows have each feature `missing`, and `unknown`."""

    COLUMNS = ("indices", "raw_indices", "missing", "unknown")

    @classmethod
    def of(cls, width: int, rows: pa.Table) -> "Statistics":
        """From the COLUMNS, under an encoder with `width` stereotypes."""
        found = {column: flatten(rows[column])[1] for column in cls.COLUMNS}
        flagged = {
            (kind, one["values"]): one["counts"]
            for kind in ("missing", "unknown")
            for one in found[kind].value_counts().to_pylist()
        }
        counts = np.bincount(found["indices"].to_numpy(), minlength=width)
        return cls(len(rows), len(found["indices"]) + len(found["raw_indices"]), counts, Counter(flagged))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*map(operator.add, vars(self).values(), vars(other).values()))
