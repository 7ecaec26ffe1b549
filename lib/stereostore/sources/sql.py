"""Building SQL as text, in which users' names and values stay text."""

import re
from collections.abc import Collection, Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.types import DataType, FractionalType

from stereostore.values.scalars import BLANKS

_NAME = r"`[^`]+`|(?<![\w.])[^\W\d]\w*"
_BESIDE_NUMBER = re.compile(
    r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|"""
    rf"(?P<left>{_NAME})(?=\s*(?:[<>=!]+|(?:not\s+)?(?:between|in\s*\())\s*-?\.?\d)|"
    rf"(?P<number>(?<![\w.])[\d.]+\s*[<>=!]+\s*)(?P<right>{_NAME})",
    re.IGNORECASE,
)
"""A name that is compared with a number; or a literal text, which is matched only to be passed over."""


def quoted(name: str) -> str:
    """An SQL name. Spark expands ${…} even here, so a name from a file goes through `literal` or `toDF`."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    """SQL for a text, whatever it holds."""
    return "'" + re.sub(r"[^\w ]", lambda match: f"\\U{ord(match[0]):08x}", text) + "'"


def literals(texts: Iterable[str]) -> str:
    """SQL for the right side of IN."""
    return f"({', '.join(map(literal, texts))})"


def as_text(sql: str, kind: DataType) -> str:
    """SQL for a value as text. A whole number has no .0, which pandas gives to a column with gaps."""
    if not isinstance(kind, FractionalType):
        return f"string({sql})"
    return f"coalesce(string(if({sql} = round({sql}), try_cast({sql} AS bigint), null)), string(nanvl({sql}, null)))"


def with_texts_as_numbers(condition: str, texts: Collection[str]) -> str:
    """The condition, reading a column of `texts` (in lower case) as a number wherever it is compared with one.

    Spark would read it as an integer in `price > 4`, and fail on 4.5. A blank is null, and a word is still an error.
    """

    def as_number(match: re.Match) -> str:
        name = match["left"] or match["right"]
        if not name or name.strip("`").lower() not in texts:
            return match[0]
        value = f"if(lower(trim({name})) IN {literals(sorted(BLANKS))}, null, {name})"
        return f"{match['number'] or ''}CAST({value} AS decimal(38, 12))"

    return _BESIDE_NUMBER.sub(as_number, condition)


def grouped(rows: DataFrame, keys: list[str], aggregates: dict[str, str]) -> DataFrame:
    """The keys and these SQL aggregates. Spark parses text far sooner than Python builds the same columns."""
    return rows.groupBy(*keys).agg(*(sf.expr(f"{sql} AS {name}") for name, sql in aggregates.items()))


def loose_lookup(sql: str, key: str) -> str:
    """SQL for the value that a map has under the key, in any letter case."""
    return f"array_max(map_values(map_filter({sql}, (key, value) -> lower(key) = lower({literal(key)}))))"
