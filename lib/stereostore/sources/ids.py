"""One type for an entity's ids in all the tables, and the checks that they join as they were meant to."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as st

from stereostore.sources.audit import ALL, ANY, NEVER, Audit, Check
from stereostore.sources.sql import grouped
from stereostore.sources.table import NOTHING, Table

_EXACT_UP_TO: dict[type, int] = {st.FloatType: 2**24, st.DoubleType: 2**53}
_WITHOUT_PADDING = "if(ascii({0}) > ascii('9'), trim({0}), regexp_replace(trim({0}), '^[+]?0*([0-9]+)([.]0*)?$', '$1'))"


@dataclass(frozen=True)
class IdColumn:
    """A table's column of ids."""

    table: Table
    name: str
    sql: str
    kind: st.DataType

    @classmethod
    def of(cls, table: Table, key: str) -> "IdColumn":
        name = getattr(table.source, key)
        sql, kind, _ = table.column(name, f"{table.key}.{key}", is_id=True)
        if not isinstance(kind, st.NumericType | st.StringType | st.NullType):
            table.audit.problems.append(
                f"{table.key}: {name!r} holds {kind.simpleString()}, but an id is an integer or a text. "
                f"Set `{table.key}.{key}` to another column."
            )
            return cls(table, name, NOTHING.sql, st.StringType())
        return cls(table, name, sql, kind)

    @property
    def is_text(self) -> bool:
        """Wide decimals, which is how Spark shows unsigned 64-bit integers, may not fit a bigint."""
        kind = self.kind
        wide = isinstance(kind, st.DecimalType) and kind.precision - kind.scale > 18
        return self.sql != NOTHING.sql and (wide or isinstance(kind, st.StringType))


class Ids:
    """The ids of `item` or `user`."""

    def __init__(
        self,
        entity: str,
        columns: list[IdColumn],
        declared: str | None,
        stored: str | None,
        without_forgotten: Callable[[DataFrame, str], DataFrame] | None = None,
    ) -> None:
        self.entity, self.declared, self.stored = entity, declared, stored
        self.without_forgotten = without_forgotten or (lambda rows, name: rows)
        self.key = f"`{entity}s.id_type`"
        wanted = {"integer": "bigint", "text": "string", None: None}[declared]
        self.type = stored or wanted or ("string" if any(column.is_text for column in columns) else "bigint")

    def read(self, column: IdColumn, name: str) -> tuple[dict[str, str], list[Check]]:
        """SQL for the id under the name, with a helper column, and the checks on them."""
        sql, kind = column.sql, column.kind
        cause = "with a fraction, or too large to be exact in floating point"
        remedy = "Write the column as integers or as text; pandas needs the type Int64 for a column with gaps."
        if isinstance(kind, st.IntegralType | st.NullType):
            given = exact = sql
        elif isinstance(kind, st.DecimalType):
            given, exact = sql, f"if({sql} = round({sql}), try_cast({sql} AS decimal(38, 0)), null)"
        elif type(kind) in _EXACT_UP_TO:
            given = f"nanvl({sql}, null)"
            exact = f"if({sql} = round({sql}) AND abs({sql}) < {_EXACT_UP_TO[type(kind)]}, bigint({sql}), null)"
        else:
            given = exact = column.table.unless_null(sql)
            if self.declared == "integer":
                exact = f"try_cast({_WITHOUT_PADDING.format(sql)} AS bigint)"
            elif self.type == "bigint":
                exact = f"if(string(try_cast({sql} AS bigint)) = {sql}, {sql}, null)"
            cause, remedy = "not written as a plain integer", f"Mend them, or set {self.key} to text."
            if self.stored:
                remedy = f"The store has integer ids: set {self.key} to integer if 0042 means 42, or use a new `store`."
        columns = {name: f"try_cast({exact} AS {self.type})", f"given_{name}": f"string({given})"}
        if sql == NOTHING.sql:
            return columns, []
        label, example = repr(column.name), f"given_{name}" if self.entity == "item" else None
        checks = [
            Check(
                f"given_{name} IS NULL AND NOT malformed",
                f"<rows> with no {label}, skipped",
                "That is every row: check the name of the column.",
                ALL,
            )
        ]
        if exact != given or (column.is_text and self.type == "bigint"):
            inexact = f"{name} IS NULL AND given_{name} IS NOT NULL AND NOT malformed"
            checks.append(Check(inexact, f"{label} has <ids> {cause}", remedy, ANY, example=example))
        else:
            columns[f"given_{name}"] = f"if({given} IS NULL, null, true)"  # spares a copy of every id
        if isinstance(kind, st.StringType) and self.type == "string":
            rounded = f"contains({name}, 'E+') AND {name} RLIKE '^[1-9]([.,][0-9]+)?E[+][0-9]+$'"
            message = f"{label} has <ids> that a spreadsheet has rounded"
            checks.append(
                Check(rounded, message, "Export the table again, with this column as text.", ANY, example=name)
            )
        if column.table.format == "csv" and not self.declared:
            remedy = f"If it is an id, set {self.key} to text."
            total = f"lower(string({name})) IN ('total', 'totals', 'grand total', 'sum')"
            message = f"{label} has <ids> ending in .0, kept as text; {self.key} can make integers of such ids"
            checks.append(Check(f"endswith(string({name}), '.0') AND string({name}) RLIKE '^[0-9]+[.]0$'", message))
            message = f"<rows> with a total in place of {label}, which `{column.table.key}.where` can leave out"
            checks.append(Check(total, message, remedy, ANY if self.entity == "item" and name == "id" else NEVER))
        return columns, checks

    def check_spellings(self, audit: Audit, entities: DataFrame) -> None:
        """Ids such as 0042 and 42 that are spelt one way in one table, and another way in the next.

        `tables` has a bit for each table that holds the id. Where one table holds every spelling, they are distinct.
        """
        if self.type != "string" or self.declared:
            return
        groups = entities.selectExpr(f"xxhash64(lower({_WITHOUT_PADDING.format('id')})) AS loose", "tables")
        message = "<ids> spelt differently in two tables, by leading zeros, a final .0, spaces or letter case"
        remedy = f"Set {self.key} to integer if 0042 and 42 are one {self.entity}, or to text if they are two."
        groups = grouped(groups, ["loose"], {"shared": "bit_and(tables)"})
        audit.tally(f"{self.entity}s", groups, [Check("shared = 0", message, remedy, ANY)])
