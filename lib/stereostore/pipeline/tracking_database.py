"""The store's own MLflow: a SQLite file and an artifact folder, which survive a kill and move with the store."""

import secrets
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stereostore.store.store import Store

ARTIFACTS = "mlartifacts"
LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""The columns in which MLflow keeps absolute paths, by table."""


def own_path(store: Store) -> Path | None:
    """Where the store's own database lies or would lie. None on an object store, which SQLite cannot use."""
    return Path(store.files.uri, "mlflow.db").resolve() if store.files.on_disk else None


def path_of(uri: str) -> Path | None:
    """The file that a tracking URI names, if it is SQLite's."""
    from sqlalchemy import make_url

    return Path(make_url(uri).database or "") if uri.startswith("sqlite:///") else None


def uri_of(database: Path) -> str:
    """The tracking URI of a file, with whatever escapes SQLAlchemy needs to read the path back."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def artifacts_of(database: Path) -> str:
    """The URI of the artifact folder beside a database."""
    return database.with_name(ARTIFACTS).as_uri()


@cache
def empty_database() -> bytes:
    """A new database. MLflow makes one by dozens of migrations, and cannot resume if it is killed among them."""
    import mlflow

    with TemporaryDirectory() as folder:
        path = Path(folder, "mlflow.db")
        mlflow.MlflowClient(uri_of(path), uri_of(path)).search_experiments()
        return path.read_bytes()


def is_complete(database: Path) -> bool:
    """Whether MLflow finished creating the database. Its last step is to add the default experiment."""
    if not database.exists():
        return False
    with closing(sqlite3.connect(database)) as connection:
        has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
        return bool(has_table and connection.execute("SELECT 1 FROM experiments").fetchone())


def prepare(database: Path) -> None:
    """Create the database in one step, or point its paths at the folder in which it now lies."""
    if not is_complete(database):
        database.parent.mkdir(parents=True, exist_ok=True)
        draft = database.with_name(f".{database.name}.{secrets.token_hex(4)}")
        try:
            draft.write_bytes(empty_database())
            draft.replace(database)
        finally:
            draft.unlink(missing_ok=True)
    here = artifacts_of(database)
    with closing(sqlite3.connect(database)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
        for old in {row[0] for row in connection.execute(query, [f"file:%/{ARTIFACTS}"])} - {here}:
            for table, column in LOCATIONS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"here": here, "old": old},
                )


def reconnect(client: Any) -> None:
    """Drop the connections that MLflow pools for the life of the process: their file may since have been deleted."""
    for service in client._tracking_client, client._get_registry_client():
        service.store.engine.dispose()
