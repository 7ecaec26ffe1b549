"""Lists on demand, from one snapshot: of items for a user or like an item, and of users for an item."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from stereostore.data import Features, Users
from stereostore.errors import InputError
from stereostore.model import TIERS, Lists, related
from stereostore.serving.requests import check_flag
from stereostore.serving.snapshot import ReleaseSnapshot
from stereostore.stereotypes.rows import FEATURE_COLUMNS, features, flatten
from stereostore.values.records import as_records

AUDIENCE_CANDIDATES = 5000
"""The model scores the users whose embeddings are nearest the item's: this many, or more for a longer audience."""
SCORED_AT_ONCE = 5000
"""The users whose histories are in memory together."""


def recommend(snapshot: ReleaseSnapshot, user: Users, n: Any, new: bool, allowed: np.ndarray | None) -> pd.DataFrame:
    check_flag("new", new)
    model, n = snapshot.bundle.model, _length(snapshot, n)
    handed_over = not new and model.handed_over(user)[0]
    found = Lists.empty(1, 1) if handed_over else model.recommend(user, n, allowed, new=bool(new))
    return snapshot.items.frame(found, tier=TIERS[model.tiers(user)[0]])


def similar(snapshot: ReleaseSnapshot, item: Any, n: Any, allowed: np.ndarray | None) -> pd.DataFrame:
    model, n = snapshot.bundle.model, _length(snapshot, n)
    return snapshot.items.frame(related.similar(model, _known_or_described(snapshot, item), n, allowed))


def audience(snapshot: ReleaseSnapshot, item: Any, n: Any) -> pd.DataFrame:
    model, item, n = snapshot.bundle.model, _known_or_described(snapshot, item), _length(snapshot, n)
    candidates = _nearest_users(snapshot, related.item_embeddings(model, item)[0], max(AUDIENCE_CANDIDATES, 2 * n))
    parts = []
    for start in range(0, len(candidates) + 1, SCORED_AT_ONCE):
        ids, users = snapshot.users(candidates[start : start + SCORED_AT_ONCE])
        if not len(users):
            scores, free = np.zeros(0, np.float32), np.zeros(0, bool)
        elif isinstance(item, Features):
            scores, free = model.score_new(users, item), np.ones(len(users), bool)
        else:
            new = bool(model.retriever.pools[1].member[item[0]])
            scores = model.score_new(
                users, np.tile(item, (len(users), 1)) if new else snapshot.bundle.items.features.take(item)
            )
            free = model.barred(users)[:, item].sum(axis=1) == 0
        parts.append(pd.DataFrame({"user_id": ids.to_numpy(), "score": expit(scores.ravel()), "key": users.keys})[free])
    found = pd.concat(parts).sort_values(["score", "key"], ascending=[False, True], ignore_index=True)[:n]
    return _numbered(found, "user_id")


def rank(snapshot: ReleaseSnapshot, user: Users, items: Any) -> pd.DataFrame:
    rows, model = as_records(items), snapshot.bundle.model
    scores = model.score_new(user, snapshot.encoded("item", rows))[0] if rows else np.zeros(0, np.float32)
    found = pd.DataFrame({"item_id": [row.get("item_id") for row in rows], "score": scores})
    if isinstance(items, pd.DataFrame):
        found.index = items.index
    return _numbered(found.sort_values("score", ascending=False, kind="stable"), "item_id")


def _length(snapshot: ReleaseSnapshot, n: Any) -> int:
    if n is None:
        return snapshot.bundle.model.settings.list_length
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 1:
        raise InputError(f"`n`, the length of the list, is a whole number of 1 or more, not {n!r}.")
    return int(n)


def _numbered(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    return rows.assign(rank=np.arange(1, len(rows) + 1, dtype=np.int32))[["rank", key, "score"]]


def _known_or_described(snapshot: ReleaseSnapshot, item: Any) -> np.ndarray | Features:
    """An item's position in the bundle, or else its features: from its metadata, or from a later run's coordinates."""
    if isinstance(item, Mapping | pd.Series | pd.DataFrame | pa.Table):
        if (found := snapshot.encoded("item", item)).raw.shape[0] != 1:
            raise InputError("Give the id or the metadata of one item.")
        return found
    if (position := snapshot.items.positions([item], "item"))[0] >= 0:
        return position
    wanted = snapshot.typed_ids("item", [item])
    if not snapshot.store:
        raise snapshot.lacks("item", wanted)
    return features(snapshot.encoder("item"), snapshot.lookup("item_coordinates", wanted, FEATURE_COLUMNS))


def _nearest_users(snapshot: ReleaseSnapshot, embedding: np.ndarray, size: int) -> pa.ChunkedArray:
    """Streams the users' embeddings, which need not fit in memory."""
    scanner, ids, scores = snapshot.scan("user_embeddings", None, ["user_id", "embedding"]), [], [np.zeros(0)]
    for batch in scanner.to_batches():
        ids.append(batch["user_id"])
        scores.append(flatten(batch["embedding"])[1].to_numpy().reshape(len(batch), len(embedding)) @ embedding)
    nearest = np.argsort(-np.concatenate(scores), kind="stable")[:size]
    return pa.chunked_array(ids, scanner.projected_schema.types[0]).take(np.sort(nearest))
