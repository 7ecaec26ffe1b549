"""Mapping the parsers of `stereostore.values` over a table's rows, and counting what they could not read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import ByteType, DataType, StringType, StructField, StructType

from stereostore.config.features import MAX_UNREADABLE
from stereostore.errors import InputError
from stereostore.sources.audit import ALL, ANY, Check
from stereostore.sources.failures import SPARK_ERRORS
from stereostore.sources.paths import is_local
from stereostore.sources.table import Table
from stereostore.spark.batches import spooled, tables
from stereostore.values.fields import DECIMAL_COMMA, EITHER_MARK, UNREADABLE, Parsed

DRIVER_BYTES = 4 * 2**20
"""A smaller source is parsed in the driver, sooner than Spark's Python workers could start."""
DAY_NUMBERS = "BETWEEN 10000 AND 60000"
"""A spreadsheet's numbers for the days from 1927 to 2064."""


class Parser(NamedTuple):
    """How one typed column is made."""

    inputs: Sequence[str]
    """SQL for the source columns."""
    parse: Callable[[list[pa.Array]], Parsed]
    result: DataType


def parsed_rows(table: Table, plain: dict[str, str], parsers: Mapping[str, Parser]) -> DataFrame:
    """The plain columns, and for each parser: its values, `<name>_fault`, and the text at fault as `<name>_text`."""
    inputs = {name: [f"{name}_{index}" for index in range(len(parser.inputs))] for name, parser in parsers.items()}
    raw = {alias: sql for name in parsers for alias, sql in zip(inputs[name], parsers[name].inputs, strict=True)}
    rows = table.select(plain | raw)
    if not parsers:
        return rows
    empty = to_arrow_schema(rows.schema).empty_table()
    fields = [field for field in rows.schema if field.name not in raw]
    kept = [field.name for field in fields]
    for name, parser in parsers.items():
        kinds = {name: parser.result, f"{name}_fault": ByteType(), f"{name}_text": StringType()}
        fields += [StructField(*pair) for pair in kinds.items()]
        try:  # a wrong type shows here, and not as a stack trace from a worker
            parser.parse([empty[alias].combine_chunks() for alias in inputs[name]])
        except InputError as error:
            table.audit.problems.append(f"{table.key}: {error}")
            for alias in inputs[name]:
                rows = rows.drop(alias).selectExpr("*", f"string(null) AS {alias}")
    steps = {name: (inputs[name], parser.parse) for name, parser in parsers.items()}
    schema, files = StructType(fields), table.opened.files
    if files and is_local(files[0]) and sum(Path(file).stat().st_size for file in files) < DRIVER_BYTES:
        with suppress(*SPARK_ERRORS):  # the audit meets the same fault, and reports it
            batches = list(_parse_batches(kept, steps, rows.toArrow().to_batches()))
            parsed = pa.Table.from_batches(batches) if batches else to_arrow_schema(schema).empty_table()
            return table.cluster.spark.createDataFrame(parsed, schema)
    return rows.mapInArrow(lambda batches: _parse_batches(kept, steps, spooled(batches)), schema)


def _parse_batches(kept: list[str], steps: dict, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in (batch for table in tables(batches) for batch in table.to_batches()):
        columns = {name: batch[name] for name in kept}
        for name, (inputs, parse) in steps.items():
            values, faults = parse([batch[alias] for alias in inputs])
            columns |= {
                name: values,
                f"{name}_fault": pa.array(faults, pa.int8()),
                f"{name}_text": _failed_text([batch[alias] for alias in inputs], faults),
            }
        yield pa.RecordBatch.from_pydict(columns)


def _failed_text(columns: list[pa.Array], faults: np.ndarray) -> pa.Array:
    shown = (faults > 0) | (faults == EITHER_MARK)
    if not shown.any() or pa.types.is_nested(columns[0].type):
        return pa.nulls(len(faults), pa.string())
    text = pc.binary_join_element_wise(*(column.cast(pa.string()) for column in columns), " ", null_handling="replace")
    return pc.if_else(shown, text, None)


def fault_checks(name: str, label: str, what: str, key: str, remedy: str, limit: float = MAX_UNREADABLE) -> list[Check]:
    """The checks on a parser's column. `key` is the part of the config that holds its options.

    Past the share `limit` of unreadable values, the column is taken to be the wrong one.
    """
    decimal = f"Set `{key}.decimal` to ',' if 1,250 is a little over one, or to '.' if 1.250 is."
    return [
        Check(
            f"{name}_fault = {UNREADABLE}",
            f"{label} has <values> that cannot be read as {what}",
            remedy,
            limit,
            among=f"{name} IS NOT NULL OR {name}_fault > 0",
            example=f"{name}_text",
        ),
        Check(
            f"{name}_fault = {DECIMAL_COMMA}",
            f"{label} has <values> with a decimal comma",
            decimal,
            ANY,
            example=f"{name}_text",
        ),
        Check(
            f"{name}_fault = {EITHER_MARK}",
            f"{label} has <values> whose mark may divide thousands or decimals",
            decimal,
            ALL,
            among=f"{name}_fault < 0",
            example=f"{name}_text",
            noted=False,
        ),
    ]


def day_numbers(name: str, label: str, remedy: str) -> Check:
    """A spreadsheet may save a date as the days since 1899, such as 45322. A column of only such values is refused."""
    message = f"{label} has <values> like a spreadsheet's day numbers"
    return Check(f"{name} {DAY_NUMBERS}", message, remedy, ALL, among=f"{name} IS NOT NULL", noted=False)
