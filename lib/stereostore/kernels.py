"""The compiled inner loops. Each works a row at a time, so a batch of one agrees with any other to the last bit.

Their cost follows the entries that they touch, and not the width of a matrix: a row is spread over scratch arrays that
each thread keeps, and only the cells that were written are wiped.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numba
import numpy as np
import scipy.sparse as sp
from llvmlite import ir
from numba.extending import intrinsic

from stereostore.arrays import Matrix, compact, from_dense, from_rows

compiled: Callable[[Callable], Any] = numba.njit(cache=True, nogil=True)
_intrinsic: Callable[[Callable], Any] = intrinsic
_LAST_COLUMN = 2**31 - 1
_AHEAD = 8
"""How many entries ahead a kernel asks for the rows that it will read. In a large table, each is a wait for memory."""
_FEW_KEYS, _MANY_KEYS = 16, 256
"""To rank so few keys too many is faster than to drop them first. Past so many, a sort is faster than counting."""
_local = threading.local()


def scratch(width: int) -> tuple[np.ndarray, np.ndarray]:
    """This thread's zeroed slots and sums, with room for the width. A kernel leaves them zeroed."""
    if len(getattr(_local, "slots", ())) <= width:
        _local.slots, _local.sums = np.zeros(width + 1, np.uint32), np.zeros(width + 1, np.float32)
    return _local.slots, _local.sums


def top_k_product(
    left: sp.csr_array,
    right: sp.csr_array,
    k: int,
    barred: sp.csr_array | None = None,
    allowed: np.ndarray | None = None,
) -> sp.csr_array:
    """The k largest positive values in each row of `left @ right`, stored best first, with ties by column.

    A row's entries in `barred` are left out, and so are the columns that the mask `allowed` lacks.
    """
    size, width = left.shape[0], right.shape[1]
    barred = _arrays(barred) if barred is not None else (np.zeros(size + 1, np.uint32), *_arrays(left)[1:])
    allowed = np.zeros(0, bool) if allowed is None else np.require(allowed, bool, ("C", "W"))
    operands = *_arrays(left), *_arrays(right), *barred[:2], allowed
    values, columns, indptr = _top_k_product(*operands, *scratch(width), min(k, width))
    return from_rows(values, columns, indptr, width)


def top_k(
    matrix: Matrix, k: int, barred: sp.csr_array | None = None, allowed: np.ndarray | None = None
) -> sp.csr_array:
    """`top_k_product` for one matrix."""
    matrix = from_dense(matrix) if isinstance(matrix, np.ndarray) else compact(matrix)
    return top_k_product(_identity(matrix.shape[0]), matrix, k, barred, allowed)


def product_at(left: sp.csr_array, right: sp.csr_array, columns: np.ndarray) -> np.ndarray:
    """Each row of `left @ right` at that row of `columns`."""
    found = np.empty(columns.shape, np.float32)
    _product_at(*_arrays(left), *_arrays(right), _unsigned(columns), scratch(right.shape[1])[0], found)
    return found


def lookup(matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    """Each row's values at that row of `columns`."""
    if isinstance(matrix, np.ndarray):
        return np.take_along_axis(matrix, columns, axis=1)
    return product_at(_identity(matrix.shape[0]), compact(matrix), columns)


def pair_dots(left: sp.csr_array, right: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    """The dot products of each row of `left` with the rows of `right` that its row of `rows` names."""
    found = np.empty(rows.shape, np.float32)
    _pair_dots(*_arrays(left), *_arrays(right), _unsigned(rows), scratch(right.shape[1])[1], found)
    return found


def dense_product(left: sp.csr_array, right: np.ndarray) -> np.ndarray:
    """`left @ right` in float32. SciPy would first copy all of `right`, were it of another type."""
    found = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _dense_product(*_arrays(left), np.require(right, requirements=("C", "W")).ravel(), found)
    return found


@dataclass(frozen=True)
class Quantised:
    """Dense vectors at a byte a value. Sums of whole numbers are exact, so dot products agree on any processor."""

    codes: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        scales = (np.abs(vectors).max(axis=1, initial=0) / 127).astype(np.float32)
        return cls(np.rint(vectors / np.maximum(scales, 1e-30)[:, None]).astype(np.int8, order="C"), scales)

    def take(self, rows: np.ndarray | slice) -> "Quantised":
        return Quantised(self.codes[rows], self.scales[rows])

    def values(self) -> np.ndarray:
        return self.codes * self.scales[:, None]

    def combine(self, weights: sp.csr_array) -> np.ndarray:
        """`weights @ self`"""
        data = weights.data * self.scales[weights.indices]
        return dense_product(from_rows(data, weights.indices, weights.indptr, weights.shape[1]), self.codes)

    def dots(self, other: "Quantised", rows: np.ndarray) -> np.ndarray:
        """Like `pair_dots`."""
        found = np.empty(rows.shape, np.float32)
        _dense_pair_dots(np.ascontiguousarray(self.codes), other.codes, _unsigned(rows), found)
        return found * self.scales[:, None] * other.scales[rows]


def _identity(size: int) -> sp.csr_array:
    return from_rows(np.ones(size), np.arange(size), np.arange(size + 1), size)


def _arrays(matrix: sp.csr_array) -> Any:
    """Unsigned indices spare the compiled code a test for negative ones."""
    kind = np.uint32 if matrix.indices.itemsize == 4 else np.int64
    return matrix.indptr.view(kind), matrix.indices.view(kind), matrix.data.astype(np.float32, copy=False)


def _unsigned(positions: np.ndarray) -> np.ndarray:
    return np.require(positions, np.int32, ("C", "W")).view(np.uint32)


@_intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks the processor for the cache line of a C array's element. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        )
        builder.call(hint, [builder.bitcast(address, byte), flag(0), flag(3), flag(1)])

    return numba.void(array, numba.int64), generate


@compiled
def _fetch_rows(rows: Any, at: int, indptr: Any, columns: Any, values: Any) -> None:
    """Prefetches the ends of a CSR row that comes after `rows[at]`, and the offsets of one after that."""
    soon, later = rows[min(at + _AHEAD, len(rows) - 1)], rows[min(at + 2 * _AHEAD, len(rows) - 1)]
    _prefetch(indptr, later)
    _prefetch(columns, indptr[soon]), _prefetch(columns, indptr[soon + 1])
    _prefetch(values, indptr[soon]), _prefetch(values, indptr[soon + 1])


@compiled
def _select(keys: Any, size: int, k: int) -> None:
    """Quickselect with no branch on the data: the k largest of the first `size` distinct keys move to the front."""
    low, high = 0, size
    while low < k < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high - 1]
        edge = low
        for at in range(low, high - 1):
            key = keys[at]
            keys[at] = keys[edge]
            keys[edge] = key
            edge += key > pivot
        keys[high - 1] = keys[edge]
        keys[edge] = pivot
        low, high = (edge + 1, high) if edge < k else (low, edge)


@compiled
def _top_k_product(
    l_ptr: Any, l_col: Any, l_val: Any, r_ptr: Any, r_col: Any, r_val: Any, b_ptr: Any, b_col: Any,
    allowed: Any, slots: Any, sums: Any, k: int,
) -> Any:  # fmt: skip
    columns, keys, bits = np.empty(len(slots), np.uint32), np.empty(len(slots), np.int64), sums.view(np.int32)
    indptr = np.zeros(len(l_ptr), np.int64)
    found_bits, found_columns = np.empty((len(l_ptr) - 1) * k, np.int32), np.empty((len(l_ptr) - 1) * k, np.int32)
    for row in range(len(l_ptr) - 1):
        used = np.uint32(0)
        for entry in range(l_ptr[row], l_ptr[row + 1]):
            _fetch_rows(l_col, entry, r_ptr, r_col, r_val)
            weight = l_val[entry]
            for cell in range(r_ptr[l_col[entry]], r_ptr[l_col[entry] + 1]):
                column = r_col[cell]
                slot = slots[column]
                used = np.uint32(used + (slot == 0))
                slot = used if slot == 0 else slot
                slots[column], columns[slot] = slot, column
                sums[slot] += weight * r_val[cell]
        for entry in range(b_ptr[row], b_ptr[row + 1]):
            sums[slots[b_col[entry]]] = 0
        size = 0
        for at in range(1, used + 1):
            # The bits of a positive float rise with its value, so one integer orders by value and then by column.
            keys[size] = np.int64(bits[at]) << 32 | (_LAST_COLUMN - np.int64(columns[at]))
            size += sums[at] > 0 and (len(allowed) == 0 or allowed[columns[at]])
            slots[columns[at]], sums[at] = 0, 0
        if size > k + _FEW_KEYS:
            _select(keys, size, k)
            size = k
        if size > _MANY_KEYS:
            keys[:size].sort()
        for at in range(size):
            key, rank = keys[at], size - 1 - at
            if size <= _MANY_KEYS:  # to count the larger keys takes vector instructions and no branch, unlike a sort
                rank = 0
                for other in range(size):
                    rank += keys[other] > key
            if rank < k:
                found_bits[indptr[row] + rank] = key >> 32
                found_columns[indptr[row] + rank] = _LAST_COLUMN - (key & _LAST_COLUMN)
        indptr[row + 1] = indptr[row] + min(size, k)
    return found_bits[: indptr[-1]].copy().view(np.float32), found_columns[: indptr[-1]].copy(), indptr


@compiled
def _product_at(
    l_ptr: Any, l_col: Any, l_val: Any, r_ptr: Any, r_col: Any, r_val: Any, columns: Any, slots: Any, found: Any
) -> None:
    sums = np.empty(found.shape[1] + 1, np.float32)
    for row in range(len(found)):
        for at in range(found.shape[1]):
            slots[columns[row, at]], sums[at + 1] = at + 1, 0
        for entry in range(l_ptr[row], l_ptr[row + 1]):
            _fetch_rows(l_col, entry, r_ptr, r_col, r_val)
            weight = l_val[entry]
            for cell in range(r_ptr[l_col[entry]], r_ptr[l_col[entry] + 1]):
                slot = slots[r_col[cell]]
                if slot != 0:
                    sums[slot] += weight * r_val[cell]
        for at in range(found.shape[1]):
            found[row, at] = sums[slots[columns[row, at]]]
        for at in range(found.shape[1]):
            slots[columns[row, at]] = 0


@compiled
def _pair_dots(
    l_ptr: Any, l_col: Any, l_val: Any, r_ptr: Any, r_col: Any, r_val: Any, rows: Any, dense: Any, found: Any
) -> None:
    wanted = rows.ravel()
    for row in range(len(found)):
        for entry in range(l_ptr[row], l_ptr[row + 1]):
            dense[l_col[entry]] += l_val[entry]
        for at in range(found.shape[1]):
            _fetch_rows(wanted, row * found.shape[1] + at, r_ptr, r_col, r_val)
            total = np.float32(0)
            for cell in range(r_ptr[rows[row, at]], r_ptr[rows[row, at] + 1]):
                total += dense[r_col[cell]] * r_val[cell]
            found[row, at] = total
        for entry in range(l_ptr[row], l_ptr[row + 1]):
            dense[l_col[entry]] = 0


@compiled
def _dense_product(l_ptr: Any, l_col: Any, l_val: Any, right: Any, found: Any) -> None:
    """On flat arrays, since a view of a row costs more than a short row's sums."""
    width, sums = np.uint64(found.shape[1]), found.ravel()
    for row in range(np.uint64(len(found))):
        for entry in range(l_ptr[row], l_ptr[row + np.uint64(1)]):
            later = l_col[min(entry + 3 * _AHEAD, len(l_col) - 1)] * found.shape[1]
            _prefetch(right, later), _prefetch(right, later + found.shape[1] - 1)
            weight, start = l_val[entry], np.uint64(l_col[entry]) * width
            for axis in range(width):
                sums[row * width + axis] += weight * np.float32(right[start + axis])


@compiled
def _dense_pair_dots(left: Any, right: Any, rows: Any, found: Any) -> None:
    wanted, width = rows.ravel(), right.shape[1]
    for row in range(len(found)):
        for at in range(found.shape[1]):
            later = wanted[min(row * found.shape[1] + at + 3 * _AHEAD, len(wanted) - 1)] * width
            _prefetch(right, later), _prefetch(right, later + width - 1)
            total, other = np.int32(0), rows[row, at]
            for axis in range(width):
                total = np.int32(total + np.int32(left[row, axis]) * np.int32(right[other, axis]))
            found[row, at] = total
