"""Between the rows of the coordinate tables and the matrices that models take."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import from_rows, pointers
from stereostore.data import Features
from stereostore.stereotypes.encoder import Encoder
from stereostore.stereotypes.feature import assemble, contiguous, list_lengths

VECTORS = pa.schema(
    {
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float32()),
        "raw_indices": pa.list_(pa.int32()),
        "raw_values": pa.list_(pa.float32()),
        "point": pa.list_(pa.float64()),
        "missing": pa.list_(pa.string()),
        "unknown": pa.list_(pa.string()),
    }
)
FEATURE_COLUMNS = VECTORS.names[:5]


def vectors(encoder: Encoder, typed: pa.Table) -> pa.Table:
    """Typed metadata as the columns of VECTORS."""
    blocks, size = encoder.blocks(typed), len(typed)
    found = assemble(list(encoder.features.values()), blocks, size)
    columns = [list_array(m.indptr, values) for m in (found.stereotypes, found.raw) for values in (m.indices, m.data)]
    points = np.empty((size, 0)) if found.points is None else found.points
    columns.append(list_array(np.arange(size + 1) * points.shape[1], points.ravel()))
    for flags in [block.missing for block in blocks], [block.unknown for block in blocks]:
        rows, which = np.nonzero(np.array(flags).reshape(len(blocks), size).T)
        columns.append(
            list_array(np.searchsorted(rows, np.arange(size + 1)), pa.array(encoder.features, "string").take(which))
        )
    return pa.table(columns, VECTORS.names).cast(VECTORS)


def features(encoder: Encoder, rows: pa.Table) -> Features:
    """From the FEATURE_COLUMNS. A null vector is an empty one."""

    def matrix(prefix: str, width: int) -> sp.csr_array:
        indptr, indices = flatten(rows[f"{prefix}indices"])
        return from_rows(to_numpy(flatten(rows[f"{prefix}values"])[1]), to_numpy(indices), indptr, width)

    parts, points = encoder.features.values(), None
    if any(part.spec.type == "location" for part in parts):
        indptr, values = flatten(rows["point"])
        points = np.zeros((len(rows), 3))
        points[np.diff(indptr) > 0] = to_numpy(values).reshape(-1, 3)
    widths = sum(len(part.stereotypes) for part in parts), sum(len(part.raw_names) for part in parts)
    return Features(matrix("", widths[0]), matrix("raw_", widths[1]), points)


def list_array(offsets: np.ndarray, values: np.ndarray | pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def flatten(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """A column of lists as CSR's row pointers and the values."""
    column = contiguous(column)
    return pointers(list_lengths(column)), column.flatten()


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False, writable=True)
