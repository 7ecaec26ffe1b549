"""The one parser from raw metadata to typed feature columns. A value's result never depends on its batch."""

from collections.abc import Mapping

import pyarrow as pa

from stereostore.config.features import FeatureSpec, LabelsSpec, LocationSpec
from stereostore.errors import InputError
from stereostore.values import numbers, texts, vectors
from stereostore.values.fields import DECIMAL_COMMA, Parsed, field

PARSERS = {
    "labels": texts.labels,
    "category": texts.category,
    "number": numbers.number,
    "location": numbers.location,
    "text": texts.free_text,
    "vector": vectors.vector,
}


def columns_of(name: str, spec: FeatureSpec) -> list[str]:
    """The source columns of one feature, as the config spells them."""
    if isinstance(spec, LocationSpec):
        return list(spec.columns)
    if isinstance(spec, LabelsSpec) and spec.flags:
        return list(spec.flags)
    return [spec.column or name]


def source_columns(specs: Mapping[str, FeatureSpec]) -> list[str]:
    """The source columns of all the features, each once."""
    return list(dict.fromkeys(column for name, spec in specs.items() for column in columns_of(name, spec)))


def parse(name: str, spec: FeatureSpec, columns: list[pa.Array]) -> Parsed:
    """One feature, from its source columns."""
    try:
        return PARSERS[spec.type](spec, *columns)  # type: ignore[operator]
    except pa.ArrowException as error:
        kinds = ", ".join(dict.fromkeys(str(column.type) for column in columns))
        raise InputError(
            f"{name}: a column of {kinds} cannot be read as `type: {spec.type}`. "
            "Change `type`, or name a nested field, as in `column: details.brand`."
        ) from error


def typed(specs: Mapping[str, FeatureSpec], raw: pa.Table) -> pa.Table:
    """Parse raw metadata as the nightly job does.

    Args:
        specs: The spec of each feature, by its name.
        raw: The source columns. One that is absent is missing in every row.

    Returns:
        A column for each feature, null where it is missing. Labels are distinct, sorted strings; a category or a text
        is a string; a number is a float64, and a date a year with a fraction; a location is [latitude, longitude]; a
        vector is a list of float32.

    >>> typed({"tags": LabelsSpec(separator="|")}, pa.table({"Tags": ["tent|camp"]})).to_pylist()
    [{'tags': ['camp', 'tent']}]
    """
    columns = {}
    for name, spec in specs.items():
        columns[name], faults = parse(name, spec, [field(raw, column) for column in columns_of(name, spec)])
        if (faults == DECIMAL_COMMA).any():
            raise InputError(f"{name}: a value has a decimal comma. Write it with a point, or set `decimal` to ','.")
        if spec.type == "vector" and faults.any():
            raise InputError(f"{name}: the vector in row {faults.argmax() + 1} holds NaN, or is not a list of numbers.")
    return pa.table(columns) if specs else raw.select([])
