"""Users' events, and the histories that they add up to. Both are laid out like a CSR matrix, a row a user."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import from_rows, indptr_of, positions_in_rows

EVENT_COLUMNS = {
    "rating": (np.float32, np.nan),
    "weight": (np.float32, 1.0),
    "time": (np.float64, np.nan),
    "hides": (np.bool_, True),
    "undoes": (np.bool_, False),
}
"""The type of each column of a log, and its value where the log has none."""


@dataclass(frozen=True)
class ByUser:
    """Entries by user, earliest first. An absent rating or time is NaN."""

    indptr: np.ndarray
    n_items: int
    items: np.ndarray
    ratings: np.ndarray
    weights: np.ndarray
    times: np.ndarray
    """Epoch seconds, or only an order within each user: see `Dataset.timed`."""
    hides: np.ndarray
    """Whether the entry bars the item from the user's lists."""

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr)

    @property
    def rows(self) -> np.ndarray:
        """The user of each entry."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def positions(self) -> np.ndarray:
        """The place of each entry among its user's, from 0."""
        return positions_in_rows(self.lengths)

    @property
    def positions_from_end(self) -> np.ndarray:
        return np.repeat(self.indptr[1:], self.lengths) - np.arange(1, len(self.items) + 1)

    def matrix(self, values: np.ndarray | None = None) -> sp.csr_array:
        """(users, items), holding `values` or ones, with each row's entries in order of time."""
        data = np.ones(len(self.items), np.float32) if values is None else values.astype(np.float32)
        return from_rows(data, self.items.copy(), self.indptr.copy(), self.n_items)

    def where(self, keep: np.ndarray) -> Self:
        """The same users, with only the entries that the mask keeps."""
        return self if keep.all() else self._select(indptr_of(keep)[self.indptr], np.flatnonzero(keep))

    def latest(self, n: int) -> Self:
        """With only each user's last n entries."""
        return self if self.lengths.max(initial=0) <= n else self.where(self.positions_from_end < n)

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        return self._select(indptr_of(lengths), np.repeat(self.indptr[rows], lengths) + positions_in_rows(lengths))

    def _select(self, indptr: np.ndarray, index: np.ndarray) -> Self:
        return replace(self, indptr=indptr, **{one.name: getattr(self, one.name)[index] for one in fields(self)[2:]})


@dataclass(frozen=True)
class History(ByUser):
    """Each user's distinct items, with the time and the rating of the latest event, and the sum of the weights."""

    counts: np.ndarray
    """The number of distinct times at which the user had the item."""
    first_times: np.ndarray

    def liked(self, liked_from: float | None) -> Self:
        """Without the items whose rating is not praise. An item with no rating is liked."""
        return self if liked_from is None else self.where(~(self.ratings < np.float32(liked_from)))


@dataclass(frozen=True)
class Events(ByUser):
    """A log. An item may come many times for one user."""

    undoes: np.ndarray
    """Whether the event cancels the user's latest earlier purchase of the item, as a return does.

    A purchase is an event that hides the item or, where none of the pair's does, one of the heaviest.
    """

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, log: Mapping[str, pa.Array], shape: tuple[int, int]) -> Self:
        """From the positions of each event's user and item, and any of the EVENT_COLUMNS, in any order of rows."""
        events = cls.in_order(indptr_of(np.bincount(users, minlength=shape[0])), items, log, shape[1])
        # Events of one moment go by a hash of the pair, and a pair's by rating and weight, with any undoing last.
        pairs = pd.util.hash_array(users.astype(np.int64) * shape[1] + items) >> np.uint64(20) << np.uint64(20)
        ratings = np.unique(np.nan_to_num(events.ratings, nan=-np.inf), return_inverse=True)[1].clip(max=2**18 - 1)
        ties = pairs | (events.undoes * 2**19 + ratings * 2 + events.hides).astype(np.uint64)
        order = np.lexsort([events.weights, ties]) if (events.weights != 1).any() else np.argsort(ties)
        if not np.isnan(events.times).all():
            order = order[np.argsort(np.nan_to_num(events.times, nan=-np.inf)[order], kind="stable")]
        by_user = np.sort(users[order].astype(np.int64) << 36 | np.arange(len(order)))
        return events._select(events.indptr, order[by_user & 2**36 - 1])

    @classmethod
    def in_order(cls, indptr: np.ndarray, items: np.ndarray, log: Mapping[str, pa.Array], n_items: int) -> Self:
        """From events that are already by user, earliest first."""

        def column(name: str, kind: type, default: object) -> np.ndarray:
            if name not in log:
                return np.full(len(items), default, kind)
            values = log[name].cast(pa.from_numpy_dtype(kind), safe=False).fill_null(default)
            return np.require(values.to_numpy(zero_copy_only=False), kind, ("C", "W"))

        columns = (column(name, *layout) for name, layout in EVENT_COLUMNS.items())
        return cls(indptr, n_items, np.require(items, np.int32, ("C", "W")), *columns)

    def history(self) -> History:
        from stereostore.data.merge import merge_events

        return History(*merge_events(self))
