"""The input tables and their columns."""

import codecs
import os
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from stereostore.config.features import FeatureSpec
from stereostore.config.section import Section


def _encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError("not a known encoding; spreadsheets mostly write windows-1252") from None
    return name


class TableSource(Section):
    """Where a table is, and how its files are written."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: str = Field(min_length=1)
    """Parquet, CSV, JSON lines, a Delta folder or a catalog table. From Python, also a pandas or Spark frame."""
    frame: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """The frame that was given as `source`."""
    format: Literal["parquet", "csv", "json", "delta", "table"] | None = None
    """Needed only where the name of the source does not tell."""
    where: str | None = None
    """An SQL condition on the source's rows."""
    delimiter: str | None = Field(default=None, min_length=1)
    """What divides the fields. It makes the source delimited text, whatever its extension."""
    columns: tuple[str, ...] = ()
    """The names of the columns of delimited text that has no header, or the only fields of JSON to read, as text."""
    header: bool | None = None
    """Whether delimited text has a header; by default it has, unless `columns` is given."""
    skip_rows: int = Field(default=0, ge=0, le=100)
    """How many rows stand above the header, empty ones not counted."""
    quote: str = Field(default='"', max_length=1)
    """The quotation mark of delimited text, or '' where quotation marks are ordinary characters."""
    escape: str | None = Field(default=None, min_length=1, max_length=1)
    """What stands before a quotation mark in a quoted value: another one, or a backslash as Spark writes it."""
    line_end: str | None = Field(default=None, min_length=1, max_length=2)
    """What ends a row of delimited text; by default, what ends the first."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Such as windows-1252, iso-8859-1 or utf-16. If unset it is UTF-8, and other bytes stop the run."""
    multiline: bool = False
    """Whether a JSON file is one array over many lines."""
    bad_rows: Literal["stop", "skip"] = "stop"
    """What to do with a row that has the wrong number of fields, or is not JSON."""
    null_values: tuple[str, ...] = ("NULL", "null", "\\N", "None", "NaN", "nan", "N/A", "#N/A", "<NA>", "(not set)")
    """Texts that stand for no id and no variant group."""

    @model_validator(mode="before")
    @classmethod
    def _path_or_frame(cls, keys: Any) -> Any:
        source = keys.get("source") if isinstance(keys, dict) else None
        if isinstance(source, os.PathLike):
            return keys | {"source": os.fspath(source)}
        return keys | {"source": "the frame", "frame": source} if type(source).__name__ == "DataFrame" else keys

    @property
    def has_header(self) -> bool:
        return not self.columns if self.header is None else self.header


class Join(TableSource):
    """Another table that holds some of the features, such as tags with one row for each."""

    id: str
    """The column that holds the item's or user's id."""
    features: tuple[str, ...] = Field(min_length=1)
    """The names of the features that are read from this table."""


class Entities(TableSource):
    """The table of users, and what the table of items shares with it."""

    id: str
    """The column that identifies a row."""
    id_type: Literal["integer", "text"] | None = None
    """How these ids compare in all tables: 0042 and 42 are one integer, but two texts."""
    features: dict[str, FeatureSpec] = {}  # noqa: RUF012
    joins: tuple[Join, ...] = ()
    """Other tables that hold some of the features."""

    @model_validator(mode="after")
    def _joined_features_exist(self) -> Self:
        if unknown := {name for join in self.joins for name in join.features} - set(self.features):
            raise ValueError(f"`joins` names {', '.join(sorted(unknown))}, which `features` lacks")
        return self


class ItemSource(Entities):
    """The table of items."""

    available: str | None = None
    """A true-or-false column. Only items that are true in it are recommended."""
    available_values: tuple[str, ...] = ()
    """The values of `available` that mean true, where they are the shop's own words. Any other then means false."""
    variant_of: str | None = None
    """A column that groups variants of one product. A list holds one item of each group."""
    listed_at: str | None = None
    """A column that says when each item was launched. An item is then new for some days, whatever it has sold."""
    date_format: str | None = None
    """How `listed_at` is written, in strptime's codes, such as %d/%m/%Y; or `spreadsheet` for day numbers."""
    display: tuple[str, ...] = ()
    """Columns that `export`, `explain` and the reader show beside ids. They are never features."""


class Event(Section):
    """What one value of `interactions.event` means."""

    weight: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    """Multiplies the row's weight. An event of weight 0 that neither hides nor undoes is left out."""
    hides: bool = True
    """Whether the event bars the item from the user's list."""
    undoes: bool = False
    """Whether the event cancels the user's latest purchase of the item, as a return does."""


class Interactions(TableSource):
    """The log of what users did."""

    user: str
    """The column of user ids."""
    item: str
    """The column of item ids."""
    rating: str | None = None
    """A column of ratings, on any scale where more is better."""
    weight: str | None = None
    """A column that says how much a row counts, such as visits or quantity."""
    timestamp: str | None = None
    """A time, an epoch number, or only an order within each user."""
    time_unit: Literal["s", "ms", "us", "ns", "order"] | None = None
    """What a timestamp that is a number counts. If unset, its size tells."""
    date_format: str | None = None
    """How timestamps are written, in strptime's codes, such as %d/%m/%Y %H:%M; or `spreadsheet` for day numbers."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in text. If unset it is a point, and a decimal comma stops the run."""
    event: str | None = None
    """A column that says what the user did, such as view, cart or purchase."""
    events: dict[str, Event] = {}  # noqa: RUF012
    """What each value of `event` means. Any other value stops the run."""

    @property
    def timed(self) -> bool | None:
        """Whether the log has real times, or None where only its values can tell."""
        if not self.timestamp or self.time_unit == "order":
            return False
        return True if self.time_unit else None

    @model_validator(mode="after")
    def _events_have_a_column(self) -> Self:
        if self.events and not self.event:
            raise ValueError("`events` needs `event`, the column that holds these values")
        return self


class Friends(TableSource):
    """The table of friendships."""

    user: str
    """The column of user ids."""
    friend: str
    """The column of their friends' ids."""
