"""What a store needs of the place where its Delta tables lie: a folder, or a catalog's schema."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds

from stereostore.errors import SetupError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Rows: TypeAlias = "DataFrame | pa.Table | pa.RecordBatchReader | ds.Scanner"
IdFilter: TypeAlias = "tuple[str, pa.Array] | None"
"""A column, and the values to look for in it."""
NO_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}
"""Keeps ids out of the Delta log, where they would stay as a file's minimum or maximum."""


def archive(table: str) -> str:
    """The table, partitioned by `part`, that holds a public table's rows for every kept release."""
    return f"archive_{table}"


def not_ours(name: str) -> SetupError:
    return SetupError(f"The store needs the name {name}, which holds something that it did not write. Move that away.")


class Tables(Protocol):
    """A *record table* is small and has no parts: `live`, `releases` and `forgotten`."""

    def names(self) -> set[str]:
        """Everything that is there, the store's or not."""

    def archived(self) -> list[str]:
        """The tables that have an archive. What a killed first write left behind is not one."""

    def records(self, table: str) -> pa.Table:
        """All of a record table. An absent one has no columns."""

    def append(self, table: str, rows: pa.Table, replace: bool = False) -> None:
        """Add rows to a record table, or in one commit replace all that it has."""

    def create_live(self, row: pa.Table) -> None:
        """Create `live`, unless it exists."""

    def swap_live(self, version: int, row: pa.Table) -> bool:
        """Replace the row of `live` if it is still at this version."""

    def write(self, table: str, part: str, rows: Rows) -> None:
        """Make the rows one part of the table's archive, in place of any that it had. Columns may come and go."""

    def rewrite(self, table: str, part: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        """Pass a part through a function that keeps its columns, a batch at a time."""

    def frame(self, spark: "SparkSession", table: str, parts: Sequence[str] | None) -> "DataFrame":
        """The parts of a table, or with None, a record table."""

    def scan(
        self, table: str, parts: Sequence[str], ids: IdFilter = None, columns: Sequence[str] | None = None
    ) -> ds.Scanner:
        """The parts as Arrow: only the rows with one of the `ids`, and those of the `columns` that the table has."""

    def distinct(self, table: str, part: str, column: str) -> pa.Array:
        """The distinct values in a column of a part, or in its lists."""

    def without(self, table: str, parts: Sequence[str], ids: "DataFrame") -> Rows:
        """The parts' rows, to be written again, but for those that have one of the ids in the column of that name."""

    def stage(self, table: str, parts: Sequence[str]) -> None:
        """Do the slow part of `show`, unseen."""

    def show(self, table: str, parts: Sequence[str]) -> None:
        """Have the public table hold the parts, which `live` already names."""

    def parts(self, table: str) -> set[str]:
        """The parts of the table that take up space, whole or not."""

    def drop(self, table: str, parts: Collection[str]) -> None:
        """Remove the parts from the archive."""

    def erase(self, table: str, in_flight: Callable[[str], bool]) -> None:
        """Delete at once every byte that the table no longer holds, but for parts that are being written."""
