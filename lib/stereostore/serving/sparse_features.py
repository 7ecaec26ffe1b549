"""Features for a model that sums an embedding for each of a row's columns, as LightFM and factorisation machines do.

Such a model gives a block of columns a weight in proportion to its length, and a column that is on every row acts as
noise shared by all. So each block has unit length, and the dense, signed columns are left out.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.arrays import compact, normalised, scaled
from stereostore.kernels import top_k
from stereostore.serving.matrices import Matrix, coordinates, to_csr
from stereostore.serving.requests import Entity, Id, check_flag
from stereostore.serving.snapshot import ReleaseSnapshot

FIRST_SPARSE_COLUMN = {"labels": 0, "category": 0, "text": 0, "number": 1}
"""A number's raw columns start with its scaled value. Those of a location or a vector are all dense."""
TASTE_STEREOTYPES = 10
"""As many as an item has similar items by default. A whole taste has dozens, which makes training much slower."""
Block = tuple[sp.csr_array, list[str]]


def sparse_features(snapshot: ReleaseSnapshot, entity: Entity, ids: Iterable[Id] | None, learned: bool) -> Matrix:
    check_flag("learned", learned)
    found = coordinates(snapshot, entity, ids, "both")
    blocks = list(_metadata(snapshot, entity, found))
    if learned:
        wanted = snapshot.typed_ids(entity, found.ids or [])
        blocks.append(_similar_items(snapshot, wanted) if entity == "item" else _tastes(snapshot, wanted))
    values = compact(sp.hstack([normalised(block, 2) for block, _ in blocks], format="csr"))
    return found._replace(values=values, columns=[name for _, names in blocks for name in names])


def _metadata(snapshot: ReleaseSnapshot, entity: Entity, found: Matrix) -> Iterator[Block]:
    """The stereotypes, and then each feature's raw columns."""
    encoder = snapshot.encoder(entity)
    width = len(encoder.names())
    yield found.values[:, :width], found.columns[:width]
    for name, span in encoder.spans("raw").items():
        if (first := FIRST_SPARSE_COLUMN.get(encoder.specs[name].type)) is not None:
            columns = slice(width + span.start + first, width + span.stop)
            yield found.values[:, columns], found.columns[columns]


def _similar_items(snapshot: ReleaseSnapshot, ids: pa.Array) -> Block:
    """A column for each item of the catalogue, through which a new item shares in what its neighbours have learned."""
    catalogue = snapshot.item_ids()
    pairs = snapshot.read("similar_items", None, ["item_id", "similar_item_id", "score"])
    pairs = pairs.filter(pc.field("item_id").isin(catalogue) & pc.field("similar_item_id").isin(catalogue))
    cells = tuple(pc.index_in(pairs[name], catalogue).to_numpy() for name in ("item_id", "similar_item_id"))
    scores = sp.csr_array((pairs["score"].to_numpy().clip(0), cells), shape=(len(catalogue), len(catalogue)))
    return scores[pc.index_in(ids, catalogue).to_numpy()], [f"similar to {item}" for item in catalogue.to_pylist()]


def _tastes(snapshot: ReleaseSnapshot, ids: pa.Array) -> Block:
    """The stereotypes that most set each user apart. One that all users have had counts for less."""
    rows, names = snapshot.read("user_activity"), snapshot.encoder("item").names()
    tastes = to_csr(rows["taste_indices"], rows["taste_values"], len(names))
    tastes = scaled(tastes, columns=1 / np.sqrt(tastes.sum(axis=0).clip(np.finfo(np.float32).tiny)))
    # A user who came after the last full run has no row, and takes an empty one that is put last.
    tastes.resize(len(rows) + 1, len(names))
    places = pc.index_in(ids, rows["user_id"]).fill_null(len(rows)).to_numpy()
    return top_k(tastes[places], TASTE_STEREOTYPES), [f"taste for {name}" for name in names]
