"""The nightly job."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from stereostore.config import Config, ConfigLike
from stereostore.errors import ConflictError, GateError, SetupError, StereostoreError
from stereostore.pipeline import definitions, gates, memory, tracking
from stereostore.pipeline.context import RunContext, new_release
from stereostore.pipeline.opening import (
    Progress,
    Spark,
    cluster_of,
    inputs_of,
    moment,
    open_with_sources,
    quiet,
)
from stereostore.pipeline.pinned import with_features_of
from stereostore.stereotypes import Definition
from stereostore.store.bundle import Bundle
from stereostore.store.release import Outcome, Release
from stereostore.store.store import Store

OUTCOMES: dict[type, Outcome] = {GateError: "blocked", ConflictError: "lost"}
TRAINED_WITH = ("features", "without", "meta")
"""The keys under `model` that decide what the rankers take as input."""


@dataclass(frozen=True)
class Options:
    coordinates_only: bool = False
    keep_model: bool = False
    active_days: float | None = None
    accept: bool = False


def run(
    config: ConfigLike,
    *,
    date: datetime | str | None = None,
    coordinates_only: bool = False,
    keep_model: bool = False,
    active_days: float | None = None,
    accept: bool = False,
    spark: Spark = None,
    progress: Progress = quiet,
) -> Release:
    """Refresh the coordinates under the live definition, train, and publish the lists. The first run fits a definition.

    `date` is the release's, by default now. `coordinates_only` leaves the lists as they are. `keep_model` makes new
    lists without retraining. `active_days` makes them only for users who were active so recently. `accept` publishes
    a release that the gates would block.
    """
    config, store = open_with_sources(config, spark)
    definition = store.definition(store.release.definition_id) if store.live.release else None
    if definition and (changed := definitions.mismatch(config, definition)):
        raise SetupError(
            f"The config's features no longer match the live definition: {changed}. Restore the config, or "
            "run `stereostore refit`, `diff` and `promote` to change the definition."
        )
    options = Options(coordinates_only, keep_model, active_days, accept)
    return _night(config, store, definition, moment(date), options, spark, progress)


def promote(
    config: ConfigLike,
    definition: str | None = None,
    *,
    date: datetime | str | None = None,
    accept: bool = False,
    spark: Spark = None,
    progress: Progress = quiet,
) -> Release:
    """Run a night under another definition, by default the latest candidate, and so make it live."""
    config, store = open_with_sources(config, spark)
    chosen = store.definition(definition or definitions.candidate(store))
    if changed := definitions.mismatch(config, chosen):
        raise SetupError(f"The config's features do not match definition {chosen.id}: {changed}. Run `refit` again.")
    return _night(config, store, chosen, moment(date), Options(accept=accept), spark, progress)


def backfill(config: ConfigLike, date: datetime | str, *, spark: Spark = None, progress: Progress = quiet) -> Release:
    """The lists as they could have been at a past date, from the coordinates of that time. They never go live."""
    then = moment(date)
    config, store = open_with_sources(config, spark)
    releases, release = store.releases(), store.release
    known_from = release.history_from or release.date
    if then < known_from:
        raise SetupError(f"The store knows the metadata from {known_from:%Y-%m-%d %H:%M} on, and not at {then}.")
    while release.date > then and release.parent_id:
        release = releases[release.parent_id]
    definition = store.definition(release.definition_id)
    with cluster_of(config, spark) as handle:
        from stereostore.pipeline import coordinates, lists

        inputs = inputs_of(config, handle, store, then)
        with store.changing():
            past = new_release(store, inputs, definition, date=then, outcome="backfill")
            night = RunContext(config, handle, store, inputs, definition, past, None, progress)
            coordinates.recall(night)
            lists.make(night, friends=None)
            past.notes += ["Friendships have no times, so they were left out."] * bool(config.friends)
            store.record(past)
            store.prune()
    return past


def _night(
    config: Config,
    store: Store,
    definition: Definition | None,
    date: datetime,
    options: Options,
    spark: Spark,
    progress: Progress,
) -> Release:
    parent = store.live.release
    if parent and date < parent.date:
        raise SetupError(f"The live release is dated {parent.date}, after {date}. For a past date, use `backfill`.")
    if options.keep_model:
        kept = Bundle.load(store.bundle(parent.bundle)).model.settings if parent and parent.bundle else None
        if kept is None or any(getattr(kept, key) != getattr(config.model, key) for key in TRAINED_WITH):
            raise SetupError(
                f"--keep-model needs a live model with the same {', '.join(TRAINED_WITH)}. Run without it."
            )
    progress("Reading the inputs")
    with cluster_of(config, spark) as handle:
        pinned = [store.definition(pin) for pin in store.live.pins if not definition or pin != definition.id]
        inputs = inputs_of(with_features_of(config, pinned), handle, store)
        if options.active_days is not None and not inputs.timed:
            raise SetupError("Lists for active users need real times in `interactions.timestamp`.")
        with store.changing():
            if not definition:
                progress("Finding stereotypes")
                definition = definitions.fit(config, inputs)
            release = new_release(store, inputs, definition, date=date)
            night = RunContext(config, handle, store, inputs, definition, release, parent, progress)
            try:
                _steps(night, pinned, options)
            except Exception as error:
                _give_up(night, error)
                raise
    return release


def _steps(night: RunContext, pinned: list[Definition], options: Options) -> None:
    from stereostore.pipeline import coordinates, forgetting, lists

    store, release, parent = night.store, night.release, night.parent
    listing = not options.coordinates_only and bool(night.config.interactions or night.config.users)
    forgetting.finish(store, night.cluster.spark)
    release.release_id = store.live.next_id()
    gates.enforce(gates.on_inputs(night), release, options.accept)
    if listing:  # a catalogue that cannot fit is refused before it is encoded
        memory.room_for_users(night.inputs.rows["items"], 0, night.config.memory_gb)

    settings: dict[str, Any] = {"keep_model": options.keep_model, "active_days": options.active_days}
    coordinates.take_digests(night, pinned, settings if listing else None)
    if parent and parent.digests == release.digests:
        release.outcome, release.reason = "unchanged", f"Nothing has changed, so {parent.release_id} stays live."
        release.figures, release.validation = parent.figures, parent.validation
        tracking.log(night)
        store.record(release)
        tracking.follow(night.config, store)
        return

    night.progress("Writing the coordinates")
    definitions.write(night, pinned)
    coordinates.refresh(night, pinned)
    gates.enforce(gates.on_coordinates(night), release, options.accept)

    if listing and not night.unchanged("lists"):
        lists.make(night, night.inputs.friends, **settings, accept=options.accept)
    elif parent and parent.definition_id == release.definition_id:
        night.inherit(*lists.TABLES)
        release.bundle, release.validation, release.mlflow = parent.bundle, parent.validation, dict(parent.mlflow)

    night.progress("Logging to MLflow")
    release.outcome = "published"
    tracking.log(night)
    night.progress("Publishing")
    store.publish(release, night.config.retention.releases)
    tracking.follow(night.config, store)
    store.prune()


def _give_up(night: RunContext, error: Exception) -> None:
    """Record a run that did not go live, and free its space."""
    store, release = night.store, night.release
    with suppress(Exception):  # a full disk or a dead JVM must not hide the first error
        store.reload()
        if release.release_id in store.live.kept:
            return
        release.outcome = OUTCOMES.get(type(error), "failed")
        # Another library's message may quote a user's id, which `forget` could not remove from here.
        release.reason = str(error) if isinstance(error, GateError | ConflictError) else type(error).__name__
        store.prune(failed=release.release_id)
        store.record(release)
        if isinstance(error, StereostoreError) and not release.mlflow:
            tracking.log(night)
