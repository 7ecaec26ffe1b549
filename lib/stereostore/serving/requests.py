"""Checks of a caller's arguments, and a visitor's history as the row that the batch would have had."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from stereostore.data import MAX_FRIENDS
from stereostore.errors import InputError

Entity = Literal["item", "user"]
Id = str | int
EXACT_FLOATS = 2**53
"""pandas turns integer ids beside a gap into floats, which are exact below this."""


class UnknownUserError(InputError):
    """The release has no user with this id."""


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse a value that the Literal type `choices` lacks."""
    if not isinstance(value, str) or value not in get_args(choices):
        raise InputError(f"`{name}` is {' or '.join(map(repr, get_args(choices)))}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` is True or False, not {value!r}.")


def as_list(name: str, values: Any) -> list:
    """The values in their order, whatever labels a Series gives them."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.to_pylist()
    if isinstance(values, Mapping | pd.DataFrame):
        raise InputError(f"Give `{name}` as a list, not as a {type(values).__name__}.")
    if not pd.api.types.is_list_like(values):
        raise InputError(f"Give `{name}` as a list, such as [{values!r}].")
    return list(values)


def id_text(name: str, value: Any) -> str:
    """42, 42.0 and "42" are one id."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(int(value)) < EXACT_FLOATS:
        return str(int(value))
    if isinstance(value, bool | float | np.floating) or pd.api.types.is_list_like(value) or pd.isna(value):
        raise InputError(f"An id in `{name}` is a text or an integer, not {value!r}.")
    return str(value)


def id_array(name: str, ids: Iterable[Any], kind: pa.DataType) -> pa.Array:
    """The ids in the store's type."""
    try:
        return pa.array([id_text(name, one) for one in as_list(name, ids)], pa.string()).cast(kind)
    except pa.ArrowInvalid as error:
        raise InputError(f"The store's ids are integers. {error}") from None


def visitor_rows(
    item_type: pa.DataType,
    items: Sequence[Any] | None = None,
    ratings: Sequence[float | None] | None = None,
    weights: Sequence[float] | None = None,
    friends_items: Sequence[Sequence[Any]] | None = None,
) -> tuple[pa.Table, pa.Table | None]:
    """A row like those of `user_state`, with no coordinates and no times, and such a row for each friend."""
    ids, numbers = id_array("items", [] if items is None else items, item_type), pa.list_(pa.float64())
    given = [] if friends_items is None else as_list("friends_items", friends_items)[:MAX_FRIENDS]
    theirs = [id_array("friends_items", own, item_type).to_pylist() for own in given]
    friends = pa.array(np.arange(len(theirs)))
    columns = {
        "user_id": [""],
        "items": pa.ListArray.from_arrays([0, len(ids)], ids),
        "ratings": pa.array([_numbers("ratings", ratings, len(ids))], numbers),
        "weights": pa.array([_numbers("weights", weights, len(ids))], numbers),
        "friends": pa.ListArray.from_arrays([0, len(friends)], friends),
    }
    rows = pa.table({"user_id": friends, "items": pa.array(theirs, pa.list_(item_type))}) if theirs else None
    return pa.table(columns), rows


def _numbers(name: str, values: Any, size: int) -> list[float | None]:
    """One number or None for each item, paired by position."""
    values = [None] * size if values is None else as_list(name, values)
    if len(values) != size:
        raise InputError(f"`{name}` needs one value for each item: it has {len(values)} for {size}.")
    numbers = [None if pd.isna(value) is True else value for value in values]
    for value in numbers:
        if value is not None and not (isinstance(value, Real) and np.isfinite(float(value))):
            raise InputError(f"`{name}` holds finite numbers, not {value!r}.")
        if name == "weights" and value is not None and float(value) < 0:
            raise InputError(f"A weight cannot be negative, as {value!r} is.")
    return [None if value is None else float(value) for value in numbers]
