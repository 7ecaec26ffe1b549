"""Which MLflow a store uses, under which names, and a connection to it that leaves the process as it was."""

import hashlib
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from stereostore import environment
from stereostore.config import Config
from stereostore.errors import StereostoreError
from stereostore.pipeline import tracking_database
from stereostore.store.release import Release
from stereostore.store.store import Store

STORE_TAG = "stereostore_store"
"""On every run and model version: the address of the store that logged it."""
CLIENT_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # MLflow's own seven retries take four minutes
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or the working folder's uv.lock is copied into the model
}
"""Each holds while a connection is open, unless the user has set the variable."""


class TrackingError(StereostoreError):
    """MLflow was out of reach, or refused a request."""


def trackers(config: Config, store: Store) -> list["Tracker"]:
    """The MLflows that hold a store's models, the one for new runs first.

    That is the configured one, the one in use, Databricks', or the store's own SQLite file. A file that is left from
    before a move to a server comes second, so that its alias stays true. A store on an object store has no such file.
    """
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    in_use = environment.on_databricks() or mlflow.is_tracking_uri_set() or mlflow.active_run()
    uri = config.tracking.uri or (mlflow.get_tracking_uri() if in_use else None)
    database = tracking_database.path_of(uri) if uri else None
    if database:
        database = Path(config.resolve(str(database))) if config.tracking.uri else database.resolve()
        uri = tracking_database.uri_of(database)
    own = tracking_database.own_path(store)
    found = [Tracker(config, store, uri, database)] if uri and not (database and database == own) else []
    if own and (not found or own.exists()):
        found.append(Tracker(config, store, tracking_database.uri_of(own), own))
    return found


class Tracker:
    """One MLflow as one store sees it.

    Args:
        config: Its `tracking` section may name the experiment and the model.
        store: The store whose runs and models these are.
        uri: The tracking URI.
        database: The SQLite file that the URI names, if it names one.
    """

    def __init__(self, config: Config, store: Store, uri: str, database: Path | None) -> None:
        self.config, self.store, self.uri, self.database = config, store, uri, database
        self.own = database is not None and database == tracking_database.own_path(store)
        self.databricks = uri.startswith("databricks")
        self.client: Any = None
        address = store.address
        # On a shared server, two stores must not move each other's alias.
        digest = hashlib.sha256(address.tables.encode()).hexdigest()[:8]
        self.default_name = "stereostore" if self.own else f"stereostore-{digest}"
        self.model = config.tracking.model or (f"{address.tables}.recommender" if address.unity else self.default_name)
        self.unity = self.databricks and self.model.count(".") == 2  # only its registry takes a name of three parts
        self.tags = {STORE_TAG: address.tables}

    @cached_property
    def experiment(self) -> str:
        """On Databricks the default lies in the home folder of whoever runs the job, which others cannot read."""
        if self.config.tracking.experiment or not self.databricks:
            return self.config.tracking.experiment or self.default_name
        from databricks.sdk import WorkspaceClient

        user = WorkspaceClient(profile=self.uri.partition("://")[2] or None).current_user.me().user_name
        return f"/Users/{user}/{self.default_name}"

    @cached_property
    def recorded(self) -> dict[str, Release]:
        """The store's releases by their run's id, but for those that a copied store has from its original's model."""
        return {
            release.mlflow["run_id"]: release
            for release in self.store.releases().values()
            if "run_id" in release.mlflow and (self.own or release.mlflow.get("model", self.model) == self.model)
        }

    def tagged(self, tags: dict[str, str]) -> bool:
        """Whether a run or a version with these tags is this store's. Its own file moves with it, tags and all."""
        return STORE_TAG in tags and (self.own or tags[STORE_TAG] == self.tags[STORE_TAG])

    @contextmanager
    def guarded(self, **settings: str) -> Iterator[None]:
        """MLflow is silent and set up in the block, and any failure there becomes a TrackingError.

        Args:
            settings: Environment variables that replace those of CLIENT_SETTINGS.
        """
        import mlflow

        logger = logging.getLogger("mlflow")
        level, uri = logger.level, mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        added = {name: value for name, value in (CLIENT_SETTINGS | settings).items() if name not in os.environ}
        try:
            os.environ.update(added)
            logger.setLevel(logging.CRITICAL)
            mlflow.set_tracking_uri(self.uri)
            with warnings.catch_warnings(action="ignore"):
                yield
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:400] or type(error).__name__
            without_password = re.sub(r"//[^/@\s]+@", "//", f"MLflow at {self.uri} failed: {cause}")
            raise TrackingError(without_password) from error
        finally:
            mlflow.set_tracking_uri(uri)
            logger.setLevel(level)
            for name in added:
                os.environ.pop(name, None)

    @contextmanager
    def connected(self, **settings: str) -> Iterator[Any]:
        """An MlflowClient, in a block that is `guarded` with these settings."""
        import mlflow

        with self.guarded(**settings):
            if self.own and self.database:
                tracking_database.prepare(self.database)
            self.client = mlflow.MlflowClient(self.uri, self._registry_uri())
            if self.database:
                tracking_database.reconnect(self.client)
            yield self.client

    def experiment_id(self) -> str:
        """Of the store's experiment, which is created if it is absent or was deleted."""
        found = self.client.get_experiment_by_name(self.experiment)
        if found and found.lifecycle_stage == "active":
            return found.experiment_id
        if found:  # a deleted experiment keeps its name, and only an active one can be renamed
            self.client.restore_experiment(found.experiment_id)
            self.client.rename_experiment(found.experiment_id, f"{self.experiment}-deleted-{found.experiment_id}")
            self.client.delete_experiment(found.experiment_id)
        location = tracking_database.artifacts_of(self.database) if self.database else None
        return self.client.create_experiment(self.experiment, location)

    @contextmanager
    def run(self, name: str) -> Iterator[str]:
        """The id of a new active run, nested in the caller's if there is one."""
        import mlflow

        nested = bool(mlflow.active_run())
        with mlflow.start_run(experiment_id=self.experiment_id(), run_name=name, nested=nested, tags=self.tags) as run:
            yield run.info.run_id

    def _registry_uri(self) -> str | None:
        if self.unity:
            return self.uri.replace("databricks", "databricks-uc", 1)
        return self.uri if self.own or self.databricks else None


def or_none(get: Callable[..., Any], *arguments: str) -> Any:
    """What one of the client's getters returns, or None if MLflow says that there is no such thing."""
    import mlflow

    try:
        return get(*arguments)
    except mlflow.MlflowException as error:
        if error.get_http_status_code() == 404 or error.error_code.endswith("DOES_NOT_EXIST"):
            return None
        raise


def all_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
    """Every result of one of the client's searches."""
    found = list(page := search(*arguments, **options))
    while page.token:
        found += (page := search(*arguments, **options, page_token=page.token))
    return found
