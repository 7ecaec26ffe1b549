"""Finding a column or a nested field by the name that a person gave it."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.values.literals import loaded
from stereostore.values.scalars import clean, folded

UNREADABLE, DECIMAL_COMMA = 1, 2
EITHER_MARK, DECIMAL_POINT = -1, -2
"""No faults by themselves: 1.250 is read with a decimal point, but only a value such as 12.5 shows that to be right."""


class Parsed(NamedTuple):
    values: pa.Array
    faults: np.ndarray
    """For each row: 0, or one of the codes above."""


def find(path: str, names: Sequence[str]) -> tuple[int, str] | None:
    """The position of the name with which a dotted path starts, and the rest of the path.

    The longest name wins, since names may hold dots. Letter case and spacing count only where names differ by no more.
    """
    if path in names:
        return names.index(path), ""
    keys = [loose_name(name) for name in names]
    parts = path.split(".")
    for length in range(len(parts), 0, -1):
        start, rest = ".".join(parts[:length]), ".".join(parts[length:])
        if start in names:
            return names.index(start), rest
        if (loose := loose_name(start)) in keys:
            return keys.index(loose), rest
    return None


def loose_name(name: str) -> str:
    """What the spellings of one column's name have in common."""
    return folded(clean(name.replace("_", " ")))


def field(table: pa.Table, path: str) -> pa.Array:
    """The column or nested field, or nulls if there is none."""
    found = find(path, table.column_names)
    if found is None:
        return pa.nulls(table.num_rows)
    return descend(table.column(found[0]).combine_chunks(), found[1])


def is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def list_lengths(lists: pa.Array) -> np.ndarray:
    """A null list has the length 0."""
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def flattened(rows: np.ndarray, lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The elements of the lists, each with the row of its list."""
    return rows.repeat(list_lengths(lists)), lists.flatten()


def descend(column: pa.Array, path: str) -> pa.Array:
    """A field of structs, of lists of them, of maps, or of a dict written as text."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if not path:
        return column
    if pa.types.is_struct(column.type) and (found := find(path, column.type.names)):
        return descend(pc.struct_field(column, [found[0]]), found[1])
    if pa.types.is_map(column.type):
        return pc.map_lookup(column, pa.scalar(path, column.type.key_type), "first")
    if is_list(column):
        lists = column.cast(pa.list_(column.type.value_type))
        offsets = np.append(0, list_lengths(lists).cumsum())
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), descend(lists.flatten(), path))
    if is_text(column):
        return pa.array([_in_text(text, path) for text in column.to_pylist()], pa.string())
    return pa.nulls(len(column))


def _in_text(text: str | None, path: str) -> str | None:
    value = _in_object(loaded(text), path) if text else None
    return value if value is None or isinstance(value, str) else json.dumps(value, default=str)


def _in_object(value: object, path: str) -> object:
    if not path:
        return value
    if isinstance(value, list):
        return [_in_object(element, path) for element in value]
    if isinstance(value, dict) and (found := find(path, list(map(str, value)))):
        return _in_object(list(value.values())[found[0]], found[1])
    return None
