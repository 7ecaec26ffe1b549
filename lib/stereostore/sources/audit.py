"""Problems, notes, and the counts behind them, which one Spark action takes for all the tables."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame

from stereostore.errors import InputError
from stereostore.sources.failures import SPARK_ERRORS, input_fault
from stereostore.wording import counted

ANY, ALL, NEVER = 0.0, 1 - 1e-12, 1.0
"""Values of `Check.limit`: it is a problem if any row meets the condition, only if all do, or never."""


@dataclass(frozen=True)
class Check:
    """Rows to count. They are a note, or a problem if their share passes the limit."""

    rows: str
    """An SQL condition."""
    message: str
    """It holds a noun such as <rows>, which becomes "1 row" or "2 rows"."""
    remedy: str = ""
    limit: float = NEVER
    among: str = "true"
    """An SQL condition for the rows of which the share is taken."""
    example: str | None = None
    """An SQL expression that shows a value. It is fetched only for a problem, and is never a user's id."""
    noted: bool = True
    """Whether rows within the limit are worth a note."""


@dataclass
class Aggregation:
    """Aggregates of one frame. `results` is filled by `Audit.run`."""

    key: str
    frame: DataFrame
    checks: list[Check] = field(default_factory=list)
    aggregates: dict[str, str] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    file_of: Callable[[int], str] | None = None
    """Names the file of a row, from the frame's column `origin`."""
    review: Callable[[dict[str, Any]], list[str]] | None = None
    """Finds problems in the results that no count of rows shows."""

    def query(self, index: int) -> DataFrame:
        aggregates = {"rows": "count(*)", **self.aggregates}
        for number, check in enumerate(self.checks):
            aggregates[f"found{number}"] = f"count_if({check.rows})"
            if check.limit not in (ANY, NEVER):
                aggregates[f"among{number}"] = f"count_if({check.among})"
        fields = ", ".join(f"'{name}', {sql}" for name, sql in aggregates.items())
        return self.frame.selectExpr(f"{index} AS tally", f"to_json(named_struct({fields})) AS results")


class Audit:
    """Collects the problems and notes of all the tables."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.tallies: list[Aggregation] = []

    def tally(self, key: str, frame: DataFrame, checks: list[Check], **aggregates: str) -> Aggregation:
        self.tallies.append(Aggregation(key, frame, checks, aggregates))
        return self.tallies[-1]

    def run(self) -> None:
        """Count everything that was asked for since the last run, and judge it."""
        if not self.tallies:
            return
        queries = [tally.query(index) for index, tally in enumerate(self.tallies)]
        try:
            rows = reduce(lambda left, right: left.union(right), queries).collect()
        except SPARK_ERRORS:
            rows = self._one_by_one(queries)
        for index, results in sorted(rows):
            tally = self.tallies[index]
            tally.results.update(json.loads(results))
            self.problems += tally.review(tally.results) if tally.review else []
            for number, check in enumerate(tally.checks):
                self._judge(tally, check, tally.results[f"found{number}"], tally.results.get(f"among{number}", 0))
        self.tallies = []

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError(*dict.fromkeys(self.problems))

    def _one_by_one(self, queries: list[DataFrame]) -> list:
        """Find the tables at fault. Frames made from a table come after it, and fail with the same cause."""
        rows, causes = [], dict[str, str]()
        for tally, query in zip(self.tallies, queries, strict=True):
            try:
                rows += query.collect()
            except SPARK_ERRORS as error:
                causes.setdefault(input_fault(error), tally.key)
        for text, key in causes.items():
            self.problems.append(
                f"{key}: cannot be read: {text} Check `{key}.source` and `{key}.where`, in which a column with words "
                "is compared with a number as in `try_cast(price AS double) > 4`."
            )
        return rows

    def _judge(self, tally: Aggregation, check: Check, found: int, among: int) -> None:
        if not found:
            return
        message = re.sub("<(row|id|value|pair|item|user)s>", lambda noun: counted(found, noun[1]), check.message)
        if check.limit == NEVER or found <= check.limit * among:
            if check.noted:
                self.notes.append(f"{tally.key}: {message}.")
            return
        if check.example or tally.file_of:
            sample = f"left(string({check.example or 'null'}), 60) AS value, {'origin' if tally.file_of else 0}"
            value, origin = tally.frame.where(check.rows).selectExpr(f"min(struct({sample}))").collect()[0][0]
            message += "" if value is None else f", such as {value!r}"
            message = f"in {tally.file_of(origin)}, {message}" if tally.file_of else message
        self.problems.append(f"{tally.key}: {message}. {check.remedy}")
