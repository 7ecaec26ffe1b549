"""MLflow, through moves, copies, kills and outages. Most tests start from a copy of a store, and need no Spark."""

import hashlib
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from servers import HOST, free_ports
from shop import Shop, files_holding
from stereostore.config import load_config
from stereostore.pipeline import tracking, tracking_database
from stereostore.pipeline.opening import open_store
from stereostore.pipeline.tracker import TrackingError, trackers

SECRET = "a-town-of-one-user"


class Copy:
    """A copy of a shop after one night, and what its MLflow holds."""

    def __init__(self, original, folder, **settings):
        self.folder = Path(shutil.copytree(original, folder))
        self.configure(**settings)

    def configure(self, **settings):
        self.config = load_config(self.folder / "config.yml")
        self.config = self.config.model_copy(update={"tracking": self.config.tracking.model_copy(update=settings)})
        self.store = open_store(self.config)
        self.tracker = trackers(self.config, self.store)[0]

    def __getattr__(self, step):
        return lambda: getattr(tracking, step)(self.config, self.store)

    def live(self):
        """The version that has the alias, with the folder of its files."""
        with self.tracker.connected() as client:
            version = client.get_model_version_by_alias(self.tracker.model, "live")
            return int(version.version), client.get_model_version_download_uri(version.name, version.version)

    def log(self, **changes):
        """Log another night with the same bundle."""
        release = self.store.release.model_copy(update={"mlflow": {}, "notes": [], **changes})
        definition = self.store.definition(release.definition_id)
        tracking.log(self.config, self.store, release, None, definition)
        return release


@pytest.fixture
def copy(trained, tmp_path):
    return Copy(trained.folder, tmp_path / "a%20b")


@pytest.fixture
def dead_uri(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    return f"http://user:hunter2@{HOST}:{free_ports(1)[0]}"


@pytest.fixture(params=["sqlite", pytest.param("server", marks=pytest.mark.slow)])
def shared(request, tmp_path):
    """An MLflow that is not the store's own."""
    if request.param == "server":
        return request.getfixturevalue("mlflow_server")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "m.db").write_bytes(tracking_database.empty_database())
    return SimpleNamespace(uri=f"sqlite:///{tmp_path}/shared/m.db", folder=tmp_path / "shared")


def fingerprint(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_copy_keeps_its_model_in_its_own_folder_and_leaves_the_original_alone(trained, copy):
    before = fingerprint(trained.store)
    copy.follow()
    number, location = copy.live()
    assert number == 1
    assert location.startswith((copy.folder / "store").as_uri())
    assert Path(mlflow.artifacts.download_artifacts(location), "MLmodel").exists()
    assert copy.log().mlflow["version"] == "2"
    copy.forget()
    assert fingerprint(trained.store) == before
    assert [path.name for path in copy.folder.parent.iterdir()] == ["a%20b"]
    assert not mlflow.is_tracking_uri_set()
    assert "MLFLOW_HTTP_REQUEST_TIMEOUT" not in os.environ


@pytest.mark.parametrize("how", ["config", "environment"])
def test_naming_the_stores_own_database_changes_nothing(copy, how, monkeypatch):
    if how == "environment":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", copy.tracker.uri)
    copy.configure(uri="sqlite:///store/mlflow.db" if how == "config" else None)
    assert (copy.tracker.own, copy.tracker.model) == (True, "stereostore")


@pytest.mark.parametrize("left", ["nothing", "an empty file", "half the tables"])
def test_a_database_that_was_deleted_or_half_made_is_made_again(copy, left):
    copy.follow()
    copy.tracker.database.unlink()
    if left != "nothing":
        with closing(sqlite3.connect(copy.tracker.database)) as connection:
            connection.execute("CREATE TABLE experiments (name)" if left == "half the tables" else "SELECT 1")
    copy.check()
    copy.follow()
    assert copy.live()[0] == 1
    with closing(sqlite3.connect(copy.tracker.database)) as connection:
        assert connection.execute("SELECT count(*) FROM runs").fetchone() == (1,)


def test_after_a_move_to_another_mlflow_the_model_is_there_and_survives_a_deleted_experiment(copy, shared):
    copy.configure(uri=shared.uri)
    copy.check()
    copy.follow()
    copy.follow()
    assert copy.live()[0] == 1
    with copy.tracker.connected() as client:
        client.delete_experiment(deleted := copy.tracker.experiment_id())
    copy.check()
    assert copy.log().mlflow["version"] == "2"
    with copy.tracker.connected() as client:
        assert client.get_experiment(deleted).lifecycle_stage == "deleted"


def test_a_version_without_tags_is_known_by_its_run(copy):
    with closing(sqlite3.connect(copy.tracker.database)) as connection, connection:
        connection.execute("DELETE FROM model_version_tags")  # as version 0.1 left it
    copy.follow()
    assert copy.live()[0] == 1
    copy.forget()
    with copy.tracker.connected() as client:
        assert [int(version.version) for version in client.search_model_versions()] == [2]


def test_no_alias_stays_on_a_model_that_is_not_live(copy):
    copy.configure(model="renamed")
    copy.follow()
    with copy.tracker.connected() as client:
        assert not client.get_registered_model("stereostore").aliases
    assert copy.live()[0] == 1
    copy.store.release.bundle = None  # as after a night with coordinates only, under a new definition
    copy.follow()
    with copy.tracker.connected() as client:
        assert not client.get_registered_model("renamed").aliases


def test_an_outage_stops_a_night_at_its_start_but_not_at_its_end(copy, dead_uri, caplog):
    copy.configure(uri=dead_uri)
    with pytest.raises(TrackingError, match="Nothing was changed") as failure:
        copy.check()
    assert "MLflow failed" in copy.log().notes[-1]
    copy.follow()
    assert "may not have followed" in caplog.text
    assert "hunter2" not in caplog.text + str(failure.value)
    with pytest.raises(TrackingError, match="Run `forget` again"):
        copy.forget()


@pytest.mark.slow
def test_a_night_does_not_wait_for_a_server_that_is_down(tmp_path, spark):
    shop, start = Shop(tmp_path, spark, tracking={"uri": f"http://{HOST}:{free_ports(1)[0]}"}), time.monotonic()
    with pytest.raises(TrackingError):
        shop.run()
    assert time.monotonic() - start < 30
    assert not shop.store.exists()


def test_forget_leaves_only_what_the_store_now_holds(trained, copy, shared, tmp_path):
    other = Copy(trained.folder, tmp_path / "other", uri=shared.uri)
    other.follow()
    trace = copy.store.bundle(copy.store.release.bundle).local() / "trace.txt"
    trace.write_text(SECRET)
    for uri in None, shared.uri:  # in the store's own MLflow, and then in the one that it moved to
        copy.configure(uri=uri)
        run_id = copy.log(notes=[SECRET]).mlflow["run_id"]
        with copy.tracker.connected() as client:
            for name in "pictures/user-town.png", "definition.json":
                client.log_text(run_id, SECRET, name)
    trace.unlink()
    assert len(files_holding(copy.folder, SECRET)) == len(files_holding(shared.folder, SECRET)) == 4
    copy.forget()
    assert files_holding(copy.folder, SECRET) == files_holding(shared.folder, SECRET) == []
    assert (copy.live()[0], other.live()[0]) == (2, 1)
    with copy.tracker.connected() as client:
        assert len(client.search_model_versions(f"name = '{copy.tracker.model}'")) == 1
        assert mlflow.artifacts.list_artifacts(other.live()[1])


def test_any_feature_name_makes_a_metric_of_its_own(copy):
    names = ["a b", "a_b", "a$b", "a%b", "語" * 90, "語" * 300, "語" * 301, "../a", "a/", "a."]
    figures = {f"drift/item/{name}": at for at, name in enumerate(names)}
    run_id = copy.log(figures=figures, validation={}, outcome="blocked").mlflow["run_id"]
    with copy.tracker.connected() as client:
        assert sorted(client.get_run(run_id).data.metrics.values()) == list(range(len(names)))


@given(st.lists(st.text("a_ ./$\n語", min_size=1, max_size=5) | st.text(min_size=1), unique=True))
def test_metric_names_are_legal_and_distinct(names):
    legal = set(map(tracking.metric_name, names))
    assert len(legal) == len(names)
    for name in legal:
        _validate_metric_name(name)


def test_on_databricks_the_default_experiment_is_private(copy, monkeypatch):
    me = SimpleNamespace(current_user=SimpleNamespace(me=lambda: SimpleNamespace(user_name="ada@example.com")))
    monkeypatch.setattr("databricks.sdk.WorkspaceClient", lambda profile: me)
    copy.configure(uri="databricks")
    assert copy.tracker.experiment.startswith("/Users/ada@example.com/stereostore-")


def test_a_store_on_s3_with_no_tracking_uri_says_that_it_logged_nothing(copy):
    from stereostore.store.files import Location

    release, store = copy.store.release, SimpleNamespace(files=Location("s3://bucket/store"))
    tracking.check(copy.config, store)
    tracking.log(copy.config, store, release, None, copy.store.definition(release.definition_id))
    assert "needs `tracking.uri`" in release.notes[-1]
