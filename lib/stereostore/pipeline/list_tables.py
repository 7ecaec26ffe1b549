"""The model's results as the rows of the store's tables, a part at a time, so that no table is ever whole in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from stereostore import activity
from stereostore.arrays import unit
from stereostore.data import Dataset
from stereostore.model import TIERS, Lists, TwoStage, batch, related, rows
from stereostore.model.compute import Compute
from stereostore.research.served import context_tables
from stereostore.stereotypes.rows import list_array

BATCH_ROWS = 200_000


def model_tables(
    model: TwoStage,
    data: Dataset,
    user_ids: pa.Array,
    served: list[batch.Served],
    audiences: Lists,
    release_id: str,
    compute: Compute,
) -> Iterator[tuple[str, pa.RecordBatchReader]]:
    item_ids, tiers = data.items.ids, model.tiers(data.users)
    user_parts, item_parts = batch.parts_of(len(user_ids)), batch.parts_of(len(item_ids))

    def stamped(table: pa.Table, users: np.ndarray | None = None) -> pa.Table:
        if users is not None:
            table = table.append_column("tier", pa.array(TIERS).take(tiers[users]))
        return table.append_column("release_id", pa.repeat(release_id, len(table)))

    def of_users(lists: Lists, part: slice) -> pa.Table:
        table, owners, _ = _long(lists, "user_id", user_ids[part], "item_id", item_ids)
        return stamped(table, part.start + owners)

    yield "recommendations", _stream(map(of_users, (one.main for one in served), user_parts))
    yield "new_item_recommendations", _stream(map(of_users, (one.new for one in served), user_parts))
    table, _, users = _long(audiences, "item_id", item_ids.filter(model.retriever.pools[1].member), "user_id", user_ids)
    yield "item_audiences", _stream([stamped(table, users)])
    alike = zip(batch.similar_items(model, compute), item_parts, strict=True)
    yield (
        "similar_items",
        _stream(stamped(_long(one, "item_id", item_ids[part], "similar_item_id", item_ids)[0]) for one, part in alike),
    )
    vectors = (related.item_embeddings(model, np.arange(part.start, part.stop)) for part in item_parts)
    for key, ids, parts, found in (
        ("item", item_ids, item_parts, vectors),
        ("user", user_ids, user_parts, (unit(one.embeddings.values()) for one in served)),
    ):
        tables = (
            pa.table({f"{key}_id": ids[part], "embedding": vector_array(one)})
            for part, one in zip(parts, found, strict=True)
        )
        yield f"{key}_embeddings", _stream(map(stamped, tables))
    for name, contexts in context_tables(model, data, user_ids):
        yield name, _stream(contexts)


def data_tables(data: Dataset, users: pa.Table, now: float) -> Iterator[tuple[str, pa.RecordBatchReader]]:
    """The tables that need no model."""
    parts = [slice(start, start + BATCH_ROWS) for start in range(0, max(len(users), 1), BATCH_ROWS)]
    yield "user_state", _stream(rows.state_rows(data, users, part) for part in parts)
    events, ids, items = data.events.where(~data.events.undoes), users["user_id"].combine_chunks(), data.items
    yield "item_activity", _stream([activity.item_activity(events, items.ids, now, data.timed)])
    batches = ((events.take(np.arange(len(ids))[part]), ids[part]) for part in parts)
    yield (
        "user_activity",
        _stream(activity.user_activity(*one, items.features.stereotypes, now, data.timed) for one in batches),
    )


def vector_array(vectors: np.ndarray) -> pa.Array:
    return list_array(np.arange(len(vectors) + 1) * vectors.shape[1], vectors.astype(np.float32).ravel())


def _long(
    lists: Lists, key: str, owners: pa.Array, name: str, ids: pa.Array
) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """A row for each place of each list, and the positions of its two sides."""
    rows, ranks = np.nonzero(lists.items >= 0)
    listed = lists.items[rows, ranks]
    columns = {key: owners.take(rows), "rank": (ranks + 1).astype(np.int32), name: ids.take(listed)}
    return pa.table(columns | {"score": lists.scores[rows, ranks]}), rows, listed


def _stream(tables: Iterable[pa.Table]) -> pa.RecordBatchReader:
    first = next(rest := iter(tables))
    batches = (one for table in chain([first], rest) for one in table.to_batches())
    return pa.RecordBatchReader.from_batches(first.schema, batches)
