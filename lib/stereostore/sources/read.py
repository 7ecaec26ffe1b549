"""From a config to checked inputs."""

from collections.abc import Callable
from datetime import datetime

from pyspark.sql import DataFrame

from stereostore.config import Config
from stereostore.sources.audit import Audit
from stereostore.sources.entities import EntityTable
from stereostore.sources.failures import without_stack_traces
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.inputs import Inputs
from stereostore.sources.links import Cutoffs, Log, read_friends
from stereostore.sources.paths import sources
from stereostore.sources.table import Table
from stereostore.spark.session import Cluster


@without_stack_traces()
def read_inputs(
    cluster: Cluster,
    config: Config,
    *,
    without_forgotten: Callable[[DataFrame, str], DataFrame] | None = None,
    as_of: datetime | None = None,
    until: datetime | None = None,
    now: datetime | None = None,
    id_types: dict[str, str] | None = None,
) -> Inputs:
    """Read, type and check every table.

    Args:
        cluster: The Spark session.
        config: Names the tables.
        without_forgotten: Takes rows and the name of their column of user ids, and leaves out forgotten users.
        as_of: Keep only the events that are known to have happened by then. The log must have real times.
        until: Leave out the events that are known to have happened later.
        now: An event dated over a day after this loses its time, and is never the newest.
        id_types: The types, `bigint` or `string`, that a store already uses for `item` and `user`.

    Returns:
        The tables as frames, with their counts and notes.

    Raises:
        InputError: It lists the problems of all the tables.
    """
    audit, stored = Audit(), id_types or {}
    tables = {key: Table(cluster, config, audit, key, source) for key, source in sources(config).items()}

    def id_columns(section: str, *keys: str) -> list[IdColumn]:
        return [IdColumn.of(table, key) for name, table in tables.items() if name.startswith(section) for key in keys]

    item_tables, user_tables = id_columns("items", "id"), id_columns("users", "id")
    log_items, log_users = id_columns("interactions", "item"), id_columns("interactions", "user")
    ends = id_columns("friends", "user", "friend")
    item_ids = Ids("item", item_tables + log_items, config.items.id_type, stored.get("item"))
    declared = config.users.id_type if config.users else None
    user_ids = Ids("user", user_tables + log_users + ends, declared, stored.get("user"), without_forgotten)

    log, friends = None, None
    if config.interactions:
        log = Log(config.interactions, user_ids, log_users[0], item_ids, log_items[0], Cutoffs(as_of, until, now))
        events = log.rows
    else:
        measures = "rating double, weight double, time double, hides boolean, undoes boolean"
        events = cluster.spark.createDataFrame([], f"user_id {user_ids.type}, item_id {item_ids.type}, {measures}")
        events = events.where("false")
    seen, mentions = [events.select("item_id")] if log else [], [events.select("user_id")]
    if config.friends:
        friends, friendships = read_friends(user_ids, *ends)
        mentions.append(friends.select("user_id"))
    items = EntityTable(cluster, audit, item_ids, config.items, config.features["item"], item_tables, seen)
    users = EntityTable(cluster, audit, user_ids, config.users, config.features["user"], user_tables, mentions)
    audit.run()

    if as_of and log and not audit.problems and not log.timed() and log.counts["rows"]:
        audit.problems.append(
            "interactions: a run for a past date needs real times. "
            "Set `interactions.timestamp`, and `interactions.time_unit` if it holds small numbers."
        )
    if not audit.problems and config.interactions and not config.items.where and items.none_joins():
        audit.problems.append(
            f"items: no id in {config.items.id!r} is in the log's {config.interactions.item!r}. "
            "Set `items.id` and `interactions.item` to columns that hold the same ids."
        )
    if not audit.problems and users.none_joins():
        audit.notes.append("users: no id is in another table, so check `users.id`.")
    audit.raise_problems()
    item_frame, user_frame = items.frame(), users.frame()
    audit.run()
    audit.raise_problems()
    rows = {"items": items.listed()}
    if config.users:
        rows["users"] = users.listed()
    if log:
        rows["interactions"] = log.counts["usable"]
    if config.friends:
        rows["friends"] = friendships.results["rows"] // 2
    return Inputs(
        items=item_frame,
        users=user_frame,
        events=log.events() if log else events,
        friends=friends,
        timed=bool(log and log.timed()),
        newest=log.newest() if log else None,
        rows=rows,
        versions={key: table.opened.version or "unversioned" for key, table in tables.items()},
        notes=sorted(audit.notes + (log.notes() if log else []), key=lambda note: note.partition(":")[0]),
    )
