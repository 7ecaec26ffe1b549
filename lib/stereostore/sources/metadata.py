"""The rows of an item or user table, with their features parsed and checked."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DoubleType, FloatType, StringType

from stereostore.config.features import FeatureSpec, LabelsSpec, LocationSpec, NumberSpec, TextSpec, VectorSpec
from stereostore.config.sources import ItemSource
from stereostore.sources.audit import ALL, ANY, NEVER, Check
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.measures import Measures
from stereostore.sources.parsing import Parser, day_numbers, fault_checks, parsed_rows
from stereostore.sources.sql import as_text, literal, literals
from stereostore.sources.table import NOTHING, Field, Table
from stereostore.values import columns_of, parse
from stereostore.values.fields import Parsed, descend
from stereostore.values.scalars import BLANKS, TRUTH
from stereostore.values.texts import HTML_ENTITY

MAX_LABELS = 100_000
MAX_DISPLAY = 1000
"""The characters of a value that are kept for display."""
MAX_UNDIVIDED = 0.2
"""Past this share of single labels that hold a separator, the config must have left `separator` out."""
_STOCK_WORDS = {
    True: "in stock|available|active|published|publish|preorder|backorder|on backorder|limited availability",
    False: "out of stock|unavailable|inactive|draft|archived|sold out|discontinued",
}
AVAILABILITY = TRUTH | {
    word.replace(" ", space): value
    for value, words in _STOCK_WORDS.items()
    for word in words.split("|")
    for space in (" ", "_", "")
}
DATED = "date|release|launch|publish|created|added|birth|born"
TYPES = {
    "labels": ArrayType(StringType()),
    "category": StringType(),
    "number": DoubleType(),
    "location": ArrayType(DoubleType()),
    "text": StringType(),
    "vector": ArrayType(FloatType()),
}

FeatureColumns = Mapping[str, tuple[str, FeatureSpec]]
"""The name and the spec of a feature, by its column: f0, f1, …"""


def read_metadata(ids: Ids, id_column: IdColumn, features: FeatureColumns) -> DataFrame:
    """id, the features and, from the item table, its other columns: one row for each usable row of the table."""
    table = id_column.table
    plain, checks = ids.read(id_column, "id")
    parsers: dict[str, Parser] = {}
    extras: dict[str, str] = {}
    aggregates: dict[str, str] = {}
    if isinstance(items := table.source, ItemSource):
        launch = Measures(table)
        seconds, _ = launch.add_time("launch", "listed_at", items.date_format)
        columns = _item_columns(table, items, checks)
        plain, parsers, checks = plain | columns | launch.plain, launch.parsers, checks + launch.checks
        extras = {name: name for name in columns if name != "available_text"} | {"listed_at": seconds}
    for column, (name, spec) in features.items():
        key = f"{ids.entity}s.features.{name}"
        part = "columns" if spec.type == "location" else "flags" if getattr(spec, "flags", ()) else "column"
        fields = [table.field(path, f"{key}.{part}") for path in columns_of(name, spec)]
        inputs = [_cut(field, spec) for field in fields]
        paths = [field.rest for field in fields]
        parsers[column] = Parser(inputs, partial(_parse, name, spec, paths), TYPES[spec.type])
        if NOTHING not in fields:
            checks += _feature_checks(column, key, name, spec, fields[0].kind == StringType(), ids.entity == "item")
            # A field that no row's text has is a column that is absent.
            remedy = f"Check `{key}.{part}`, and that the column holds dicts as JSON or Python writes them."
            missing = f"{column} IS NULL AND id IS NOT NULL", f"{name!r} is missing in <rows>", remedy
            checks.append(Check(*missing, ALL if fields[0].rest else NEVER, among="id IS NOT NULL"))
        if spec.type == "vector":
            aggregates |= {f"{column}_{end}": f"{end}(array_size({column}))" for end in ("min", "max")}
    rows = table.cluster.keep(ids.without_forgotten(parsed_rows(table, plain, parsers), "id"))
    table.tally(rows, checks, **aggregates).review = partial(_mixed_lengths, table, features)
    named = (f"{sql} AS {name}" for name, sql in extras.items())
    return rows.where("id IS NOT NULL AND NOT malformed").selectExpr("id", *features, *named)


def _cut(field: Field, spec: FeatureSpec) -> str:
    """SQL for the field. A text is cut before it leaves the JVM, where the parser would cut it."""
    if not isinstance(spec, TextSpec) or field.rest:
        return field.sql
    if field.kind == StringType():
        return f"left({field.sql}, {spec.max_characters})"
    if isinstance(field.kind, ArrayType) and field.kind.elementType == StringType():
        return f"left(array_join(array_remove({field.sql}, ''), ' '), {spec.max_characters})"
    return field.sql


def _parse(name: str, spec: FeatureSpec, paths: Sequence[str], columns: list[pa.Array]) -> Parsed:
    return parse(name, spec, list(map(descend, columns, paths)))


def _mixed_lengths(table: Table, features: FeatureColumns, results: dict) -> list[str]:
    lengths = {name: (results.get(f"{key}_min"), results.get(f"{key}_max")) for key, (name, _) in features.items()}
    return [
        f"{table.key}: in {table.source.source}, {name!r} has vectors of {least} and of {most} numbers. "
        "Give every row a vector of one length, or none."
        for name, (least, most) in lengths.items()
        if least != most
    ]


def _item_columns(table: Table, items: ItemSource, checks: list[Check]) -> dict[str, str]:
    """SQL for available, variant and display. `available` is null where it is blank, so other rows of the id decide."""
    flag, group = table.column(items.available, "items.available"), table.column(items.variant_of, "items.variant_of")
    columns = {"available": "true", "variant": f"trim({table.unless_null(as_text(group.sql, group.kind))})"}
    if flag != NOTHING:
        word = f"lower(trim({as_text(flag.sql, flag.kind)}))"
        rule = f"{word} IN {literals(value.lower() for value in items.available_values)}"
        if not items.available_values:
            yes, no = (
                literals(text for text in AVAILABILITY if AVAILABILITY[text] is value) for value in (True, False)
            )
            rule = f"if({word} IN {yes}, true, if({word} IN {no}, false, try_cast({word} AS double) > 0))"
        columns["available"] = f"if({word} IN {literals(sorted(BLANKS))}, null, {rule})"
        columns["available_text"] = f"if({word} IN {literals(sorted(BLANKS))} OR ({rule}) IS NOT NULL, null, {word})"
        message = f"{items.available!r} has <values> neither true nor false"
        remedy = "List the values that mean available in `items.available_values`."
        checks.append(Check("available_text IS NOT NULL", message, remedy, ANY, example="available_text"))
        checks.append(Check("available IS NULL", f"{items.available!r} is missing in <rows>"))
    if shown := [table.column(name, "items.display") for name in dict.fromkeys(items.display)]:
        texts = (f"left({as_text(sql, kind)}, {MAX_DISPLAY})" for sql, kind, _ in shown)
        columns["display"] = f"array({', '.join(texts)})"
    return columns


def _feature_checks(column: str, key: str, name: str, spec: FeatureSpec, from_text: bool, is_item: bool) -> list[Check]:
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
        return fault_checks(column, label, "coordinates", key, remedy)
    if isinstance(spec, LabelsSpec) and spec.flags:
        remedy = f"The columns in `{key}.flags` must hold 1 and 0, true and false, or yes and no."
        return fault_checks(column, repr(name), "flags", key, remedy)
    if isinstance(spec, VectorSpec):
        message = f"{label} has <values> with NaN, infinity, a gap or a word"
        remedy = "Give those rows a list of finite numbers, or none."
        return [Check(f"{column}_fault > 0", message, remedy, ANY, example="concat('id ', id)" if is_item else None)]
    if not isinstance(spec, LabelsSpec):
        return []
    message = f"{name!r} has <rows> with over {MAX_LABELS:,} labels, which is the limit"
    checks = [Check(f"size({column}) > {MAX_LABELS}", message, f"Check `{key}.separator`.", ANY)]
    if from_text:
        first, marks = f"try_element_at({column}, 1)", "[|;]" if spec.separator else "[|;,]"
        undivided = f"size({column}) = 1 AND regexp_replace({first}, {literal(HTML_ENTITY + ';')}, '') RLIKE '{marks}'"
        message = f"{label} has <values> with what may be a separator, read as one label"
        limit = NEVER if spec.separator else MAX_UNDIVIDED
        checks.append(Check(undivided, message, f"Set `{key}.separator`.", limit, f"{column} IS NOT NULL", first))
    return checks
