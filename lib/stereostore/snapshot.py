"""The input tables in memory, before any definition: what an experiment splits and encodes."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.data import Dataset, Events, Features, History, Items, friend_links, hash_ids, positions_of
from stereostore.data.history import EVENT_COLUMNS


@dataclass(frozen=True)
class Snapshot:
    """`items` and `users` hold an id column, then typed metadata by feature name, in order of `hash_ids`."""

    items: pa.Table
    users: pa.Table
    events: Events
    history: History
    friends: sp.csr_array | None
    timed: bool

    @classmethod
    def of(
        cls, items: pa.Table, users: pa.Table, log: pa.Table, friends: pa.Table | None = None, timed: bool = False
    ) -> "Snapshot":
        """From tables whose first column is the id, and which list every id that `log` and `friends` use.

        `log` has user_id, item_id and any of the EVENT_COLUMNS. `friends` has user_id and friend_id.
        """
        items, users = (table.take(np.argsort(hash_ids(table.column(0)))) for table in (items, users))
        item_keys, keys = hash_ids(items.column(0)), hash_ids(users.column(0))
        columns = {name: log[name] for name in EVENT_COLUMNS if name in log.column_names}
        cells = positions_of(log["user_id"], keys), positions_of(log["item_id"], item_keys)
        events, links = Events.of(*cells, columns, (len(users), len(items))), None
        if friends is not None:
            ends = positions_of(friends["user_id"], keys), positions_of(friends["friend_id"], keys)
            links = friend_links(*ends, len(keys))
        return cls(items, users, events, events.history(), links, timed)

    def where(self, keep: np.ndarray) -> "Snapshot":
        """With only the events that the mask keeps."""
        events = self.events.where(keep)
        return replace(self, events=events, history=events.history())

    def dataset(self, item_features: Features, user_features: Features, **item_fields: np.ndarray) -> Dataset:
        """As training data. `item_fields` are those of `Items`."""
        items = Items.of(self.items.column(0).combine_chunks(), item_features, **item_fields)
        return Dataset.of(items, hash_ids(self.users.column(0)), user_features, self.events, self.friends, self.timed)
