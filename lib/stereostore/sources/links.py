"""The rows of the interaction log, and friendships."""

from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame

from stereostore.config.sources import Event, Interactions
from stereostore.sources.audit import ANY, Aggregation, Check
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.measures import Measures
from stereostore.sources.parsing import parsed_rows
from stereostore.sources.sql import as_text, literal
from stereostore.sources.table import NOTHING, Table
from stereostore.values.numbers import EARLIEST, LATEST, are_times
from stereostore.wording import counted

WELL_FORMED = "user_id IS NOT NULL AND item_id IS NOT NULL AND NOT malformed"
CLOCK_SKEW = timedelta(days=1)
"""How far an event may lie in the future, as one does whose local time is read as UTC."""


class Cutoffs(NamedTuple):
    """The arguments of `read_inputs` that have these names."""

    as_of: datetime | None
    until: datetime | None
    now: datetime | None


class Log:
    """The interaction log. `rows` is ready at once, and the methods answer after the audit has run."""

    def __init__(
        self, source: Interactions, users: Ids, user: IdColumn, items: Ids, item: IdColumn, cutoffs: Cutoffs
    ) -> None:
        table = user.table
        self.source = source
        (user_id, user_checks), (item_id, item_checks) = users.read(user, "user_id"), items.read(item, "item_id")
        measures = Measures(table, source.decimal)
        measures.add("rating", "rating")
        measures.add("weight", "weight")
        seconds, self.typed_times = measures.add_time("time", "timestamp", source.date_format, source.time_unit)
        event, event_checks = _event_column(table, source)
        checks = user_checks + item_checks + measures.checks + event_checks
        rows = parsed_rows(table, user_id | item_id | measures.plain | event, measures.parsers)
        rows = table.keep_if_needed(users.without_forgotten(rows, "user_id"), parsed=bool(measures.parsers))
        rows = rows.selectExpr("*", f"{seconds} AS seconds", f"{_meaning(source)} AS meaning")
        usable = f"{WELL_FORMED} AND (meaning.weight > 0 OR meaning.hides OR meaning.undoes)"
        cut = cutoffs.as_of or (cutoffs.until if source.time_unit != "order" else None)
        if cut:
            later = f"(seconds <= {_seconds(cut)}) IS NOT TRUE"
            if not cutoffs.as_of:  # a bare number past LATEST may be only an order
                latest = "double('inf')" if self.typed_times or source.time_unit or source.date_format else LATEST
                later = f"(seconds > {_seconds(cut)} AND seconds <= {latest}) IS TRUE"
            usable += f" AND NOT ({later})"
            checks.append(Check(later, f"<rows> not known by {cut}, left out"))
        now = cutoffs.now or cutoffs.as_of
        self.future = f"seconds > {_seconds(now + CLOCK_SKEW) if now else LATEST}"
        self.counts = table.tally(
            rows,
            checks,
            usable=f"count_if({usable})",
            times="count(seconds)",
            plausible=f"count_if(seconds BETWEEN {EARLIEST} AND {LATEST})",
            future=f"count_if({usable} AND {self.future})",
            newest=f"max(if({usable} AND seconds >= 0 AND NOT {self.future}, seconds, null))",
        ).results
        self.rows = rows.where(usable)

    def events(self) -> DataFrame:
        """The frame that `Inputs` describes."""
        return self.rows.selectExpr(
            "user_id",
            "item_id",
            "rating",
            "coalesce(weight, 1D) * meaning.weight AS weight",
            f"if({self.future}, null, seconds) AS time" if self._misdated() else "seconds AS time",
            "meaning.hides AS hides",
            "meaning.undoes AS undoes",
        )

    def timed(self) -> bool:
        if self.source.timed is not None:
            return self.source.timed
        return self.typed_times or are_times(self.counts["plausible"], self.counts["times"])

    def newest(self) -> datetime | None:
        seconds = self.counts.get("newest")
        return datetime.fromtimestamp(seconds, UTC) if self.timed() and seconds is not None else None

    def notes(self) -> list[str]:
        if self.counts["times"] and not self.timed() and not self.source.time_unit:
            return [
                f"interactions: {self.source.timestamp!r} is read as an order only; "
                "if it is a time, set `interactions.time_unit` or `interactions.date_format`."
            ]
        if self.timed() and (future := self.counts["future"]):
            rule = "kept with no time" if self._misdated() else "which is most: check `interactions.time_unit`"
            return [f"interactions: {counted(future, 'row')} dated in the future, {rule}."]
        return []

    def _misdated(self) -> bool:
        """Whether a few events lie in the future. Beside them, every other event would seem old to the model."""
        return self.timed() and 0 < 2 * self.counts["future"] <= self.counts["usable"]


def _seconds(moment: datetime) -> str:
    return f"{(moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()}D"


def _event_column(table: Table, source: Interactions) -> tuple[dict[str, str], list[Check]]:
    """SQL for the event's name as text, and the check that `events` knows every name."""
    column = table.column(source.event, "interactions.event")
    if column == NOTHING:
        return {"event": NOTHING.sql}, []
    message = f"{source.event!r} has <values> that `interactions.events` does not name"
    remedy = "Name each there, with `{weight: 0, hides: false}` for one to ignore."
    unnamed = Check(f"meaning IS NULL AND {WELL_FORMED}", message, remedy, ANY, example="event")
    return {"event": f"coalesce(trim({as_text(column.sql, column.kind)}), '')"}, [unnamed]


def _meaning(source: Interactions) -> str:
    """SQL for a struct of the row's `Event`, which is null for a name that `events` lacks."""

    def struct(event: Event) -> str:
        return f"named_struct('weight', {event.weight}D, 'hides', {event.hides}, 'undoes', {event.undoes})"

    if not source.event:
        return struct(Event())
    cases = " ".join(
        f"WHEN lower(event) = lower({literal(name)}) THEN {struct(event)}" for name, event in source.events.items()
    )
    return f"CASE WHEN event IS NULL THEN {struct(Event())} {cases} END"


def read_friends(users: Ids, user: IdColumn, friend: IdColumn) -> tuple[DataFrame, Aggregation]:
    """Each friendship once in each direction, and the tally of those rows."""
    table = user.table
    (user_id, user_checks), (friend_id, friend_checks) = users.read(user, "user_id"), users.read(friend, "friend_id")
    rows = reduce(users.without_forgotten, ["user_id", "friend_id"], table.select(user_id | friend_id))
    rows = table.keep_if_needed(rows)
    loops = Check("user_id = friend_id", "<rows> with the same user at both ends, skipped")
    table.tally(rows, [*user_checks, *friend_checks, loops])
    both = rows.where("user_id != friend_id AND NOT malformed").selectExpr(
        "stack(2, user_id, friend_id, friend_id, user_id) AS (user_id, friend_id)"
    )
    friends = table.cluster.keep(both.distinct())
    return friends, table.audit.tally(table.key, friends, [])
