"""Between the rows of the coordinate tables and the matrices that models take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import from_rows, indptr_of
from stereostore.data import Features
from stereostore.stereotypes.encoder import Encoder
from stereostore.stereotypes.feature import assemble, contiguous
from stereostore.values.fields import list_lengths

VECTORS = pa.schema(
    {
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float32()),
        "raw_indices": pa.list_(pa.int32()),
        "raw_values": pa.list_(pa.float32()),
        "point": pa.list_(pa.float64()),
        "dense": pa.list_(pa.float32()),
        "missing": pa.list_(pa.string()),
        "unknown": pa.list_(pa.string()),
    }
)
FEATURE_COLUMNS = VECTORS.names[:6]


def vectors(encoder: Encoder, typed: pa.Table) -> pa.Table:
    """Typed metadata as the columns of VECTORS."""
    blocks, size = encoder.blocks(typed), len(typed)
    found = assemble(list(encoder.features.values()), blocks, size)
    columns = [list_array(m.indptr, values) for m in (found.stereotypes, found.raw) for values in (m.indices, m.data)]
    for part in found.points, found.vectors:
        columns.append(vector_array(np.empty((size, 0)) if part is None else part))
    for flags in [block.missing for block in blocks], [block.unknown for block in blocks]:
        rows, which = np.nonzero(np.array(flags).reshape(len(blocks), size).T)
        names = pa.array(encoder.features, "string").take(which)
        columns.append(list_array(np.searchsorted(rows, np.arange(size + 1)), names))
    return pa.table(columns, VECTORS.names).cast(VECTORS)


def coordinate_rows(
    encoder: Encoder, rows: pa.Table, columns: Mapping[str, str], stamps: Mapping[str, Any]
) -> pa.Table:
    """Rows of a coordinate table, or of its history.

    Args:
        encoder: The entity's encoder.
        rows: The id, then the typed features and any other columns. Rows that are `deleted` get null vectors.
        columns: The name of each feature's typed column.
        stamps: Columns with one value for all the rows.

    Returns:
        The id, the stamps, the VECTORS and the other columns.
    """
    found = vectors(encoder, rows.select(list(columns.values())).rename_columns(list(columns)) if columns else rows)
    if "deleted" in rows.column_names and (deleted := np.asarray(rows["deleted"], bool)).any():
        found = found.take(pa.array(np.arange(len(rows)), mask=deleted))
    key, *others = (name for name in rows.column_names if name not in columns.values())
    first = {key: rows[key]} | {name: pa.repeat(value, len(rows)) for name, value in stamps.items()}
    return pa.table(first | {name: found[name] for name in VECTORS.names} | {name: rows[name] for name in others})


def features(encoder: Encoder, rows: pa.Table) -> Features:
    """From the FEATURE_COLUMNS. A null vector is an empty one, and only those that the encoder fills need be there."""

    def matrix(prefix: str, width: int) -> sp.csr_array:
        indptr, indices = flatten(rows[f"{prefix}indices"])
        return from_rows(to_numpy(flatten(rows[f"{prefix}values"])[1]), to_numpy(indices), indptr, width)

    def array(column: str, width: int, dtype: type) -> np.ndarray:
        indptr, values = flatten(rows[column])
        found: np.ndarray = np.zeros((len(rows), width), dtype)
        found[np.diff(indptr) > 0] = values.to_numpy(zero_copy_only=False).reshape(-1, width)
        return found

    parts, dimensions = encoder.features.values(), sum(encoder.dimensions.values())
    return Features(
        matrix("", sum(len(part.stereotypes) for part in parts)),
        matrix("raw_", sum(len(part.raw_names) for part in parts)),
        array("point", 3, np.float64) if any(part.spec.type == "location" for part in parts) else None,
        array("dense", dimensions, np.float32) if dimensions else None,
    )


def list_array(offsets: np.ndarray, values: np.ndarray | pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def vector_array(vectors: np.ndarray) -> pa.Array:
    """A list for each row."""
    return list_array(np.arange(len(vectors) + 1) * vectors.shape[1], vectors.ravel())


def flatten(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """A column of lists as CSR's row pointers and the values."""
    column = contiguous(column)
    return indptr_of(list_lengths(column)), column.flatten()


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False, writable=True)
