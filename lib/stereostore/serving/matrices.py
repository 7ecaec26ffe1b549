"""Coordinates, stored or encoded on demand, as SciPy matrices with named rows and columns."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import from_rows
from stereostore.data import Features
from stereostore.errors import InputError
from stereostore.serving.requests import Entity, Id, check_choice
from stereostore.serving.snapshot import ReleaseSnapshot
from stereostore.stereotypes.rows import FEATURE_COLUMNS, features, flatten, to_numpy
from stereostore.values.records import Metadata

Vector = Literal["stereotypes", "raw", "both"]


class Matrix(NamedTuple):
    """Sparse features with the names of their rows and columns."""

    values: sp.csr_array
    ids: list[Id] | None
    columns: list[str]
    definition_id: str

    def to_frame(self) -> pd.DataFrame:
        """Dense, so for a few rows."""
        return pd.DataFrame(self.values.toarray(), self.ids, self.columns)


def to_csr(indices: Iterable, values: Iterable, width: int) -> sp.csr_array:
    """A pair of list columns, such as `item_indices` and `item_values`, as a matrix. A null is a row of zeros.

    Args:
        indices: Each row's columns.
        values: Each row's values.
        width: The number of columns, such as `len(reader.definition.item.names())`.

    >>> stereostore.to_csr([[0, 2], None], [[1, 0.5], None], 3).toarray().tolist()
    [[1.0, 0.0, 0.5], [0.0, 0.0, 0.0]]
    """
    indptr, columns = flatten(pa.array(indices, pa.list_(pa.int32()), from_pandas=True))
    ends, numbers = flatten(pa.array(values, pa.list_(pa.float32()), from_pandas=True))
    if not np.array_equal(indptr, ends) or not ((to_numpy(columns) >= 0) & (to_numpy(columns) < width)).all():
        raise InputError(f"Each row needs as many values as indices, and its indices must lie below {width}.")
    return from_rows(to_numpy(numbers), to_numpy(columns), indptr, width)


def coordinates(snapshot: ReleaseSnapshot, entity: Entity, ids: Iterable[Id] | None, vector: Vector) -> Matrix:
    check_choice("vector", vector, Vector)
    encoder, wanted = snapshot.encoder(entity), None if ids is None else snapshot.typed_ids(entity, ids)
    table, key = f"{entity}_coordinates", f"{entity}_id"
    if entity == "item" and not snapshot.store:
        items = snapshot.bundle.items
        wanted = items.ids.sort() if wanted is None else wanted
        if ((positions := items.positions(wanted)) < 0).any():
            raise snapshot.lacks("item", wanted.filter(positions < 0))
        return _matrix(snapshot, entity, items.features.take(positions), vector, wanted.to_pylist())
    if wanted is None:
        rows = snapshot.read(table, None, [key, *FEATURE_COLUMNS]).sort_by(key)
    else:
        rows = snapshot.lookup(table, wanted, FEATURE_COLUMNS)
    return _matrix(snapshot, entity, features(encoder, rows), vector, rows[key].to_pylist())


def encode(snapshot: ReleaseSnapshot, entity: Entity, rows: Metadata, vector: Vector) -> Matrix:
    check_choice("vector", vector, Vector)
    return _matrix(snapshot, entity, snapshot.encoded(entity, rows), vector, None)


def _matrix(snapshot: ReleaseSnapshot, entity: Entity, found: Features, vector: Vector, ids: list[Id] | None) -> Matrix:
    return Matrix(found.view(vector), ids, snapshot.encoder(entity).names(vector), snapshot.definition.id)
