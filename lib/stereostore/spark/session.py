"""The Spark session of a command, and the one policy on keeping results in it."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stereostore.errors import SetupError, require

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

DELTA_VERSION = "4.0.1"
DELTA_JARS = [f"io.delta_{name}-{DELTA_VERSION}.jar" for name in ("delta-spark_2.13", "delta-storage")]


class Cluster:
    """A session, with the frames that the command keeps in it."""

    def __init__(self, spark: "SparkSession") -> None:
        self.spark = spark
        self.kept: list[DataFrame] = []

    def keep(self, frame: "DataFrame") -> "DataFrame":
        """Compute the frame once for this command. Serverless compute has no cache, and recomputes it."""
        if "IS_SERVERLESS" not in os.environ:
            self.kept.append(frame.persist())
        return frame


@contextmanager
def cluster(spark: "SparkSession | None" = None, settings: Mapping[str, Any] | None = None) -> Iterator[Cluster]:
    """The given session, the active one, or a new local one. It reads times as UTC until the block ends."""
    handle = Cluster(spark or session(settings))
    zone = handle.spark.conf.get("spark.sql.session.timeZone")
    handle.spark.conf.set("spark.sql.session.timeZone", "UTC")
    try:
        yield handle
    finally:
        with suppress(Exception):  # a dead JVM must not hide the error that killed it
            handle.spark.conf.set("spark.sql.session.timeZone", str(zone))
            for frame in reversed(handle.kept):
                frame.unpersist()


def session(settings: Mapping[str, Any] | None = None) -> "SparkSession":
    """The session of the platform (Databricks, Spark Connect, spark-submit, a notebook), or a quiet local one."""
    sessions = require("pyspark.sql", "spark").SparkSession
    if active := sessions.getActiveSession():
        return active
    if {"DATABRICKS_RUNTIME_VERSION", "SPARK_REMOTE"} & set(os.environ):
        return sessions.builder.getOrCreate()
    options = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # spark-submit sets it, and chooses the master and the jars
        options |= local_settings()
        if "spark.jars" not in (settings or {}):
            options["spark.jars"] = ",".join(delta_jars())
    return sessions.builder.config(map={**options, **(settings or {})}).appName("stereostore").getOrCreate()


def local_settings() -> dict[str, str]:
    if not (shutil.which("java") or shutil.which("java", path=Path(os.environ.get("JAVA_HOME", "/")) / "bin")):
        raise SetupError("Spark needs Java 17 or later: install it, and put `java` on the PATH or set JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "5g",
        "spark.driver.maxResultSize": "4g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -Dlog4j2.configurationFile="
        + Path(__file__).with_name("log4j2.properties").as_uri(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.databricks.delta.snapshotPartitions": "1",
    }


def delta_jars() -> list[str]:
    """The Delta jars in Ivy's folder."""
    return [str(Path.home() / ".ivy2.5.2" / "jars" / name) for name in DELTA_JARS]
