"""The steps of a run, from checked inputs to a live release. The caller holds the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from importlib.metadata import version

import pyarrow as pa

from stereostore.config import Config
from stereostore.errors import ConflictError, GateError, StereostoreError
from stereostore.pipeline import definitions, gates, tracking
from stereostore.pipeline.context import RunContext
from stereostore.stereotypes import Definition
from stereostore.stereotypes.definition import ENTITIES
from stereostore.store.release import Outcome, Release
from stereostore.store.store import Store

OUTCOMES: dict[type, Outcome] = {GateError: "blocked", ConflictError: "lost"}


@dataclass(frozen=True)
class Options:
    """The options of `run` that have these names."""

    coordinates_only: bool = False
    keep_model: bool = False
    active_days: float | None = None
    accept: bool = False


def run(context: RunContext, pinned: Sequence[Definition], options: Options) -> None:
    """Fill in the context's release, and publish it unless nothing has changed."""
    config, store, release = context.config, context.store, context.release
    with _recording_failure(context):
        changed = _build(context, pinned, options)
        context.progress("Logging to MLflow")
        tracking.log(config, store, release, context.parent, context.definition)
        if changed:
            context.progress("Publishing")
            store.publish(release, config.retention.releases, config.retention.days)
        else:
            store.record(release)
    with store.after_swap():
        store.prune(ended=release.release_id)
    with store.after_swap():
        tracking.follow(config, store)


def backfill(context: RunContext) -> None:
    """Fill in the context's release from the history of the coordinates, and record it."""
    from stereostore.pipeline import coordinates, lists

    with _recording_failure(context):
        coordinates.recall(context)
        lists.make(context, friends=None)
        if context.config.friends:
            context.release.notes.append("Friendships have no times, so they were left out.")
        context.store.record(context.release)
    with context.store.after_swap():
        context.store.prune(ended=context.release.release_id)


def _build(context: RunContext, pinned: Sequence[Definition], options: Options) -> bool:
    """Write the release's tables and bundle, through the gates. Returns whether it differs from its parent."""
    from stereostore.pipeline import coordinates, lists

    config, store, release, parent = context.config, context.store, context.release, context.parent
    baseline, accept = gates.baseline_for(release, parent), options.accept
    gates.enforce(gates.on_inputs(release, baseline, config.gates, context.inputs.newest), release, accept)
    listing = not options.coordinates_only and bool(config.interactions or config.users)
    if options.keep_model:
        lists.kept_model(config, store)  # if there is none to keep, that is said before any work

    # The rows of a parent that is dated in the future carry that date, so they are all encoded anew.
    misdated = parent is not None and parent.date > release.date
    refreshing = replace(context, parent=None) if misdated else context
    settings = _list_settings(config, release.date, options) if listing else None
    release.digests = coordinates.digests_of(context.inputs, [context.definition, *pinned], settings)
    if listing and context.inputs.timed:  # the windows of the activity features move on, also with no new event
        release.digests["activity"] = f"{release.date:%F}"
    elif not listing and (last := refreshing.parent) and last.definition_id == release.definition_id:
        release.digests |= {name: last.digests[name] for name in ("lists", "activity") if name in last.digests}
    if parent and not misdated and parent.digests == release.digests:
        release.outcome, release.reason = "unchanged", f"Nothing has changed, so {parent.release_id} stays live."
        release.figures = {name: value for name, value in parent.figures.items() if not name.startswith("last_lists/")}
        release.validation = parent.validation
        return False

    context.progress("Writing the coordinates")
    if parent and parent.id_types["user"] != release.id_types["user"]:
        _retype_users(store, parent, release)
    definitions.write(refreshing, pinned)
    coordinates.refresh(refreshing, pinned)
    if parent and misdated:
        _resume_history(store, parent, release)
    release.figures["available_items"] = len(store.available(release))
    gates.enforce(gates.on_coordinates(release, baseline, config.gates), release, accept)

    if listing and not refreshing.unchanged("lists"):
        lists.make(context, context.inputs.friends, keep_model=options.keep_model, active_days=options.active_days)
        gates.enforce(gates.on_lists(release, parent, baseline, config.gates), release, accept)
    elif parent and parent.bundle and parent.definition_id == release.definition_id:
        context.inherit(*lists.TABLES)
        release.bundle, release.validation, release.mlflow = parent.bundle, parent.validation, dict(parent.mlflow)
        if not listing:
            release.figures["lists/with_unavailable"] = stale = _lists_with_unavailable(context)
            note = f"{stale:,} published lists hold an item that is no longer available, until a full run."
            release.notes += [note] if stale else []
        elif not context.unchanged("activity"):
            _recount_activity(context)
    release.baseline, release.outcome = gates.next_baseline({} if accept else baseline, release), "published"
    return True


def _list_settings(config: Config, date: datetime, options: Options) -> dict[str, object]:
    """What the lists depend on, besides the inputs and the definition."""
    return {
        "version": version("stereostore"),
        "model": config.model.model_dump_json(),
        "memory_gb": config.memory_gb,
        "keep_model": options.keep_model,
        "active_since": None if options.active_days is None else (date - timedelta(options.active_days)).isoformat(),
        "day": f"{date:%F}" if config.items.listed_at else None,  # items stop being new as the days pass
    }


def _recount_activity(context: RunContext) -> None:
    """Put activity features as of the release's date in the place of the inherited ones."""
    from stereostore.pipeline import list_tables, lists

    data, _, users = lists.collect_data(context, None)
    for name, table in list_tables.data_tables(data, users, context.release.date.timestamp()):
        if name.endswith("_activity"):
            context.release.parts[name] = []
            context.write(name, table)
    context.release.notes.append("The inputs have not changed, so the lists stay. The activity features are new.")


def _retype_users(store: Store, parent: Release, release: Release) -> None:
    """A store that never had a user takes the type of its first ones. An empty part brings it to each empty table."""
    kind = pa.string() if release.id_types["user"] == "string" else pa.int64()
    for table in {"user_coordinates", "user_history", "pinned_user_coordinates"} & {*parent.parts}:
        schema = store.scan(parent, table).projected_schema
        schema = schema.set(schema.get_field_index("user_id"), pa.field("user_id", kind))
        store.tables.write(table, f"{release.release_id}-retyped", schema.empty_table())


def _resume_history(store: Store, parent: Release, release: Release) -> None:
    """Put the parent's history in front of the release's, without the parts that are dated after the release."""
    earlier = tuple(one.release_id for one in store.releases().values() if one.date <= release.date)
    for history in (f"{entity}_history" for entity in ENTITIES):
        if parts := [part for part in parent.parts[history] if part.startswith(earlier)]:
            release.parts[history] = [*parts, *release.parts[history]]
            release.history_from = parent.history_from


def _lists_with_unavailable(context: RunContext) -> int:
    """How many of the inherited lists hold an item that the release's coordinates no longer offer."""
    main, new = (
        context.frame(table).selectExpr(f"'{table}' AS list", "user_id", "item_id")
        for table in ("recommendations", "new_item_recommendations")
    )
    available = context.frame("item_coordinates").where("available").select("item_id")
    return main.union(new).join(available, "item_id", "left_anti").select("list", "user_id").distinct().count()


@contextmanager
def _recording_failure(context: RunContext) -> Iterator[None]:
    """Record a run that failed or was interrupted, and free its space."""
    store, release = context.store, context.release
    try:
        try:
            yield
        except Exception:
            if not store.locked and not store.address.catalog:  # it may have failed because a winner cleared its parts
                store.check_version()
            raise
    except BaseException as error:
        with suppress(Exception):  # a full disk or a dead JVM must not hide the first error
            store.reload()
            if release.release_id not in store.releases():
                release.outcome = OUTCOMES.get(type(error), "failed")
                # Another library's message may quote a user's id, which `forget` could not remove from here.
                release.reason = str(error) if type(error) in OUTCOMES else type(error).__name__
                store.prune(ended=release.release_id)
                store.record(release)
                if isinstance(error, StereostoreError) and not release.mlflow:
                    tracking.log(context.config, store, release, context.parent, context.definition)
        raise
