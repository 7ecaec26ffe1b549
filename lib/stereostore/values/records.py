"""A caller's raw metadata as the Arrow table that a source would have given."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from stereostore.config.features import FeatureSpec
from stereostore.errors import InputError
from stereostore.values import columns_of, source_columns
from stereostore.values.fields import loose_name

Metadata: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | pd.DataFrame | pa.Table


def metadata(specs: Mapping[str, FeatureSpec], rows: Metadata) -> pa.Table:
    """The columns that the features read. A row may lack any of them, and may have others.

    Raises:
        InputError: A row lacks a feature's column but has a near miss of its name.
    """
    wanted = [part for name in source_columns(specs) for part in (name, name.partition(".")[0])]
    spellings = {loose_name(name): name for name in wanted}

    def known(names: Iterable[Any]) -> dict[Any, str]:
        given = {name: loose_name(str(name)) for name in names}
        if extra := [name for name, loose in given.items() if loose not in spellings]:
            _refuse_near_misses(specs, extra, set(given.values()))
        return {name: name if name in wanted else spellings[given[name]] for name in given if name not in extra}

    if isinstance(rows, pa.Table):
        known(rows.column_names)
        return rows
    if isinstance(rows, pd.DataFrame):
        columns = {name: rows[name] for name in known(rows.columns)}
    else:
        rows = as_records(rows)
        layouts, columns = {names: known(names) for names in set(map(tuple, rows))}, {}
        for place, row in enumerate(rows):
            for name, column in layouts[tuple(row)].items():
                if column not in columns:
                    columns[column] = [None] * len(rows)
                if name == column or column not in row:
                    columns[column][place] = row[name]
    return pa.table({name: _column(name, values) for name, values in columns.items()} | {"": pa.nulls(len(rows))})


def as_records(rows: Any) -> list[Mapping[str, Any]]:
    """One dict, several, or a table, as a list of dicts."""
    if isinstance(rows, pa.Table | pd.DataFrame):
        return rows.to_pylist() if isinstance(rows, pa.Table) else rows.to_dict("records")
    records = [rows] if isinstance(rows, Mapping | pd.Series) or not pd.api.types.is_list_like(rows) else list(rows)
    if wrong := [row for row in records if not isinstance(row, Mapping | pd.Series)]:
        raise InputError(f"Metadata is a dict such as {{'age': 31}}, a list of them, or a table, not {wrong[0]!r}.")
    return [dict(row) for row in records]


def _refuse_near_misses(specs: Mapping[str, FeatureSpec], extra: list[Any], given: set[str]) -> None:
    for feature, spec in specs.items():
        roots = {loose_name(column.partition(".")[0]): column for column in columns_of(feature, spec)}
        absent = {root: column for root, column in roots.items() if not {root, loose_name(column)} & given}
        for root, column in absent.items():
            for name in extra:
                loose = loose_name(str(name))
                if one_typo_apart(loose, root) or (loose == loose_name(feature) and len(absent) == len(roots)):
                    raise InputError(f"No feature reads {name!r}. Did you mean {column!r}? If not, give that as None.")


def one_typo_apart(one: str, other: str) -> bool:
    """One letter added, dropped, changed or swapped. `page` is no typo of `age`, nor `size2` of `size1`."""
    start = next(place for place in count() if one[place : place + 1] != (other[place : place + 1] or None))
    if (not start and len(other) < 5) or len(other) < 3 or re.sub(r"\d", "", one) == re.sub(r"\d", "", other):
        return False
    one, other = one[start:], other[start:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]


def _column(name: str, values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        if any(pd.api.types.is_list_like(value) for value in values):
            raise InputError(f"{name!r} mixes lists with other values.") from None
        return pa.array([None if pd.isna(value) else str(value) for value in values])
