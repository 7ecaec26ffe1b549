"""The Spark session of a command, and the one policy on keeping results in it."""

import os
import shutil
import subprocess
import sys
import tempfile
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
    builder = sessions.builder.appName("stereostore")
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit sets it, and chooses the master and the jars
        return builder.config(map={**options, **(settings or {})}).getOrCreate()
    options |= {**local_settings(), **(settings or {})}
    if "spark.jars" not in options:
        options["spark.jars"] = ",".join(delta_jars())
    with _own_stderr():
        return builder.config(map=options).getOrCreate()


@contextmanager
def _own_stderr() -> Iterator[None]:
    """A JVM that starts in this block writes its warnings to a file, which is shown only if it fails to start."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception as error:
            log.seek(0)
            cause = (log.read() + str(error)).strip().splitlines()
            lines = "\n".join(line for line in cause if not line.startswith(("\t", "WARNING", "Setting", "To adjust")))
            raise SetupError(f"Spark did not start. It needs Java 17 or 21. It said:\n{lines[:1000]}") from error
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def local_settings() -> dict[str, str]:
    java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "5g",
        "spark.driver.maxResultSize": "4g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -Dlog4j2.configurationFile="
        + Path(__file__).with_name("log4j2.properties").as_uri()
        + f" -Dderby.stream.error.file={os.devnull}",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.sql.autoBroadcastJoinThreshold": "64m",
        "spark.databricks.delta.snapshotPartitions": "1",
    }


def delta_jars() -> list[str]:
    """The Delta jars, fetched on first use by Spark's own Ivy. Later starts need no network."""
    home = Path.home() / ".ivy2.5.2"
    jars = [home / "jars" / name for name in DELTA_JARS]
    if not all(jar.exists() for jar in jars):
        ivy = next((Path(require("pyspark", "spark").__path__[0]) / "jars").glob("ivy-*.jar"))
        jars[0].parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as folder:  # so that no start sees half a jar
            wanted = ["-dependency", "io.delta", "delta-spark_2.13", DELTA_VERSION, "-confs", "default"]
            pattern = f"{folder}/[organisation]_[artifact]-[revision].[ext]"
            command = [java(), "-jar", str(ivy), "-cache", f"{folder}/cache", *wanted, "-retrieve", pattern]
            if subprocess.run(command, capture_output=True, check=False).returncode:
                raise SetupError(
                    f"Cannot fetch {' and '.join(DELTA_JARS)} from Maven Central. Put them in {jars[0].parent}, "
                    "or give their paths in the config as `spark: {spark.jars: 'FIRST,SECOND'}`."
                )
            for jar in jars:
                Path(folder, jar.name).replace(jar)
    return list(map(str, jars))


def java() -> str:
    if found := shutil.which("java", path=Path(os.environ.get("JAVA_HOME", os.devnull), "bin")) or shutil.which("java"):
        return found
    raise SetupError("Spark needs Java 17 or later: install it, and put `java` on the PATH or set JAVA_HOME.")
