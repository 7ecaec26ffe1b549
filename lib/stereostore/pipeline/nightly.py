"""The nightly job: `run`, `promote` and `backfill`. The steps of a run are in `steps`."""

from datetime import UTC, datetime, timedelta

from stereostore.config import Config, ConfigLike
from stereostore.errors import SetupError
from stereostore.pipeline import definitions, steps, tracking
from stereostore.pipeline.changing import changing
from stereostore.pipeline.context import RunContext, new_release
from stereostore.pipeline.opening import Progress, Spark, cluster_of, inputs_of, moment, open_with_sources, quiet
from stereostore.pipeline.pinned import with_features_of
from stereostore.pipeline.steps import Options
from stereostore.stereotypes import Definition
from stereostore.store.release import Release
from stereostore.store.store import Store

FAR_AHEAD = timedelta(days=366)
"""A release's date beyond this is taken for a slip of the hand."""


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

    Args:
        config: The store's config.
        date: The release's date, by default now. Events after a date that is given are left out.
        coordinates_only: Leave the model and the lists as they are.
        keep_model: Make new lists without retraining the ranker.
        active_days: Make lists only for users who were active so recently.
        accept: Publish even if a gate objects, and make this release the gates' baseline.
        spark: The session to use, by default the active one or a new local one.
        progress: Takes a line of text as each step starts.

    Returns:
        The run's record. Its `outcome` is `published`, or `unchanged` if the live release stays.

    >>> stereostore.run("config.yml").outcome  # doctest: +SKIP
    'unchanged'
    """
    config, store = open_with_sources(config, spark)
    definition = store.definition(store.release.definition_id) if store.live.release else None
    if definition and (changed := definitions.mismatch(config, definition)):
        raise SetupError(
            f"The config's features no longer match the live definition: {changed}. Restore the config, or "
            "run `stereostore refit`, `diff` and `promote` to change the definition."
        )
    options = Options(coordinates_only, keep_model, active_days, accept)
    return _run(config, store, definition, date, options, spark, progress)


def promote(
    config: ConfigLike,
    definition: str | None = None,
    *,
    date: datetime | str | None = None,
    accept: bool = False,
    spark: Spark = None,
    progress: Progress = quiet,
) -> Release:
    """Run a night under another definition, and so make it live.

    Args:
        config: The store's config.
        definition: Its id, by default that of the latest candidate.
        date, accept, spark, progress: As for `run`.

    Returns:
        The run's record.

    >>> candidate = stereostore.refit("config.yml")  # doctest: +SKIP
    >>> stereostore.promote("config.yml").definition_id == candidate.definition_id  # doctest: +SKIP
    True
    """
    config, store = open_with_sources(config, spark)
    chosen = store.definition(definition or definitions.candidate(store))
    if changed := definitions.mismatch(config, chosen):
        raise SetupError(f"The config's features do not match definition {chosen.id}: {changed}. Run `refit` again.")
    return _run(config, store, chosen, date, Options(accept=accept), spark, progress)


def backfill(config: ConfigLike, date: datetime | str, *, spark: Spark = None, progress: Progress = quiet) -> Release:
    """Make the lists as they could have been at a past date, from the coordinates of that time. They never go live.

    Args:
        config: The store's config.
        date: A moment since the store's first release.
        spark, progress: As for `run`.

    Returns:
        The backfill's record. `export` reads its tables by its `release_id`.

    >>> stereostore.backfill("config.yml", "2026-03-31").outcome  # doctest: +SKIP
    'backfill'
    """
    then = moment(date)
    config, store = open_with_sources(config, spark)
    releases, release = store.releases(), store.release
    known_from = release.history_from or release.date
    if then < known_from:
        raise SetupError(f"The store knows the metadata from {known_from:%Y-%m-%d %H:%M} on, and not at {then}.")
    while release.date > then and release.parent_id:
        release = releases[release.parent_id]
    with cluster_of(config, spark) as handle:
        inputs = inputs_of(config, handle, store, as_of=then)
        with changing(config, store):
            definition = store.definition(release.definition_id)
            past = new_release(store, inputs, definition, date=then, outcome="backfill")
            steps.backfill(RunContext(config, handle, store, inputs, definition, past, None, progress))
    return past


def _run(
    config: Config,
    store: Store,
    definition: Definition | None,
    given_date: datetime | str | None,
    options: Options,
    spark: Spark,
    progress: Progress,
) -> Release:
    date = moment(given_date)
    _check_date(date, store.live.release)
    tracking.check(config, store)
    progress("Reading the inputs")
    with cluster_of(config, spark) as handle:
        pins = [pin for pin in store.live.pins if not definition or pin != definition.id]
        widened = with_features_of(config, [store.definition(pin) for pin in pins])
        inputs = inputs_of(widened, handle, store, now=date, until=date if given_date else None)
        if options.active_days is not None and not inputs.timed:
            raise SetupError("Lists for active users need real times in `interactions.timestamp`.")
        with changing(config, store):  # which may rewrite definitions and bundles, so they are read after it
            if definition:
                definition = store.definition(definition.id)
            else:
                progress("Finding stereotypes")
                definition = definitions.fit(config, inputs)
            release = new_release(store, inputs, definition, date=date)
            context = RunContext(config, handle, store, inputs, definition, release, store.live.release, progress)
            steps.run(context, [store.definition(pin) for pin in pins], options)
    return release


def _check_date(date: datetime, live: Release | None) -> None:
    """Releases follow each other in time, but one that is dated in the future holds up no other."""
    now = datetime.now(UTC)
    if date > now + FAR_AHEAD:
        raise SetupError(f"The date {date:%Y-%m-%d} is over a year ahead. Mend --date.")
    if live and date < live.date <= now:
        raise SetupError(f"The live release is dated {live.date}, after {date}. For a past date, use `backfill`.")
