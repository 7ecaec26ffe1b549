"""A store's models in MLflow's registry: a version for each bundle, and an alias on the live release's."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from stereostore.pipeline.tracker import Tracker, all_pages, or_none

ALIAS = "live"
BUNDLE_TAG = "stereostore_bundle"


def register(tracker: Tracker, bundle: str, run_id: str) -> dict[str, str]:
    """Log a bundle to the active run, as a new version. Returns the model's name, the version and the model's id."""
    import mlflow

    from stereostore.serving.logged_model import model_arguments

    client, tags = tracker.client, tracker.tags | {BUNDLE_TAG: bundle}
    address = tracker.store.address
    folder, users_in = tracker.store.bundle(bundle).local(), None if address.catalog else address.tables
    arguments = model_arguments(folder, users_in, tracker.unity)
    # MLflow would read the % of a plain path as an escape.
    arguments["artifacts"] = {name: Path(path).as_uri() for name, path in arguments["artifacts"].items()}
    logged = mlflow.pyfunc.log_model(name="model", **arguments)
    if not or_none(client.get_registered_model, tracker.model):
        client.create_registered_model(tracker.model)
    made = client.create_model_version(tracker.model, logged.model_uri, run_id, tags, model_id=logged.model_id)
    return {"model": tracker.model, "version": str(made.version), "model_id": logged.model_id}


def names(tracker: Tracker) -> list[str]:
    """The name under which models are registered now, and then those of earlier releases."""
    earlier = {release.mlflow.get("model", tracker.model) for release in tracker.store.releases().values()}
    return [tracker.model, *sorted(earlier - {tracker.model})]


def versions(tracker: Tracker, name: str) -> Iterator[tuple[str | None, Any]]:
    """The versions that this store logged under a name, the newest first, each with its bundle's id."""
    client = tracker.client
    for listed in sorted(all_pages(client.search_model_versions, f"name = {name!r}"), key=lambda v: -int(v.version)):
        version = client.get_model_version(name, listed.version)  # Unity Catalog's search leaves out the tags
        if release := tracker.recorded.get(version.run_id):  # version 0.1 set no tags
            yield version.tags.get(BUNDLE_TAG, release.release_id), version
        elif tracker.tagged(version.tags):
            yield version.tags.get(BUNDLE_TAG), version


def set_alias(tracker: Tracker, version: str | None) -> None:
    """Put the alias on a version, and take it from every other version of this store, under any of its names."""
    client = tracker.client
    if version:
        client.set_registered_model_alias(tracker.model, ALIAS, version)
    for name in names(tracker)[1 if version else 0 :]:
        registered = or_none(client.get_registered_model, name)
        held = registered and registered.aliases.get(ALIAS)
        if held and any(str(ours.version) == str(held) for _, ours in versions(tracker, name)):
            client.delete_registered_model_alias(name, ALIAS)


def delete(tracker: Tracker, version: Any) -> None:
    """Delete a version, its files first, so that a second try still finds it."""
    delete_logged_model(tracker, version.source.rpartition("/")[2])
    tracker.client.delete_model_version(version.name, version.version)


def delete_logged_model(tracker: Tracker, model_id: str) -> None:
    """Delete a logged model's files, and then its record."""
    if logged := or_none(tracker.client.get_logged_model, model_id):
        delete_files(tracker, logged.artifact_location)
        tracker.client.delete_logged_model(model_id)


def delete_files(tracker: Tracker, location: str, folder: str | None = None) -> None:
    """Delete artifacts, or one folder of them. Databricks has no call for it: it purges deleted runs and models."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    if location.startswith("file:"):  # MLflow's own call decodes the path twice, and could so hit another folder
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(unquote(urlparse(location).path), folder or ""))
    elif not tracker.databricks:
        get_artifact_repository(location).delete_artifacts(folder)
