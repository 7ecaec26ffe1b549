"""Between the rows of the store's tables and the data that models take. The night and the reader share it."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.arrays import from_rows, indptr_of
from stereostore.data import Dataset, Events, Items, SocialGraph, Users, friend_links, hash_ids, positions_of
from stereostore.data.history import EVENT_COLUMNS
from stereostore.stereotypes import Definition, Encoder
from stereostore.stereotypes.rows import FEATURE_COLUMNS, features, flatten, list_array

STATE_LISTS = {"rating": "ratings", "weight": "weights", "time": "times", "hides": "hides", "undoes": "undoes"}
"""The list in `user_state` that holds each column of the log."""


def in_key_order(rows: pa.Table, *mentioned: pa.ChunkedArray) -> tuple[pa.Table, np.ndarray]:
    """Rows whose first column is an id, with a null row for each mentioned id that they lack, and their keys."""
    ids = rows.column(0)
    for column in mentioned:
        if len(absent := pc.unique(column.filter(pc.invert(pc.is_in(column, ids))))):
            extra = pa.table({rows.column_names[0]: absent.cast(ids.type)})
            rows = pa.concat_tables([rows, extra], promote_options="default")
            ids = rows.column(0)
    keys = hash_ids(ids)
    order = np.argsort(keys)
    return rows.take(order).combine_chunks(), keys[order]


def catalogue(encoder: Encoder, rows: pa.Table) -> Items:
    """From item coordinates in key order. An item that has only interactions left is not available."""
    groups = pc.dictionary_encode(rows["variant"].combine_chunks()).indices.fill_null(-1).to_numpy()
    variants = np.where(groups < 0, np.arange(len(rows)), groups.astype(int) + len(rows))
    dates = rows["listed_at"] if "listed_at" in rows.column_names else pa.nulls(len(rows), pa.float64())
    if pa.types.is_timestamp(dates.type):
        dates = pc.divide(dates.cast(pa.timestamp("us", "UTC")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    return Items.of(
        rows["item_id"].combine_chunks(),
        features(encoder, rows),
        available=rows["available"].fill_null(False).to_numpy(),
        variants=np.unique(variants, return_inverse=True)[1],
        listed_at=dates.to_numpy(zero_copy_only=False),
        **column_kinds(encoder),
    )


def column_kinds(encoder: Encoder) -> dict[str, np.ndarray]:
    """The fields of `Items` that describe its columns."""

    def of_types(vector: Literal["stereotypes", "raw"], *types: str) -> np.ndarray:
        spans = encoder.spans(vector)
        wanted = np.array([encoder.specs[name].type in types for name in spans], bool)
        return np.repeat(wanted, np.array([span.stop - span.start for span in spans.values()], int))

    return {"is_word": of_types("raw", "text"), "is_group": of_types("stereotypes", "labels", "category", "text")}


def dataset(
    definition: Definition, items: pa.Table, users: pa.Table, log: pa.Table, friends: pa.Table | None, timed: bool
) -> tuple[Dataset, pa.Table, pa.Table]:
    """The data, and the rows of the items and of the users in its order.

    `items` and `users` are coordinates. `log` has user_id, item_id and any of the EVENT_COLUMNS, and `friends` has
    user_id and friend_id. The rows may come in any order.
    """
    items, _ = in_key_order(items, log["item_id"])
    users, keys = in_key_order(users, log["user_id"], *([] if friends is None else friends.columns))
    found = catalogue(definition.item, items)
    columns = {name: log[name] for name in EVENT_COLUMNS if name in log.column_names}
    cells = positions_of(log["user_id"], keys), found.positions(log["item_id"])
    events = Events.of(*cells, columns, (len(keys), len(found)))
    links = None
    if friends is not None:
        links = friend_links(positions_of(friends[0], keys), positions_of(friends[1], keys), len(keys))
    return Dataset.of(found, keys, features(definition.user, users), events, links, timed), items, users


def state_rows(data: Dataset, users: pa.Table, rows: slice) -> pa.Table:
    """Some rows of `user_state`: each user's coordinates, events in order, and friends."""
    positions, ids = np.arange(len(users))[rows], users["user_id"].combine_chunks()
    events, links = data.events.take(positions), data.users.friends.links[rows] if data.users.friends else None
    state = users.select(["user_id", *(name for name in FEATURE_COLUMNS if name in users.column_names)])[rows]
    state = state.append_column("items", list_array(events.indptr, data.items.ids.take(events.items)))
    for name in STATE_LISTS.values():
        values = getattr(events, name)
        values = pa.array(values if values.dtype == bool else values.astype(float), from_pandas=True)
        state = state.append_column(name, list_array(events.indptr, values))
    indptr, friends = (np.zeros(len(positions) + 1), np.arange(0)) if links is None else (links.indptr, links.indices)
    return state.append_column("friends", list_array(indptr, ids.take(friends)))


def log_of(state: pa.Table) -> tuple[np.ndarray, pa.Array, dict[str, pa.Array]]:
    """The events in rows of `user_state`: where each user's start, their item ids, and the log's other columns."""
    indptr, ids = flatten(state["items"])
    lists = {name: flatten(state[own])[1] for name, own in STATE_LISTS.items() if own in state.column_names}
    return indptr, ids, {name: values for name, values in lists.items() if len(values) == len(ids)}


def users_of(encoder: Encoder, items: Items, state: pa.Table, friends: pa.Table | None = None) -> Users:
    """From rows of `user_state`, and the rows of those whom their `friends` name. Unknown items are left out."""

    def history(rows: pa.Table) -> Events:
        indptr, ids, log = log_of(rows)
        events = Events.in_order(indptr, items.positions(ids), log, len(items))
        return events.where(events.items >= 0)

    users = Users(hash_ids(state["user_id"]), features(encoder, state), history(state).history())
    if friends is None or not len(friends):
        return users
    friends, keys = in_key_order(friends)
    indptr, named = flatten(state["friends"])
    columns = positions_of(named, keys)
    links = from_rows(np.ones((columns >= 0).sum()), columns[columns >= 0], indptr_of(columns >= 0)[indptr], len(keys))
    return replace(users, friends=SocialGraph(links.sorted_indices(), history(friends).history()))
