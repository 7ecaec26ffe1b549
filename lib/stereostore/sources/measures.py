"""Ratings, weights and times: the columns of numbers that are not features."""

from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as st

from stereostore.config.features import NumberSpec
from stereostore.sources.audit import ALL, Check
from stereostore.sources.parsing import Parser, day_numbers, fault_checks
from stereostore.sources.table import NOTHING, Table
from stereostore.values.fields import Parsed
from stereostore.values.numbers import EARLIEST, LATEST, PER_SECOND, quantities

_TIME_TYPES = (st.TimestampType, st.TimestampNTZType, st.DateType)


class Measures:
    """Collects the SQL, parsers and checks of a table's measures. Only text leaves the JVM for a parser."""

    def __init__(self, table: Table, decimal: Literal[".", ","] | None = None) -> None:
        self.table, self.decimal = table, decimal
        self.plain: dict[str, str] = {}
        self.parsers: dict[str, Parser] = {}
        self.checks: list[Check] = []

    def add(self, name: str, key: str, date_format: str | None = None, *, is_time: bool = False) -> bool:
        """Read the column that the config names under the key, as a double. True if its type is a time."""
        table, section = self.table, self.table.key
        column = getattr(table.source, key)
        sql, kind, _ = table.column(column, f"{section}.{key}")
        self.plain[name] = "double(null)"
        if sql == NOTHING.sql:
            return False
        self.checks.append(Check(f"{name} IS NULL", f"{column!r} is missing in <rows>"))
        if is_time and isinstance(kind, _TIME_TYPES):
            self.plain[name] = f"double(CAST({sql} AS timestamp_ltz))"
            return True
        if isinstance(kind, st.NumericType | st.BooleanType | st.NullType) and not date_format:
            self.plain[name] = f"if(abs(double({sql})) < double('inf'), double({sql}) + 0, null)"
        elif isinstance(kind, st.StringType | st.NumericType):
            del self.plain[name]
            spec = NumberSpec(decimal=self.decimal, date_format=date_format)
            self.parsers[name] = Parser([sql], partial(_parse, spec, is_time), st.DoubleType())
            what, remedy = "numbers", f"Set `{section}.{key}` to a column of numbers."
            if is_time:
                what, remedy = "times", f"Set `{section}.date_format`, such as '%d/%m/%Y %H:%M'."
            self.checks += fault_checks(name, repr(column), what, section, remedy)
        else:
            problem = f"{section}: {column!r} holds {kind.simpleString()}. Set `{section}.{key}` to another column."
            table.audit.problems.append(problem)
        return False

    def add_time(self, name: str, key: str, date_format: str | None, unit: str | None = None) -> tuple[str, bool]:
        """As `add`. Gives SQL for the column's epoch seconds, and whether its type is a time."""
        typed = self.add(name, key, date_format, is_time=True)
        if typed or unit:
            return f"{name} / {1 if typed else PER_SECOND.get(str(unit), 1)}D", typed
        label = repr(getattr(self.table.source, key))
        if self.table.key == "items" and not date_format:
            remedy = "Set `items.date_format`, such as '%Y%m%d', '%Y' or spreadsheet."
            message = f"{label} has <values> too small to be times"
            self.checks.append(
                Check(f"abs({name}) < {EARLIEST}", message, remedy, ALL, f"{name} IS NOT NULL", noted=False)
            )
        elif name in self.parsers and not date_format:
            either = "Set `interactions.date_format: spreadsheet`, or `interactions.time_unit: order`."
            self.checks.append(day_numbers(name, label, either))
        scaled = (f"WHEN {name} / {k}D BETWEEN {EARLIEST} AND {LATEST} THEN {name} / {k}D" for k in PER_SECOND.values())
        return f"CASE {' '.join(scaled)} ELSE {name} END", False


def _parse(spec: NumberSpec, is_time: bool, columns: list[pa.Array]) -> Parsed:
    (column,) = columns
    if not is_time:  # (2) and 2- are debits here, where in a feature they may be years
        column = pc.replace_substring_regex(column, r"^\((\d+)\)$|^(\d+)-$", r"-\1\2")
    values, _, faults = quantities(spec, column)
    return Parsed(pa.array(values, from_pandas=True), faults)
