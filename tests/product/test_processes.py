"""Real processes: kills, a race, a full disk, and the other ways to run Spark."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

from shop import PUBLIC, STAMPS, Shop, assert_same, files_holding
from stereostore import Reader
from stereostore.spark.local import delta_jars
from stereostore.store.folder import Folder

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))}
SERVER = """
import sys
from stereostore.spark.session import session
session({"spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
         "spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": sys.argv[1]})
print("ready", flush=True)
sys.stdin.read()
"""
ON_EXECUTORS = """
import sys, stereostore
from stereostore.spark.coordinates import DRIVER_ROWS
DRIVER_ROWS["dense"] = 0
stereostore.run(sys.argv[1])
"""
PREDICT = """
import sys, mlflow
print(*mlflow.pyfunc.load_model(sys.argv[1]).predict([{"about": sys.argv[2]}]).item_id[0])
"""


@pytest.fixture(scope="module")
def connect():
    """The environment of a client of a Spark Connect server, which spares each process a JVM of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port)], env=ENVIRONMENT, text=True, **pipes) as server:
        assert server.stdout.readline() == "ready\n"
        yield ENVIRONMENT | {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}


@pytest.fixture(scope="module")
def reference(spark, tmp_path_factory):
    """A shop after one night, whose inputs have since changed; and its tables before and after the second night."""
    shop = Shop(tmp_path_factory.mktemp("reference"), spark)
    shop.befriend()
    fresh = shutil.copytree(shop.folder, tmp_path_factory.mktemp("fresh") / "shop")
    shop.run()
    shop.before = shop.tables()
    edit(shop)
    shop.fresh, shop.waiting = fresh, shutil.copytree(shop.folder, tmp_path_factory.mktemp("waiting") / "shop")
    shop.run()
    shop.after = shop.tables()
    return shop


def edit(shop):
    shop.replace("items", shop.source("items").replace({"brand": {"brand-1": "brand-2"}}).iloc[1:])


def copied(folder, tmp_path, spark=None):
    shop = Shop(tmp_path, spark)
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return shop


def start(*arguments, env=ENVIRONMENT):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, text=True, **pipes)


def finish(process, code=0):
    out, errors = process.communicate()
    assert process.returncode == code, errors
    return out


def test_spark_connect_gives_the_same_tables(reference, connect, tmp_path):
    shop = copied(reference.fresh, tmp_path)
    finish(start("-m", "stereostore", "run", shop.config, env=connect))
    assert_same(reference.before, shop.tables(), STAMPS)


def test_text_features_on_spark_connect_reach_the_logged_model(spark, connect, titles, encoder_folder, tmp_path):
    """The encoder's own folder is gone after the night, so the model must have brought its copy."""
    shop, texts = Shop(tmp_path / "shop", spark), titles["title"].to_pylist()
    spec = {"type": "text", "encoder": str(shutil.copytree(encoder_folder, tmp_path / "encoder"))}
    for name in "items", "users":
        rows, section = shop.source(name), shop.settings()[name]
        shop.replace(name, rows.assign(about=texts[: len(rows)]))
        shop.configure(**{name: section | {"features": section["features"] | {"about": spec}}})
    finish(start("-c", ON_EXECUTORS, shop.config, env=connect))
    shutil.rmtree(tmp_path / "encoder")

    reader, user = Reader(shop.config), shop.source("users").iloc[3].to_dict()
    stored, encoded = reader.coordinates("user", [user["user_id"]], "both"), reader.encode("user", user, "both")
    assert (stored.values != encoded.values).nnz == 0
    model = shutil.copytree(next(shop.store.rglob("MLmodel")).parent, tmp_path / "model")
    assert "onnxruntime==" in (model / "requirements.txt").read_text()
    expected = reader.recommend({"about": texts[0]}).item_id.tolist()
    shutil.rmtree(shop.store)
    assert finish(start("-c", PREDICT, model, texts[0])).split() == expected


def test_a_night_that_is_killed_leaves_one_whole_release_and_a_rerun_succeeds(reference, connect, tmp_path):
    shop = copied(reference.waiting, tmp_path)
    for write in 2, 14:  # test_kills.py covers every write, without real processes
        finish(start(HERE / "victim.py", write, "run", shop.config, env=connect), -9)
        assert_same(reference.before, {name: shop.delta(name) for name in PUBLIC})
    finish(start("-m", "stereostore", "run", shop.config, env=connect))
    assert_same(reference.after, {name: shop.delta(name) for name in PUBLIC}, STAMPS)
    assert len(Reader(shop.store).recommend()) == 10
    assert not list(shop.store.glob("scratch/*"))


def test_of_two_runs_at_once_one_wins_and_the_other_says_so(reference, connect, tmp_path):
    shop = copied(reference.waiting, tmp_path)
    racers = [start("-m", "stereostore", "run", shop.config, env=connect) for _ in range(2)]
    (won, _), (lost, message) = sorted((racer.wait(), racer.communicate()[1]) for racer in racers)
    assert (won, lost) == (0, 5)
    assert "Another command" in message
    assert_same(reference.after, {name: shop.delta(name) for name in PUBLIC}, STAMPS)


def test_a_full_disk_leaves_the_last_release_live(reference, spark, tmp_path, monkeypatch):
    shop, stage = copied(reference.waiting, tmp_path, spark), Folder.stage

    def onto_a_full_disk(folder, table, parts):
        if table == "recommendations" and parts[0].startswith("000002"):
            Path("/dev/full").write_bytes(b"rows")
        stage(folder, table, parts)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "stage", onto_a_full_disk)
        with pytest.raises(OSError, match="No space left"):
            shop.run()
    assert_same(reference.before, {name: shop.delta(name) for name in PUBLIC})
    assert not list(shop.store.glob("*/*000002-*"))
    shop.run()
    assert len(list(shop.store.rglob("MLmodel"))) == 2  # the failed night's model has gone too
    assert_same(reference.after, shop.tables(), STAMPS)
    assert shop.releases().outcome.tolist() == ["published", "failed", "published"]


def test_spark_submit_on_a_local_cluster_gives_the_same_tables_and_exit_codes(reference, tmp_path):
    shop = copied(reference.fresh, tmp_path)
    quick = "-XX:TieredStopAtLevel=1"
    settings = ["spark.sql.shuffle.partitions=3", "spark.ui.enabled=false", f"spark.executor.extraJavaOptions={quick}"]
    submit = [
        Path(sys.executable).with_name("spark-submit"),
        "--master",
        "local-cluster[2,1,1024]",
        f"--driver-java-options={quick}",
    ]
    submit += ["--jars", ",".join(delta_jars()), *(part for setting in settings for part in ("--conf", setting))]
    home = shutil.copytree(pyspark.__path__[0], tmp_path / "spark", copy_function=os.symlink)  # workers log there
    env = ENVIRONMENT | {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
    }
    for launcher, config, code in ("nightly.py", shop.config, 0), ("refit.py", tmp_path / "absent.yml", 2):
        done = subprocess.run(
            [*submit, HERE.parents[1] / "jobs" / launcher, config], env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
    assert_same(reference.before, shop.tables(), STAMPS)


def test_a_catalog_gives_the_same_tables_as_views_and_rolls_back_and_forgets(reference, spark, tmp_path):
    shop = copied(reference.fresh, tmp_path, spark)
    shop.configure(store="spark_catalog.shop")
    first = shop.run()
    edit(shop)
    shop.run()
    assert_same(reference.after, shop.tables(), STAMPS)
    shop.rollback()
    view = spark.table("shop.recommendations").orderBy("user_id", "rank").toPandas()
    assert_same({"recommendations": view}, reference.before, STAMPS)
    assert Reader(shop.config).release_id == first.release_id
    assert spark.table("shop.feature_item_coordinates").count() == len(reference.before["item_coordinates"])
    warehouse = spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:")
    assert files_holding(Path(warehouse, "shop.db"), "user-79")
    assert shop.forget(["user-79"]) == 1
    assert files_holding(Path(warehouse, "shop.db"), "user-79") == []
