"""Coordinates and activity as of each request's moment, over Arrow tables. Moments are epoch seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.activity import EventIndex, Timeline, as_table, taste
from stereostore.arrays import from_rows
from stereostore.serving.lookup import IdIndex
from stereostore.stereotypes.rows import flatten, to_numpy

TASTE_COLUMNS = ["item_id", "definition_id", "release_id", "valid_from", "deleted", "indices", "values"]
"""What a taste needs of `item_history`."""
TASTE_BATCH = 50_000
"""The requests whose tastes are worked out at once, which bounds the memory."""


def epoch_seconds(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """To the microsecond, as Spark has them. A time with no zone is UTC, and null is NaN."""
    micros = times.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
    return micros.to_numpy(zero_copy_only=False) / 1e6


class CoordinateVersions:
    """The rows of `item_history` or `user_history`, found by id and moment.

    Args:
        history: The table, whose first column is the id.
        earliest: Whether an id's first row also holds before its time.
    """

    def __init__(self, history: pa.Table, earliest: bool) -> None:
        self.rows = history.sort_by([("valid_from", "ascending"), ("release_id", "ascending")])
        self._earliest = earliest
        ids = pc.dictionary_encode(self.rows.column(0).combine_chunks())
        self.ids, self._times = IdIndex(ids.dictionary), epoch_seconds(self.rows["valid_from"])
        self._timeline = Timeline(ids.indices.to_numpy(), self._times)
        self._order = np.append(self._timeline.order, -1)
        self._deleted = np.append(self.rows["deleted"].to_numpy(), True)

    def at(self, entities: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """The row that held for each entity, a position in `ids`, at its moment; -1 if none did."""
        start = self._timeline.before(entities, -np.inf)
        end = self._timeline.before(entities, np.nextafter(np.nan_to_num(moments), np.inf))
        rows = self._order[np.where(end > start, end - 1, start if self._earliest else -1)]
        return np.where(self._deleted[rows] | (entities < 0) | np.isnan(moments), -1, rows)

    def under_definition_of_the_day(self, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """With -1 for the rows of another definition than the one that was live at the moment."""
        codes = np.append(pc.dictionary_encode(self.rows["definition_id"].combine_chunks()).indices.to_numpy(), -1)
        latest = np.maximum(np.searchsorted(self._times, moments, "right") - 1, 0)
        return np.where(codes[rows] == codes[latest], rows, -1)

    def stereotypes(self) -> sp.csr_array:
        indptr, indices = flatten(self.rows["indices"])
        values, columns = to_numpy(flatten(self.rows["values"])[1]), to_numpy(indices)
        return from_rows(values, columns, indptr, columns.max(initial=0) + 1)


def events_of(state: pa.Table) -> pa.Table:
    """One row an event, with `user_id`, `item_id` and `time`, from rows of `user_state`. Returns are left out."""
    indptr, items = flatten(state["items"])
    users = state["user_id"].take(np.repeat(np.arange(len(state)), np.diff(indptr)))
    events = pa.table({"user_id": users, "item_id": items, "time": flatten(state["times"])[1]})
    return events.filter(pc.invert(flatten(state["undoes"])[1].fill_null(False)))


def activity_as_of(
    entity: str, events: pa.Table, ids: pa.Array, moments: np.ndarray, items: CoordinateVersions | None
) -> pa.Table:
    """A row of activity features for each id, from the events before its moment. They are null without either.

    Args:
        entity: `item` or `user`.
        events: As from `events_of`, with all the events of these ids.
        ids: The id of each request.
        moments: The moment of each request.
        items: For users, the items' coordinates, of which their tastes are made.
    """
    own, other = ("item_id", "user_id") if entity == "item" else ("user_id", "item_id")
    entities, others = (pc.dictionary_encode(events[name].combine_chunks()) for name in (own, other))
    activity = EventIndex(entities.indices.to_numpy(), others.indices.to_numpy(), events["time"].to_numpy())
    unanswered = np.isnan(moments) | ids.is_null().to_numpy(zero_copy_only=False)
    asked, moments = IdIndex(entities.dictionary).positions(ids), np.nan_to_num(moments)
    features = as_table(activity.counts(asked, moments))
    if items:
        stereotypes, positions, tastes = items.stereotypes(), items.ids.positions(others.dictionary), []
        for start in range(0, len(ids) + 1, TASTE_BATCH):
            batch = slice(start, start + TASTE_BATCH)
            indptr, latest = activity.latest(asked[batch], moments[batch])
            then = np.repeat(moments[batch], np.diff(indptr))
            rows = items.under_definition_of_the_day(items.at(positions[latest], then), then)
            tastes.append(as_table(taste(indptr, rows, stereotypes)))
        whole = pa.concat_tables(tastes)
        features = pa.table([*features.columns, *whole.columns], features.column_names + whole.column_names)
    return features.take(pa.array(np.arange(len(ids)), mask=unanswered))
