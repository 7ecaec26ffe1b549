"""Numbers, prices, dates and coordinates, from columns of any type."""

import math
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import LocationSpec, NumberSpec
from stereostore.values.fields import DECIMAL_COMMA, DECIMAL_POINT, EITHER_MARK, UNREADABLE, Parsed, is_text
from stereostore.values.scalars import BLANKS, amount, clean, extract, moment

PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
EARLIEST, LATEST = 3e8, 4.2e9
"""The epoch seconds, from 1979 to 2103, within which a bare number is taken for a time."""
_EITHER_MARK = r"^[^\d$£.,]*[1-9]\d?\d?[.,]\d{3}[^\d$£.,]*$"
_DEGREES = {mark: NumberSpec(decimal=mark) for mark in (None, ".", ",")}


def number(spec: NumberSpec, column: pa.Array) -> Parsed:
    values, dated, faults = quantities(spec, column)
    if dated.any():
        values[dated] = _years(values[dated])
    return Parsed(pa.array(values, from_pandas=True), faults)


def location(spec: LocationSpec, latitude: pa.Array, longitude: pa.Array) -> Parsed:
    north, _, north_faults = quantities(_DEGREES[spec.decimal], latitude)
    east, _, east_faults = quantities(_DEGREES[spec.decimal], longitude)
    known = (np.abs(north) <= 90) & (np.abs(east) <= 180)
    broken = ~known & ~(np.isnan(north) & np.isnan(east))
    points = pa.ListArray.from_arrays(
        np.append(0, 2 * known.cumsum()).astype(np.int32),
        np.column_stack([north, east])[known].ravel(),
        mask=pa.array(~known),
    )
    return Parsed(points, np.maximum(np.maximum(north_faults, east_faults), broken))


def quantities(spec: NumberSpec, column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: a finite value or NaN, whether it is a date in epoch seconds, and its fault."""
    dated = np.full(len(column), pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
    faults = np.zeros(len(column), np.int8)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        values = _floats(column.cast(pa.int64())) / PER_SECOND[column.type.unit]
    elif is_text(column) or spec.date_format or spec.pattern:
        values, dated, faults = _from_text(spec, column.cast(pa.string()))
    else:
        # Arrow's direct cast of a decimal can differ in the last bit from the same number as text.
        values = _floats(column.cast(pa.string()) if pa.types.is_decimal(column.type) else column)
    faults[np.isinf(values)] = UNREADABLE
    absent = ~np.isfinite(values)
    for marker in spec.missing:
        absent |= values == amount(marker, ".")
    return np.where(absent, np.nan, values + 0.0), dated & ~absent, faults  # adding zero turns -0.0 into 0.0


def are_times(in_range: int, total: int) -> bool:
    """Whether a log's bare numbers are times, and not only an order: most must lie from EARLIEST to LATEST."""
    return 2 * in_range > total


def _floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _from_text(spec: NumberSpec, column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not (spec.date_format or spec.pattern or spec.decimal == ","):
        with suppress(pa.ArrowInvalid):  # plain numbers, the usual case, need no Python
            return _floats(column), np.zeros(len(column), bool), _marks(spec, column)
        for zone in (None, "UTC") if not spec.missing else ():
            with suppress(pa.ArrowInvalid):  # nor do ISO times, if all of them have a zone or none has
                seconds = _floats(column.cast(pa.timestamp("us", zone)).cast(pa.int64())) / PER_SECOND["us"]
                return seconds, np.ones(len(column), bool), np.zeros(len(column), np.int8)
    coded = column.dictionary_encode(null_encoding="encode")
    texts = [_picked(spec, text) for text in coded.dictionary.to_pylist()]
    values, dated, faults = np.array([_read(spec, text) for text in texts], float).reshape(-1, 3).T
    faults = np.where(np.isnan(values) | (dated > 0), faults, _marks(spec, pa.array(texts, pa.string())))
    rows = coded.indices.to_numpy()
    return values[rows], dated[rows] > 0, faults[rows].astype(np.int8)


def _marks(spec: NumberSpec, amounts: pa.Array) -> np.ndarray:
    """What each says of the column's decimal mark, where the config does not."""
    if spec.decimal:
        return np.zeros(len(amounts), np.int8)
    matches = (pc.match_substring_regex(amounts, pattern).fill_null(False) for pattern in (_EITHER_MARK, "[.,]"))
    return np.select(list(map(np.asarray, matches)), [EITHER_MARK, DECIMAL_POINT]).astype(np.int8)


def _picked(spec: NumberSpec, raw: str | None) -> str | None:
    """The part of a text that is to be read, or None if it stands for no value."""
    text = clean(raw or "")
    return None if text.lower() in BLANKS or text in spec.missing else extract(text, spec.pattern) or ""


def _read(spec: NumberSpec, text: str | None) -> tuple[float, bool, int]:
    if text is None:
        return math.nan, False, 0
    if not spec.date_format and (value := amount(text, spec.decimal or ".")) is not None:
        return value, False, 0
    if (seconds := moment(text, spec.date_format)) is not None:
        return seconds, True, 0
    comma = not spec.decimal and not spec.date_format and amount(text, ",") is not None
    return math.nan, False, DECIMAL_COMMA if comma else UNREADABLE


def _years(seconds: np.ndarray) -> np.ndarray:
    """Years with a fraction, so that intervals read well and a bare 1995 agrees with 1995-01-01."""
    year = np.floor(seconds).astype("datetime64[s]").astype("datetime64[Y]")
    start, end = (edge.astype("datetime64[s]").astype(float) for edge in (year, year + 1))
    return 1970 + year.astype(float) + (seconds - start) / (end - start)
