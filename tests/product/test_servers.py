"""A store's life on real servers: Spark standalone with two workers, S3, and MLflow."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

import mlflow
import pytest
from pyarrow import fs

from servers import HOST, clean_environment
from shop import STAMPS, Shop, assert_same, files_holding
from stereostore import Reader
from stereostore.spark import local

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
SIZES = {"items": 200, "users": 400, "interactions": 4000}
FORGOTTEN = "user-399"


def call(*command):
    env = clean_environment() | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": HOST}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def submit(master, config, jars, events):
    """One night on the cluster. Returns its summary and the entries of Spark's event log."""
    events.mkdir()
    settings = {
        "spark.driver.host": HOST,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    for side in "driver", "executor":
        settings[f"spark.{side}.extraClassPath"] = os.pathsep.join(jars)
        settings[f"spark.{side}.extraJavaOptions"] = "-XX:TieredStopAtLevel=1"
    settings |= {f"spark.hadoop.{name}": value for name, value in local.s3_settings().items()}
    settings |= {f"spark.executorEnv.{name}": value for name, value in os.environ.items() if name.startswith("AWS_")}
    flags = [f"--conf={name}={value}" for name, value in settings.items()]
    launcher = Path(sys.executable).with_name("spark-submit")
    summary = call(launcher, "--master", master, *flags, ROOT / "jobs" / "nightly.py", config)
    return summary, [json.loads(line) for line in next(events.glob("app-*")).read_text().splitlines()]


def executors_of(events, description):
    """Those that ran a task of a job whose description starts so."""
    jobs = [event for event in events if event["Event"] == "SparkListenerJobStart"]
    described = [job for job in jobs if job["Properties"].get("spark.job.description", "").startswith(description)]
    stages = {stage for job in described for stage in job["Stage IDs"]}
    tasks = [event for event in events if event["Event"] == "SparkListenerTaskEnd" and event["Stage ID"] in stages]
    return {task["Task Info"]["Executor ID"] for task in tasks}


def test_a_night_the_reader_rollback_and_forget(s3, s3_spark, s3_jars, mlflow_server, spark_cluster, tmp_path):
    at_home = Shop(tmp_path / "home", s3_spark, **SIZES)
    at_home.run()

    shop, model = Shop(tmp_path / "cloud", s3_spark, **SIZES), "on-s3"
    sources = {name: shop.settings()[name] for name in ("items", "users", "interactions")}
    for name, source in sources.items():
        source["source"] = f"{s3}/{name}.parquet"
        fs.copy_files(str(shop.folder / f"{name}.parquet"), source["source"])
    # With so little memory, the training goes to the executors. A flag must beat the config's `spark`.
    shop.configure(store=f"{s3}/store", memory_gb=1e-6, spark={"spark.sql.shuffle.partitions": 7}, **sources)
    shop.configure(tracking={"uri": mlflow_server.uri, "model": model})
    client = mlflow.MlflowClient(mlflow_server.uri, mlflow_server.uri)

    def live_model():
        return client.get_model_version_by_alias(model, "live")

    summary, events = submit(spark_cluster, shop.config, s3_jars, tmp_path / "events")
    assert f"models:/{model}@live" in summary
    assert executors_of(events, "Fitting") == {"0", "1"}
    (environment,) = (event for event in events if event["Event"] == "SparkListenerEnvironmentUpdate")
    assert environment["Spark Properties"]["spark.sql.shuffle.partitions"] == "3"
    assert_same(at_home.tables(), shop.tables(), STAMPS)
    assert not [path for path in shop.folder.iterdir() if path.is_dir()]

    reader = Reader(f"{s3}/store")
    first, published = reader.release_id, at_home.table("recommendations").query("user_id == 'user-3'")
    assert reader.recommend_for("user-3").item_id.tolist() == published.item_id.tolist()

    # The second night starts a local Spark, which finds S3 through the environment alone.
    shop.replace("interactions", shop.source("interactions").iloc[100:])
    fs.copy_files(str(shop.folder / "interactions.parquet"), sources["interactions"]["source"])
    shop.configure(memory_gb=8, spark={})
    call(sys.executable, "-m", "stereostore", "run", shop.config)
    assert (live_model().version, Reader(shop.config).release_id != first) == ("2", True)

    assert shop.rollback().release_id == first
    assert live_model().version == "1"
    assert_same(at_home.tables(), shop.tables(), STAMPS)

    def traces():
        copy = Path(mkdtemp(dir=tmp_path))
        fs.copy_files(f"{s3}/store", str(copy))
        return files_holding(copy, FORGOTTEN) + files_holding(mlflow_server.folder / "artifacts", FORGOTTEN)

    assert traces()
    assert shop.forget([FORGOTTEN]) == 1
    assert traces() == []
    assert {version.version for version in client.search_model_versions(f"name = '{model}'")} == {"3", "4"}
    assert live_model().tags["stereostore_bundle"].endswith(f".{first}")
    assert len(Reader(shop.config).recommend_for("user-3")) == 10
