"""Activity features: counts, recency, trend and taste, from the events strictly before a moment.

The night's tables and the point-in-time join call the same functions, so training and serving see the same values.
The windows are fixed, so that a column means the same in every release.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import indptr_of
from stereostore.data import Events
from stereostore.data.splits import DAY

WINDOWS = {"1h": 3600, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
TASTE_EVENTS = 50
"""A taste is the mean over this many of the latest events, which bounds the work for each row of a join."""


class Timeline:
    """Records in order of entity and then time, to be searched as of any moment.

    Args:
        entities: An integer for each record's entity.
        times: Each record's time in epoch seconds. A record with NaN counts as long past.
    """

    def __init__(self, entities: np.ndarray, times: np.ndarray) -> None:
        keys = _sort_keys(entities, np.where(np.isnan(times), np.finfo(np.float64).min, times))
        self.order = np.argsort(keys, kind="stable")
        self._keys = keys[self.order]

    def before(self, entities: np.ndarray, moments: np.ndarray | float) -> np.ndarray:
        """For each entity, the place in `order` at which its records before the moment end."""
        return np.searchsorted(self._keys, _sort_keys(entities, moments))


class EventIndex:
    """The events of users or of items.

    Args:
        entities: The user of each event, or its item, as an integer.
        others: The other side of each event, as an integer.
        times: Epoch seconds.
    """

    def __init__(self, entities: np.ndarray, others: np.ndarray, times: np.ndarray) -> None:
        self._timeline = Timeline(entities, times)
        self._entities, self._others, self._times = (part[self._timeline.order] for part in (entities, others, times))

    def counts(self, asked: np.ndarray, moments: np.ndarray | float) -> dict[str, np.ndarray]:
        """Counts, recency and trend for each asked entity, as of its moment. A recency is NaN with no event."""
        before = self._timeline.before
        start, end = before(asked, -np.inf), before(asked, moments)
        pairs = pd.Series(self._entities.astype(np.int64) << 32 | self._others)
        distinct = indptr_of(~pairs.duplicated().to_numpy())
        columns = {"events": end - start, "distinct": distinct[end] - distinct[start]}
        columns |= {f"events_{name}": end - before(asked, moments - span) for name, span in WINDOWS.items()}
        times = np.append(self._times, np.nan)
        for name, place in ("first", start), ("last", end - 1):
            columns[f"days_since_{name}"] = (moments - times[np.where(end > start, place, -1)]) / DAY
        last_week = columns["events_7d"]
        week_before = end - before(asked, moments - 2 * WINDOWS["7d"]) - last_week
        return columns | {"trend": np.log2((last_week + 1) / (week_before + 1))}

    def latest(self, asked: np.ndarray, moments: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The other side of each asked entity's last TASTE_EVENTS events: CSR's `indptr`, and the values."""
        end = self._timeline.before(asked, moments)
        lengths = np.minimum(end - self._timeline.before(asked, -np.inf), TASTE_EVENTS)
        indptr = indptr_of(lengths)
        return indptr, self._others[np.arange(indptr[-1]) + np.repeat(end - indptr[1:], lengths)]


def taste(indptr: np.ndarray, rows: np.ndarray, stereotypes: sp.csr_array) -> dict[str, pa.Array]:
    """The mean of each run of rows of `stereotypes`, as a sparse vector. A row of -1 counts as an empty vector."""
    lengths = np.diff(indptr)
    shares = np.repeat(1 / np.maximum(lengths, 1), lengths).astype(np.float32)
    known = rows >= 0
    entries = shares[known], rows[known], indptr_of(known)[indptr]
    mean = (sp.csr_array(entries, shape=(len(lengths), stereotypes.shape[0])) @ stereotypes).sorted_indices()
    offsets = mean.indptr.astype(np.int32)
    return {
        "taste_indices": pa.ListArray.from_arrays(offsets, mean.indices.astype(np.int32)),
        "taste_values": pa.ListArray.from_arrays(offsets, mean.data.astype(np.float32)),
    }


def as_table(columns: dict[str, np.ndarray | pa.Array]) -> pa.Table:
    """The features as Arrow, with NaN as null."""
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


def item_activity(history: Events, item_ids: pa.Array, now: float, timed: bool) -> pa.Table:
    """The table `item_activity`, from the events of all users.

    Args:
        history: Events by user, not merged by pair. Its items are positions in `item_ids`.
        item_ids: The catalogue.
        now: The release's date, in epoch seconds.
        timed: Whether the log has real times. Without them, the columns that need them are null.
    """
    activity = EventIndex(history.items, history.rows, _times(history, timed))
    return _nightly("item_id", item_ids, activity.counts(np.arange(len(item_ids)), now), timed)


def user_activity(history: Events, user_ids: pa.Array, stereotypes: sp.csr_array, now: float, timed: bool) -> pa.Table:
    """The table `user_activity`, for any batch of users.

    Args:
        history: Events by user, earliest first and not merged by pair. Its items are rows of `stereotypes`.
        user_ids: The id of each user of `history`.
        stereotypes: (items, stereotypes) coordinates.
        now: The release's date, in epoch seconds.
        timed: Whether the log has real times. Without them, the columns that need them are null.
    """
    activity, users = EventIndex(history.rows, history.items, _times(history, timed)), np.arange(len(user_ids))
    columns = activity.counts(users, now) | taste(*activity.latest(users, now), stereotypes)
    return _nightly("user_id", user_ids, columns, timed)


def _nightly(key: str, ids: pa.Array, columns: dict, timed: bool) -> pa.Table:
    for name, values in columns.items():
        if not timed and name.startswith(("events_", "days_", "trend")):
            columns[name] = pa.nulls(len(ids), pa.from_numpy_dtype(values.dtype))
    return as_table(columns).add_column(0, key, ids)


def _times(history: Events, timed: bool) -> np.ndarray:
    """With no real times, every event counts as long past, and they keep their order."""
    return history.times if timed else np.full(len(history.times), np.nan)


def _sort_keys(entities: np.ndarray, times: np.ndarray | float) -> np.ndarray:
    """NumPy orders complex numbers by their real part and then their imaginary one, which makes a two-column key."""
    keys = entities.astype(np.complex128)
    keys.imag = times
    return keys
