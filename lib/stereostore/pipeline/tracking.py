"""MLflow: a run for every night, a registered model for every bundle, and an alias that follows `live`.

The store is the truth, and MLflow is brought up to it. So what an outage, a kill or a move to another server left out
is logged by the next command that changes the store.
"""

import hashlib
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stereostore.config import Config
from stereostore.errors import SetupError
from stereostore.pipeline import registry, tracking_database
from stereostore.pipeline.tracker import Tracker, TrackingError, all_pages, or_none, trackers
from stereostore.stereotypes import Definition
from stereostore.store.release import Release
from stereostore.store.store import Store

SUMMARY, DEFINITION, PICTURES = "summary.txt", "definition.json", "pictures"
MAX_NAME_LENGTH = 250
"""MLflow's limit on a metric's name."""
CHECK_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


def check(config: Config, store: Store) -> None:
    """Raise within seconds if MLflow would not take tonight's run. A store that does not exist yet is not created."""
    for tracker in trackers(config, store)[:1]:
        try:
            with tracker.guarded():
                if tracker.own and tracker.database and not tracking_database.is_complete(tracker.database):
                    tracking_database.empty_database()  # it is kept for later, and now the JVM is starting anyway
                    return
            with tracker.connected(MLFLOW_HTTP_REQUEST_TIMEOUT=str(CHECK_TIMEOUT_SECONDS)) as client:
                tracker.experiment_id()
                or_none(client.get_registered_model, tracker.model)
        except TrackingError as error:
            raise TrackingError(f"{error}\nNothing was changed. Mend MLflow or `tracking`, and run again.") from error


def log(config: Config, store: Store, release: Release, parent: Release | None, definition: Definition) -> None:
    """Log a run, and its model if that is not its parent's. If MLflow fails, the release gets a note."""
    found = trackers(config, store)
    if not found:
        release.notes.append("Nothing was logged to MLflow: a store on an object store needs `tracking.uri` for that.")
        return
    published = release.outcome == "published"
    new_definition = not parent or parent.definition_id != release.definition_id
    new_bundle = release.bundle not in (None, parent and parent.bundle)
    try:
        with found[0].connected():
            text = definition.json if published or new_definition else None
            _log_run(found[0], release, text, with_model=published and new_bundle)
    except TrackingError as error:
        logger.warning("%s", error)
        release.notes.append("MLflow failed while this run was logged. The next run logs the model if it is missing.")


def log_report(
    config: Config,
    store: Store,
    name: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    files: Iterable[Path],
) -> None:
    """Log a run that is no release, such as a backtest. If MLflow fails, this warns: the files are on disk already.

    Args:
        config: Says which MLflow.
        store: The store whose experiment takes the run.
        name: The run's name.
        params: The command's options.
        metrics: Values by name. Any text is a name.
        files: They become the run's artifacts.
    """
    for tracker in trackers(config, store)[:1]:
        try:
            with tracker.connected() as client, tracker.run(name) as run_id:
                _log_values(params, metrics)
                for file in files:
                    client.log_artifact(run_id, str(file))
        except TrackingError as error:
            logger.warning("The report was written, but not logged. %s", error)


def follow(config: Config, store: Store) -> None:
    """Point the alias at the live release's model, which is logged first if need be. If MLflow fails, this warns.

    The store's own MLflow keeps only the retained releases' models.
    """
    live = store.release
    for tracker in trackers(config, store):
        try:
            with tracker.connected():
                versions = registry.versions(tracker, tracker.model)
                version = next((version for bundle, version in versions if bundle == live.bundle), None)
                number = version.version if version else live.bundle and _log_again(tracker, live)["version"]
                registry.set_alias(tracker, number)
                if tracker.own:
                    _delete_expired(tracker)
        except TrackingError as error:
            text = "Release %s is live, but the model's alias may not have followed. The next run moves it. %s"
            logger.warning(text, live.release_id, error)


def forget(config: Config, store: Store) -> None:
    """Make MLflow hold only what the store now holds, after users were taken out of its bundles and definitions.

    Each kept release's model is logged anew, and all other models of this store are deleted with their files. Every
    run's summary and definition are written again, and its pictures go. Running it twice is harmless.
    """
    for tracker in trackers(config, store):
        try:
            with tracker.connected():
                _replace_models_and_files(tracker)
        except TrackingError as error:
            raise TrackingError(f"{error}\nMLflow may still hold traces of these users. Run `forget` again.") from error


def metric_name(name: str) -> str:
    """The name itself if MLflow takes it. Any other gets a digest, so that two names never become one.

    >>> metric_name("drift/item/list price"), metric_name("drift/item/price ($)")
    ('drift/item/list price', 'drift/item/price____-99c55168')
    """
    # MLflow reads a name as a path, and refuses parts that a file system would change.
    if len(name) <= MAX_NAME_LENGTH and all(re.fullmatch(r"[\w-]([\w. -]*[\w-])?", part) for part in name.split("/")):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    readable = re.sub(r"[^\w/-]|(?<=/)/|^/", "_", name)
    return f"{readable[: MAX_NAME_LENGTH - len(digest) - 1]}-{digest}"


def _log_run(tracker: Tracker, release: Release, definition: str | None, with_model: bool) -> None:
    """Fills in `release.mlflow` as it goes."""
    client, config = tracker.client, tracker.config
    facts = release.model_dump(mode="json", include={"release_id", "parent_id", "definition_id", "date"})
    settings = {f"model.{name}": value for name, value in config.model} | {"memory_gb": config.memory_gb}
    versions = {f"version.{table}": found for table, found in release.versions.items()}
    with tracker.run(release.release_id) as run_id:
        release.mlflow["run_id"] = run_id
        client.set_tag(run_id, "outcome", release.outcome)
        # The model goes first, since log_model asks for each of the run's metrics in a request of its own.
        if with_model and release.bundle:
            release.mlflow |= registry.register(tracker, release.bundle, run_id)
        elif "model" in release.mlflow:
            release.mlflow["model"] = tracker.model
        model_id = release.mlflow["model_id"] if with_model else None
        _log_values(facts | settings | versions, release.figures | release.validation, model_id)
        client.log_text(run_id, str(release), SUMMARY)
        if definition:
            client.log_text(run_id, definition, DEFINITION)


def _log_values(params: Mapping[str, Any], metrics: Mapping[str, float], model_id: str | None = None) -> None:
    import mlflow

    mlflow.log_params(dict(params))
    mlflow.log_metrics({metric_name(name): value for name, value in metrics.items()}, model_id=model_id)


def _log_again(tracker: Tracker, release: Release) -> dict[str, str]:
    """A new run with a published release's figures and model. Returns what `release.mlflow` would hold."""
    copy = release.model_copy(update={"mlflow": {}})
    _log_run(tracker, copy, None, with_model=True)
    return copy.mlflow


def _delete_expired(tracker: Tracker) -> None:
    # The model that a release had before a migration gave it a new bundle stays as long as the release does.
    kept = {name for release in tracker.store.retained() for name in (release.bundle, release.release_id)}
    for name in registry.names(tracker):
        for bundle, version in list(registry.versions(tracker, name)):
            if bundle not in kept:
                registry.delete(tracker, version)


def _replace_models_and_files(tracker: Tracker) -> None:
    client, store, releases = tracker.client, tracker.store, tracker.store.releases()
    old = [version for name in registry.names(tracker) for _, version in registry.versions(tracker, name)]
    runs = _runs(tracker)
    kept = {releases[name].bundle: releases[name] for name in reversed(store.live.kept) if releases[name].bundle}
    new = {bundle: _log_again(tracker, release) for bundle, release in kept.items()}
    registry.set_alias(tracker, new[store.release.bundle]["version"] if store.release.bundle else None)
    for version in old:
        registry.delete(tracker, version)
    for run in runs:
        for output in run.outputs.model_outputs if run.outputs else []:  # a killed night's model has no version
            registry.delete_logged_model(tracker, output.model_id)
        _rewrite_files(tracker, run, releases.get(run.data.params.get("release_id")))
    for name in registry.names(tracker)[1:]:
        if client.search_model_versions(f"name = {name!r}"):
            text = "The model %s was logged from another address, and was left alone. If this store moved, delete it."
            logger.warning(text, name)


def _runs(tracker: Tracker) -> list[Any]:
    """The runs that this store logged, deleted ones too."""
    from mlflow.entities import ViewType

    client = tracker.client
    runs = {run_id: run for run_id in tracker.recorded if (run := or_none(client.get_run, run_id))}
    experiments = {tracker.experiment_id()} | {run.info.experiment_id for run in runs.values()}
    for run in all_pages(client.search_runs, sorted(experiments), run_view_type=ViewType.ALL):
        if run.info.run_id not in runs and tracker.tagged(run.data.tags):
            runs[run.info.run_id] = client.get_run(run.info.run_id)
    return list(runs.values())


def _rewrite_files(tracker: Tracker, run: Any, release: Release | None) -> None:
    """A run that the store has no record of gets empty files."""
    client, run_id = tracker.client, run.info.run_id
    files = {entry.path for entry in client.list_artifacts(run_id)}
    texts = {SUMMARY: str(release or ""), DEFINITION: ""}
    if release and DEFINITION in files:
        with suppress(SetupError):  # a first night that was blocked saved no definition
            texts[DEFINITION] = tracker.store.definition(release.definition_id).json
    for name in files & set(texts):
        client.log_text(run_id, texts[name], name)
    if PICTURES in files:  # version 0.1 logged them
        registry.delete_files(tracker, run.info.artifact_uri, PICTURES)
        if tracker.databricks and run.info.lifecycle_stage == "active":
            client.delete_run(run_id)
