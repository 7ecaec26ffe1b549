"""How the last lists fared against the events that have arrived since they were made."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import compact
from stereostore.data import Dataset, positions_of
from stereostore.data.metrics import CUTOFF, list_metrics
from stereostore.model.rows import log_of
from stereostore.store.release import Release
from stereostore.store.store import Store

MOST_USERS = 200_000
"""The users are in order of hash, so the first ones are a fair sample."""


def score_last_lists(store: Store, parent: Release, data: Dataset, user_ids: pa.Array) -> dict[str, float]:
    """Over the users who had a list and have done something since. An event is new by its content, however late."""
    if "recommendations" not in parent.parts or parent.id_types["user"] != (
        "bigint" if pa.types.is_integer(user_ids.type) else "string"
    ):
        return {}
    ids, keys = user_ids[:MOST_USERS], data.users.keys[:MOST_USERS]
    state = store.scan(parent, "user_state", ("user_id", ids)).to_table()
    indptr, had, log = log_of(state)
    signs = 1.0 - 2 * np.asarray(log.get("undoes", np.zeros(len(had))))
    users, items = np.repeat(positions_of(state["user_id"], keys), np.diff(indptr)), data.items.positions(had)
    shape, known = (len(keys), len(data.items)), items >= 0
    before = sp.csr_array((signs[known], (users[known], items[known])), shape=shape)
    events = data.events.take(np.arange(len(keys)))
    now = sp.csr_array((1.0 - 2 * events.undoes, (events.rows, events.items)), shape=shape)
    truth = compact(now > before)

    active = np.flatnonzero(np.diff(truth.indptr))
    rows = store.scan(parent, "recommendations", ("user_id", ids.take(active))).to_table()
    rows = rows.filter(rows["rank"].to_numpy() <= CUTOFF)
    if not len(rows):
        return {}
    lists, listed = np.full((len(keys), CUTOFF), -1), positions_of(rows["user_id"], keys)
    lists[listed, rows["rank"].to_numpy() - 1] = data.items.positions(rows["item_id"])
    served = np.unique(listed)
    found = list_metrics(lists[served], truth[served], [CUTOFF])
    wanted = np.unique(truth[served].indices)
    figures = {name: found[name].mean() for name in ("hit_rate_at_10", "ndcg_at_10")}
    figures |= {"users": len(served), "coverage": np.isin(wanted, lists[served]).mean()}
    return {f"last_lists/{name}": float(value) for name, value in figures.items()}
