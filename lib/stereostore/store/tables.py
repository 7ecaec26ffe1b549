"""What a store needs of the place where its Delta tables lie: a folder, or a catalog's schema."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Rows: TypeAlias = "DataFrame | pa.Table | pa.RecordBatchReader | ds.Scanner"
PROPERTIES = {"delta.enableDeletionVectors": "false", "delta.dataSkippingNumIndexedCols": "0"}
"""Every Delta reader can read the tables, and no id reaches the log as a file's minimum or maximum."""


def archive(table: str) -> str:
    """The table, partitioned by `part`, that holds a public table's rows for every kept release."""
    return f"archive_{table}"


class Tables(Protocol):
    def names(self) -> set[str]:
        """Everything that is there, the store's or not."""

    def records(self, table: str) -> pa.Table:
        """All of a small table with no parts."""

    def append(self, table: str, rows: pa.Table) -> None: ...

    def create_live(self, row: pa.Table) -> None:
        """Unless it exists."""

    def swap_live(self, version: int, row: pa.Table) -> bool:
        """Replace the row of `live` if it is still at this version."""

    def write(self, table: str, part: str, rows: Rows) -> None:
        """Make the rows one part of the table's archive, in place of any that it had."""

    def frame(self, spark: "SparkSession", table: str, parts: Sequence[str]) -> "DataFrame": ...

    def scan(self, table: str, parts: Sequence[str], ids: tuple[str, pa.Array] | None = None) -> ds.Scanner:
        """The parts as Arrow; with `ids`, only the rows that have one of those values in that column."""

    def without(self, table: str, parts: Sequence[str], ids: "DataFrame") -> Rows:
        """The parts' rows, to be written again, but for those that have one of the ids in the column of that name."""

    def stage(self, table: str, parts: Sequence[str]) -> None:
        """Do the slow part of `show`, unseen."""

    def show(self, table: str, parts: Sequence[str]) -> None:
        """Have the public table hold the parts, which `live` already names."""

    def drop(self, table: str, keep: Callable[[str], bool]) -> None:
        """Remove the other parts from the archive."""

    def erase(self, table: str) -> None:
        """Delete at once every byte that neither the archive nor the public table now holds."""
