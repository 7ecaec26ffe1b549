"""From the rows of the store's tables to a catalogue and its users."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.arrays import from_rows, pointers
from stereostore.data import Circle, Features, History, Items, Users, hash_ids
from stereostore.stereotypes import Encoder
from stereostore.stereotypes.rows import features, flatten, to_numpy


class Shelf:
    """Finds the positions of item ids in a catalogue, in a time that does not grow with it."""

    def __init__(self, items: Items, keys: np.ndarray) -> None:
        self.items, self.keys = items, keys

    @classmethod
    def of(cls, encoder: Encoder, rows: pa.Table) -> "Shelf":
        """From item_id, the FEATURE_COLUMNS, count, available and variant."""
        keys = hash_ids(rows["item_id"])
        order = np.argsort(keys)
        rows = rows.take(order)
        groups = pc.dictionary_encode(rows["variant"].combine_chunks()).indices.fill_null(-1).to_numpy()
        variants = np.where(groups < 0, np.arange(len(rows)), groups.astype(int) + len(rows))
        counts, available = rows["count"].to_numpy(), rows["available"].to_numpy()
        return cls(
            Items(rows["item_id"].combine_chunks(), features(encoder, rows), counts, available, variants), keys[order]
        )

    def positions(self, ids: pa.Array) -> np.ndarray:
        """-1 for an id that the catalogue lacks."""
        distinct = pc.dictionary_encode(ids)
        keys = hash_ids(distinct.dictionary)
        if not len(self.keys):
            return np.full(len(ids), -1)
        found = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == keys, found, -1)[distinct.indices.to_numpy()]

    def users(self, found: Features, rows: pa.Table) -> Users:
        """From user_id; the lists items, ratings, weights and times; and perhaps a circle of (friend_id, items)."""
        indptr, ids = flatten(rows["items"])
        ratings, weights, times = (to_numpy(flatten(rows[name])[1]) for name in ("ratings", "weights", "times"))
        history = History(indptr, self.positions(ids), ratings, weights, times, len(self.items))
        circle = self._circle(rows["circle"]) if "circle" in rows.column_names else None
        return Users(hash_ids(rows["user_id"]), found, history.where(history.items >= 0), circle)

    def _circle(self, column: pa.ChunkedArray) -> Circle:
        indptr, friends = flatten(column)
        _, first, columns = np.unique(hash_ids(friends.field("friend_id")), return_index=True, return_inverse=True)
        starts, ids = flatten(friends.field("items").take(first))
        items = self.positions(ids)
        starts = pointers(items >= 0)[starts]
        return Circle(_flags(indptr, columns, len(first)), _flags(starts, items[items >= 0], len(self.items)))


def _flags(indptr: np.ndarray, columns: np.ndarray, width: int) -> sp.csr_array:
    return from_rows(np.ones(len(columns), np.float32), columns, indptr, width).sorted_indices()
