"""The rows of the interaction log, and friendships."""

from datetime import UTC, datetime

from pyspark.sql import DataFrame

from stereostore.config.sources import Event, Interactions
from stereostore.sources.audit import ANY, Check, Tally
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.measures import EARLIEST, LATEST, Measures
from stereostore.sources.parsing import parsed_rows
from stereostore.sources.sql import literal
from stereostore.sources.table import NOTHING, Table


class Log:
    """The interaction log. `events` is ready at once, and the methods answer after the audit has run."""

    def __init__(
        self, source: Interactions, users: Ids, user: IdColumn, items: Ids, item: IdColumn, as_of: datetime | None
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
        rows = users.without_excluded(rows, "user_id")
        if measures.parsers or table.is_text:
            rows = table.cluster.keep(rows)
        rows = rows.selectExpr("*", f"{seconds} AS seconds", f"{_meaning(source)} AS meaning")
        usable = "user_id IS NOT NULL AND item_id IS NOT NULL AND NOT malformed"
        usable += " AND (meaning.weight > 0 OR meaning.hides OR meaning.undoes)"
        if as_of:
            cut = (as_of if as_of.tzinfo else as_of.replace(tzinfo=UTC)).timestamp()
            usable += f" AND seconds <= {cut}D"
            checks.append(Check(f"(seconds <= {cut}D) IS NOT TRUE", f"<rows> not known by {as_of}, left out"))
        self.read = table.audit.tally(
            table.key,
            rows,
            table.checks() + checks,
            usable=f"count_if({usable})",
            times="count(seconds)",
            plausible=f"count_if(seconds BETWEEN {EARLIEST} AND {LATEST})",
            newest=f"max(if({usable} AND seconds BETWEEN 0 AND {LATEST}, seconds, null))",
        )
        self.events = rows.where(usable).selectExpr(
            "user_id",
            "item_id",
            "rating",
            "coalesce(weight, 1D) * meaning.weight AS weight",
            "seconds AS time",
            "meaning.hides AS hides",
            "meaning.undoes AS undoes",
        )

    def timed(self) -> bool:
        if self.typed_times or self.source.time_unit:
            return self.source.timestamp is not None and self.source.time_unit != "order"
        return 2 * self.read.results["plausible"] > self.read.results["times"]

    def newest(self) -> datetime | None:
        seconds = self.read.results.get("newest")
        return datetime.fromtimestamp(seconds, UTC) if self.timed() and seconds is not None else None

    def notes(self) -> list[str]:
        if self.read.results["times"] and not self.timed() and not self.source.time_unit:
            return [
                f"interactions: {self.source.timestamp!r} is read as an order only; "
                "if it is a time, set `interactions.time_unit` or `interactions.date_format`."
            ]
        return []


def _event_column(table: Table, source: Interactions) -> tuple[dict[str, str], list[Check]]:
    """SQL for the event's name as text, and the check that `events` knows every name."""
    sql = table.column(source.event, "interactions.event")
    if sql == NOTHING:
        return {"event": NOTHING}, []
    message = f"{source.event!r} has <values> that `interactions.events` does not name"
    remedy = "Name each there, with `{weight: 0, hides: false}` for one to ignore."
    unnamed = Check("meaning IS NULL AND NOT malformed", message, remedy, ANY, example="event")
    return {"event": f"coalesce(trim(string({sql})), '')"}, [unnamed]


def _meaning(source: Interactions) -> str:
    """SQL for a struct of the row's `Event`, which is null for a name that `events` lacks."""

    def struct(event: Event) -> str:
        return f"named_struct('weight', {event.weight}D, 'hides', {event.hides}, 'undoes', {event.undoes})"

    if not source.event:
        return struct(Event())
    cases = " ".join(f"WHEN event = {literal(name)} THEN {struct(event)}" for name, event in source.events.items())
    return f"CASE WHEN event IS NULL THEN {struct(Event())} {cases} END"


def read_friends(users: Ids, user: IdColumn, friend: IdColumn) -> tuple[DataFrame, Tally]:
    """Each friendship once in each direction, and the tally of those rows."""
    table = user.table
    (user_id, user_checks), (friend_id, friend_checks) = users.read(user, "user_id"), users.read(friend, "friend_id")
    rows = users.without_excluded(table.select(user_id | friend_id), "user_id", "friend_id")
    rows = table.cluster.keep(rows) if table.is_text else rows
    loops = Check("user_id = friend_id", "<rows> with the same user at both ends, skipped")
    table.audit.tally(table.key, rows, [*table.checks(), *user_checks, *friend_checks, loops])
    both = rows.where("user_id != friend_id AND NOT malformed").selectExpr(
        "stack(2, user_id, friend_id, friend_id, user_id) AS (user_id, friend_id)"
    )
    friends = table.cluster.keep(both.distinct())
    return friends, table.audit.tally(table.key, friends, [])
