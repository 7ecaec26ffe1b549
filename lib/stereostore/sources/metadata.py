"""The rows of an item or user table, with their features parsed and checked."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DoubleType, FloatType, NumericType, StringType

from stereostore.config.features import FeatureSpec, LabelsSpec, LocationSpec, NumberSpec
from stereostore.config.sources import Items
from stereostore.sources.audit import ANY, NEVER, Check
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.measures import Measures
from stereostore.sources.parsing import Parser, day_numbers, fault_checks, parsed_rows
from stereostore.sources.sql import literal
from stereostore.sources.table import NOTHING, Table
from stereostore.values import columns_of, parse
from stereostore.values.fields import Parsed, descend
from stereostore.values.scalars import TRUTH

MAX_LABELS = 100_000
DATED = "date|release|launch|publish|created|added|birth|born"
TYPES = {
    "labels": ArrayType(StringType()),
    "category": StringType(),
    "number": DoubleType(),
    "location": ArrayType(DoubleType()),
    "text": StringType(),
    "vector": ArrayType(FloatType()),
}

Features = Mapping[str, tuple[str, FeatureSpec]]
"""The name and the spec of a feature, by its column: f0, f1, …"""


def read_metadata(ids: Ids, id_column: IdColumn, features: Features) -> DataFrame:
    """id, the features and, from the item table, its other columns: one row for each usable row of the table."""
    table = id_column.table
    plain, checks = ids.read(id_column, "id")
    parsers, extras = {}, {}
    if isinstance(items := table.source, Items):
        launch = Measures(table)
        seconds, _ = launch.add_time("launch", "listed_at", items.date_format)
        columns = _item_columns(table, items, checks)
        plain, parsers, checks = plain | columns | launch.plain, launch.parsers, checks + launch.checks
        extras = {name: name for name in columns} | {"listed_at": seconds}
    for column, (name, spec) in features.items():
        key = f"{ids.entity}s.features.{name}"
        part = "columns" if spec.type == "location" else "flags" if getattr(spec, "flags", ()) else "column"
        inputs, paths = zip(*(table.field(path, f"{key}.{part}") for path in columns_of(name, spec)), strict=True)
        parsers[column] = Parser(inputs, partial(_parse, name, spec, paths), TYPES[spec.type])
        if NOTHING not in inputs:
            checks += _feature_checks(column, key, name, spec, table.type_of(inputs[0]) == StringType())
            if spec.type == "labels":
                message = f"{name!r} has <rows> with over {MAX_LABELS:,} labels, which is the limit"
                checks.append(Check(f"size({column}) > {MAX_LABELS}", message, f"Check `{key}.separator`.", ANY))
            checks.append(Check(f"{column} IS NULL AND id IS NOT NULL", f"{name!r} is missing in <rows>"))
    rows = table.cluster.keep(ids.without_excluded(parsed_rows(table, plain, parsers), "id"))
    table.audit.tally(table.key, rows, table.checks() + checks)
    named = (f"{sql} AS {name}" for name, sql in extras.items())
    return rows.where("id IS NOT NULL AND NOT malformed").selectExpr("id", *features, *named)


def _parse(name: str, spec: FeatureSpec, paths: Sequence[str], columns: list[pa.Array]) -> Parsed:
    return parse(name, spec, list(map(descend, columns, paths)))


def _item_columns(table: Table, items: Items, checks: list[Check]) -> dict[str, str]:
    available, variant = (
        table.column(items.available, "items.available"),
        table.column(items.variant_of, "items.variant_of"),
    )
    if available == NOTHING:
        truth = "true"
    elif isinstance(table.type_of(available), NumericType):
        truth = f"nanvl(coalesce({available}, 0), 0) > 0"
    else:
        word = f"lower(trim(coalesce(string({available}), '')))"
        yes, no = (", ".join(literal(text) for text in TRUTH if TRUTH[text] is value) for value in (True, False))
        truth = f"CASE WHEN {word} IN ({yes}) THEN true WHEN {word} IN ({no}) THEN false END"
        message = f"{items.available!r} has <values> neither true nor false"
        checks.append(Check("available IS NULL", message, "Set `items.available` to a column of 1 and 0.", ANY))
    columns = {"available": truth, "variant": f"nullif(nullif(trim(string({variant})), ''), 'NaN')"}
    if shown := [f"string({table.column(name, 'items.display')})" for name in dict.fromkeys(items.display)]:
        columns["display"] = f"array({', '.join(shown)})"
    return columns


def _feature_checks(column: str, key: str, name: str, spec: FeatureSpec, from_text: bool) -> list[Check]:
    label = " and ".join(map(repr, columns_of(name, spec)))
    if isinstance(spec, NumberSpec):
        remedy = (
            f"Under `{key}`, set `date_format` for dates such as 01/02/2024, `pattern` to pick a number from text, "
            "`missing` for values that mean none, or a higher `max_unreadable`."
        )
        checks = fault_checks(column, label, "numbers or dates", key, remedy, spec.max_unreadable)
        if not (spec.date_format or spec.decimal) and re.search(DATED, f"{name} {label}".lower()):
            remedy = f"Set `{key}.date_format` to spreadsheet if they are dates, or `{key}.decimal` to '.' if not."
            checks.append(day_numbers(column, label, remedy))
        return checks
    if isinstance(spec, LocationSpec):
        remedy = f"`{key}.columns` takes the latitude and then the longitude, both in decimal degrees."
        return fault_checks(column, label, "coordinates", key, remedy, 0.5)
    if isinstance(spec, LabelsSpec) and spec.flags:
        remedy = f"The columns in `{key}.flags` must hold 1 and 0, true and false, or yes and no."
        return fault_checks(column, repr(name), "flags", key, remedy, 0.5)
    if isinstance(spec, LabelsSpec) and from_text:
        marks = "[|;]" if spec.separator else "[|;,]"
        undivided = f"size({column}) = 1 AND try_element_at({column}, 1) RLIKE '{marks}'"
        return [
            Check(
                undivided,
                f"{label} has <values> with what may be a separator, read as one label",
                f"Set `{key}.separator` to what divides them.",
                NEVER if spec.separator else 0.2,
                among=f"{column} IS NOT NULL",
                example=f"try_element_at({column}, 1)",
            )
        ]
    return []
