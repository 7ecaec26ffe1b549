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
from stereostore.stereotypes.rows import vector_array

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
    item_ids, tiers, parts = data.items.ids, model.tiers(data.users), batch.parts_of(len(user_ids))

    def with_tiers(table: pa.Table, users: np.ndarray) -> pa.Table:
        return _stamped(table.append_column("tier", pa.array(TIERS).take(tiers[users])), release_id)

    def of_users(lists: Lists, part: slice) -> pa.Table:
        table, owners, _ = _long(lists, "user_id", user_ids[part], "item_id", item_ids)
        return with_tiers(table, part.start + owners)

    yield "recommendations", _stream(map(of_users, (one.main for one in served), parts))
    yield "new_item_recommendations", _stream(map(of_users, (one.new for one in served), parts))
    table, _, users = _long(audiences, "item_id", item_ids.filter(model.retriever.pools[1].member), "user_id", user_ids)
    yield "item_audiences", _stream([with_tiers(table, users)])
    vectors = (unit(one.embeddings.values()) for one in served)
    yield from related_tables(model, data, user_ids, vectors, release_id, compute)


def related_tables(
    model: TwoStage,
    data: Dataset,
    user_ids: pa.Array,
    user_vectors: Iterable[np.ndarray],
    release_id: str,
    compute: Compute,
) -> Iterator[tuple[str, pa.RecordBatchReader]]:
    """The tables that show the sources' own state. `user_vectors` go by `batch.parts_of` the users."""
    item_ids, parts = data.items.ids, batch.parts_of(len(data.items))

    def similar(lists: Lists, part: slice) -> pa.Table:
        return _stamped(_long(lists, "item_id", item_ids[part], "similar_item_id", item_ids)[0], release_id)

    def embedded(key: str, ids: pa.Array, vectors: Iterable[np.ndarray]) -> Iterator[pa.Table]:
        for part, found in zip(batch.parts_of(len(ids)), vectors, strict=True):
            yield _stamped(pa.table({key: ids[part], "embedding": vector_array(found)}), release_id)

    yield "similar_items", _stream(map(similar, batch.similar_items(model, compute), parts))
    item_vectors = (related.item_embeddings(model, np.arange(part.start, part.stop)) for part in parts)
    yield "item_embeddings", _stream(embedded("item_id", item_ids, item_vectors))
    yield "user_embeddings", _stream(embedded("user_id", user_ids, user_vectors))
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


def _stamped(table: pa.Table, release_id: str) -> pa.Table:
    return table.append_column("release_id", pa.repeat(release_id, len(table)))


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
