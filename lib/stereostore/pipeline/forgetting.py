"""Removing users from every table, definition, record, bundle and logged model of a store, down to the bytes."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config import Config, ConfigLike, load_config
from stereostore.data import Events
from stereostore.errors import InputError
from stereostore.pipeline import bundles, tracking
from stereostore.pipeline.opening import Spark, cluster_of, id_types_of, open_store
from stereostore.serving import online
from stereostore.stereotypes import Definition, privacy
from stereostore.stereotypes.rows import FEATURE_COLUMNS
from stereostore.store.release import KEYS
from stereostore.store.store import Store
from stereostore.store.tombstones import Tombstones

PERSONAL = [table for table, key in KEYS.items() if "user_id" in key or table == "item_audiences"]
"""The tables with a column `user_id`."""
OF_BASKETS = ("similar_items", "item_embeddings", "item_context", "item_activity")
"""The tables that name no user, but could show what one has had, or when. They are computed anew."""
MAX_IDS = 1_000_000


def forget(
    config: ConfigLike, users: Iterable[str | int] = (), *, table: str | Path | None = None, spark: Spark = None
) -> int:
    """Remove users from all that the store keeps, and bar them from later runs.

    Args:
        config: The store's config.
        users: Their ids.
        table: A table of up to a million more, in a column named like the config's user id.
        spark: The session to use. Only `table` and a store in a catalog need one.

    Returns:
        How many of them the live release had.

    Raises:
        InputError: An id matches nobody, but another spelling of it does. Nobody has been forgotten.

    >>> stereostore.forget("config.yml", ["user-3"])  # doctest: +SKIP
    1
    """
    config = load_config(config)
    store, ids = open_store(config, spark), [str(user) for user in ([users] if isinstance(users, str | int) else users)]
    release = store.release
    if not ids and not table:
        raise InputError("Name the users to forget, or a table of them.")
    ids += _ids_in(config, spark, str(table)) if table else []
    if id_types_of(store).get("user") == "bigint":
        if wrong := [user for user in ids if not re.fullmatch(r"\s*[-+]?[0-9]+\s*", user)]:
            raise InputError(f"The store's user ids are integers, and {wrong[0]!r} is not one.")
        ids = [str(int(user)) for user in ids]
    else:
        ids += [user.strip() for user in ids]
    with store.changing():
        tombstones, named = Tombstones(store), pc.unique(pa.array(ids, pa.string()))
        _refuse_misspelt(store, tombstones, named)
        found = len(_among(_users(store, "user_coordinates", release.parts["user_coordinates"]), named))
        tombstones.add(named.to_pylist())
        finish(config, store)
    return found


def finish(config: Config, store: Store) -> None:
    """Remove whoever has a tombstone and may still be somewhere. After a kill, it starts again from the top."""
    tombstones = Tombstones(store)
    if not len(tombstones) or (len(tombstones) == store.live.purged and not bundles.outdated(store)):
        return
    # With this commit, a job that read its inputs before the tombstones can no longer publish.
    store.advance(purged=0, key_fingerprint=tombstones.fingerprint)
    store.prune()
    _clean_tables(store, tombstones)
    _recount_items(store)
    _clean_definitions(store)
    store.amend(one.model_copy(update={"notes": privacy.scrub_notes(one.notes)}) for one in store.releases().values())
    bundles.rebuild(config, store, store.retained())
    for table in {*PERSONAL, *privacy.TABLES, *OF_BASKETS} & {*store.tables.archived()} | {"releases", "live"}:
        store.tables.erase(table, store.in_flight)
    online.purge(store)
    tracking.forget(config, store)
    store.advance(purged=len(tombstones))


def _clean_tables(store: Store, tombstones: Tombstones) -> None:
    """Rewrite each part that names a forgotten user. An id is hashed once, however many parts have it."""
    seen = forgotten = pa.array([], pa.string())
    for table, part in _retained_parts(store, PERSONAL):
        present = _users(store, table, [part])
        fresh = _among(present, seen, invert=True)
        seen, forgotten = pa.concat_arrays([seen, fresh]), pa.concat_arrays([forgotten, tombstones.among(fresh)])
        if not len(gone := _among(present, forgotten)):
            continue
        if table == "item_audiences":  # a short list for each new item, so it fits the driver
            rows = _without(gone, store.tables.scan(table, [part]).to_table())
            rows = rows.sort_by([("item_id", "ascending"), ("rank", "ascending")])
            ranks = rows.select(["item_id"]).to_pandas().groupby("item_id").cumcount().to_numpy(np.int32) + 1
            store.tables.write(table, part, rows.set_column(rows.schema.get_field_index("rank"), "rank", [ranks]))
        else:
            store.tables.rewrite(table, part, partial(_without, gone))


def _without(ids: pa.Array, rows: pa.RecordBatch) -> pa.RecordBatch:
    """The other users' rows, with these users gone from their lists of friends too."""

    def stays(users: pa.Array) -> pa.Array:
        return pc.invert(pc.is_in(users, ids.cast(users.type)))

    rows = rows.filter(stays(rows["user_id"]))
    if "friends" not in rows.column_names:
        return rows
    lists = rows["friends"]
    kept = stays(lists.flatten())
    sizes = np.bincount(pc.list_parent_indices(lists).filter(kept).to_numpy(), minlength=len(lists))
    offsets = pa.array(np.r_[0, sizes.cumsum()], pa.int32())
    friends = pa.ListArray.from_arrays(offsets, lists.flatten().filter(kept), lists.type, mask=lists.is_null())
    return rows.set_column(rows.schema.get_field_index("friends"), rows.schema.field("friends"), friends)


def _recount_items(store: Store) -> None:
    """Count each part of `item_activity` again from the users who are left, as of the night that wrote it."""
    from stereostore.activity import item_activity
    from stereostore.model.rows import log_of

    releases = store.releases()
    holders = {part: release for release in store.retained() for part in release.parts.get("item_activity", [])}
    for part, release in holders.items():
        before = store.scan(release, "item_activity", columns=["item_id", "events_1d"]).to_table()
        indptr, had, log = log_of(store.scan(release, "user_state", columns=["items", "times", "undoes"]).to_table())
        ids, timed = before["item_id"].combine_chunks(), not before["events_1d"].null_count
        events = Events.in_order(indptr, pc.index_in(had, ids).to_numpy(), log, len(ids))
        counted = item_activity(events.where(~events.undoes), ids, releases[part].date.timestamp(), timed)
        store.tables.write("item_activity", part, counted)


def _clean_definitions(store: Store) -> None:
    """Take the values that few users have out of every definition, and out of the tables that repeat them."""
    definitions: dict[str, Definition] = {}
    for name in filter(re.compile(r"[0-9a-f]{16}\.json").fullmatch, (store.files / "definitions").names()):
        stored = store.definition(name.removesuffix(".json"))
        definitions[stored.id] = scrubbed = privacy.scrub(stored, _coordinates_under(store, stored.id))
        if scrubbed.json != stored.json:
            store.save_definition(scrubbed)
    for table, part in _retained_parts(store, privacy.TABLES):
        rows = store.tables.scan(table, [part]).to_table()
        if (clean := privacy.scrub_table(table, rows, definitions)) != rows:
            store.tables.write(table, part, clean)


def _coordinates_under(store: Store, definition_id: str) -> Iterable[pa.Table | pa.RecordBatch] | None:
    """The latest coordinates that the store has under a definition, one row a user."""
    under, columns = ("definition_id", pa.array([definition_id])), ["user_id", *FEATURE_COLUMNS]
    for table in "user_coordinates", "pinned_user_coordinates":
        for release in store.retained():
            if table in release.parts and store.scan(release, table, under, ["user_id"]).count_rows():
                return store.scan(release, table, under, columns).to_batches()
    history = store.scan(store.release, "user_history", under, [*columns, "valid_from", "deleted"]).to_table()
    history = history.filter(~pc.field("deleted")).sort_by([("valid_from", "descending")])
    return [history.take(pc.index_in(pc.unique(history["user_id"]), history["user_id"]))] if len(history) else None


def _refuse_misspelt(store: Store, tombstones: Tombstones, named: pa.Array) -> None:
    """Forgetting 42 must not pass for forgetting 0042. Nor may it remove 0042, who could be somebody else."""
    known = _users(store, "user_history", store.release.parts["user_history"])
    unknown = _among(named, known, invert=True)
    others = _among(known, named, invert=True)
    spellings = others.take(pc.index_in(_loosely(unknown), _loosely(others)))
    misspelt = unknown.filter(spellings.is_valid())
    suspects = dict(zip(misspelt.to_pylist(), spellings.drop_null().to_pylist(), strict=True))
    done = set(tombstones.among(pa.array(suspects, pa.string())).to_pylist())
    if problems := [
        f"The store has no user {given!r}, but it has {like!r}."
        for given, like in suspects.items()
        if given not in done
    ]:
        raise InputError(*problems[:5], "Nobody was forgotten. Write each id as the store has it, or leave it out.")


def _loosely(ids: pa.Array) -> pa.Array:
    """Without what exports and spreadsheets change: case, spaces, leading zeros and a final .0."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_trim_whitespace(ids)), r"^\+?0*([0-9]+)(\.0*)?$", r"\1")


def _users(store: Store, table: str, parts: Sequence[str]) -> pa.Array:
    """The distinct user ids in some parts, as text."""
    columns = ["user_id", "friends"] if table == "user_state" else ["user_id"]
    found = [store.tables.distinct(table, part, column).cast(pa.string()) for part in parts for column in columns]
    return pc.unique(pa.chunked_array(found, pa.string())).drop_null()


def _among(ids: pa.Array, others: pa.Array, invert: bool = False) -> pa.Array:
    found = pc.is_in(ids, others)
    return ids.filter(pc.invert(found) if invert else found)


def _retained_parts(store: Store, tables: Iterable[str]) -> list[tuple[str, str]]:
    retained = store.retained()
    return sorted({(table, part) for table in tables for one in retained for part in one.parts.get(table, [])})


def _ids_in(config: Config, spark: Spark, table: str) -> list[str]:
    """The table is read as a user table would be, by the name that the config gives the id."""
    from stereostore.sources import read_inputs

    column = config.users.id if config.users else config.interactions.user if config.interactions else "user_id"
    listing = load_config({"store": config.store, "items": {"source": table, "id": column}})
    try:
        with cluster_of(config, spark) as handle:
            ids = read_inputs(handle, listing).items.select("item_id").limit(MAX_IDS + 1).toArrow().column(0)
    except InputError as error:
        raise InputError(
            f"Cannot read the ids to forget from the column {column!r} of {table}:", *error.problems
        ) from None
    if len(ids) > MAX_IDS:
        raise InputError(f"{table} has over {MAX_IDS:,} ids. Is it the right table?")
    return [str(user) for user in ids.to_pylist()]
