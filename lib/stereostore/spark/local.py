"""Starting Spark on this machine: Java, the jars, and settings that suit one JVM."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple

from stereostore.errors import SetupError, require

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

DELTA = ("io.delta:delta-spark_2.13:4.0.1", "io.delta:delta-storage:4.0.1")
S3 = ("org.apache.hadoop:hadoop-aws:3.4.1", "software.amazon.awssdk:bundle:2.24.6")
"""Maven coordinates. The first of each brings the others. Hadoop's version is the one that pyspark 4.0 holds."""
DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}

_early: "list[Future[SparkSession]]" = []
RETURNS_MEMORY = "-XX:+UseG1GC -XX:G1PeriodicGCInterval=15000 -XX:-G1PeriodicGCInvokesConcurrent"
"""An idle JVM then gives its heap back, and the model has that room while it trains."""


class Needs(NamedTuple):
    """What a session must be able to read."""

    delta: bool = True
    s3: bool = False
    metastore: str | None = None
    """For a store in Spark's own catalog: the folder in which a local session keeps that catalog."""


def start(chosen: Mapping[str, Any], small: bool, needs: Needs) -> "SparkSession":
    """A new local session. The JVM writes to a temporary file, which is shown only if it fails to start.

    Args:
        chosen: The user's settings, which beat all others.
        small: Whether to tune it for inputs of a few megabytes.
        needs: What it must be able to read.
    """
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    options = settings(small) | (DELTA_SETTINGS if needs.delta else {})
    if needs.metastore:  # the default catalog would end with the process
        options["spark.sql.catalogImplementation"] = "hive"
        options["spark.sql.warehouse.dir"] = f"{needs.metastore}/warehouse"
        options["spark.hadoop.javax.jdo.option.ConnectionURL"] = f"jdbc:derby:{needs.metastore}/metastore;create=true"
    if needs.s3:
        options |= {f"spark.hadoop.{name}": value for name, value in s3_settings().items()}
    if needs.s3 and "hadoop-aws" not in str(chosen):  # on the class path, since Spark would copy all 558 MB of a jar
        options["spark.driver.extraClassPath"] = os.pathsep.join(jars(S3, "spark.driver.extraClassPath"))
    if needs.delta and "spark.jars" not in chosen:
        options["spark.jars"] = ",".join(delta_jars())
    conf = SparkConf().setAll([(name, str(value)) for name, value in (options | dict(chosen)).items()])
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            gateway = SparkContext._gateway or launch_gateway(conf, {"stdout": log, "stderr": log})
            SparkContext(conf=conf, gateway=gateway)
            return SparkSession.builder.getOrCreate()
        except Exception as error:
            log.seek(0)
            cause = (log.read() + str(error)).strip().splitlines()
            lines = "\n".join(line for line in cause if not line.startswith(("\t", "WARNING", "Setting", "To adjust")))
            raise SetupError(f"Spark did not start. It needs Java 17 or 21. It said:\n{lines[:1000]}") from error


def start_early(chosen: Mapping[str, Any], small: bool, needs: Needs) -> None:
    """Call `start` in another thread, so that Python can load its libraries while the JVM loads its classes."""
    require("pyspark.sql", "spark")  # here, since two threads that import one package can see it half made
    future: Future[SparkSession] = Future()

    def work() -> None:
        try:
            future.set_result(start(chosen, small, needs))
        except BaseException as error:
            future.set_exception(error)

    _early.append(future)
    Thread(target=work, daemon=True).start()


def started_early() -> "SparkSession | None":
    """Wait for the session that `start_early` began, if there is one, and make it this thread's active session."""
    return type(_early.pop().result()).builder.getOrCreate() if _early else None


def settings(small: bool) -> dict[str, str]:
    """A small job's time goes to planning and compiling, so it does without adaptive plans and the optimising JIT."""
    java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    options = [
        "-XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=512m",
        "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -Xmn400m" if small else RETURNS_MEMORY,
        f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
        f"-Dderby.stream.error.file={os.devnull}",
    ]
    return {
        "spark.app.name": "stereostore",
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "5g",
        "spark.driver.maxResultSize": "4g",
        "spark.driver.extraJavaOptions": " ".join(options),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.adaptive.enabled": str(not small),
        "spark.sql.shuffle.partitions": str((os.cpu_count() or 1) * (1 if small else 4)),
        "spark.sql.autoBroadcastJoinThreshold": "32m",
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "4",  # or each VACUUM takes 10,000 tasks
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.icu.caseMappings.enabled": "false",  # or the first lower() builds ICU's tables for a second
        "spark.sql.execution.arrow.localRelationThreshold": "0",  # or an Arrow table's rows become part of every plan
        "spark.sql.ui.explainMode": "simple",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
    }


def s3_settings() -> dict[str, str]:
    """Hadoop settings with which Spark finds S3 and its credentials where pyarrow and delta-rs find them."""
    variables = os.environ
    found = {
        "fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        "fs.s3a.aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
    }
    if region := variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION"):
        found["fs.s3a.endpoint.region"] = region
    if endpoint := variables.get("AWS_ENDPOINT_URL"):
        found |= {"fs.s3a.endpoint": endpoint, "fs.s3a.path.style.access": "true"}
    return found


def delta_jars() -> list[str]:
    """The paths of Delta's jars."""
    return jars(DELTA, "spark.jars")


def jar_paths(coordinates: tuple[str, ...]) -> list[Path]:
    """Where Spark's own Ivy keeps these jars, whether or not it has fetched them."""
    return [Path.home() / ".ivy2.5.2" / "jars" / "{}_{}-{}.jar".format(*name.split(":")) for name in coordinates]


def jars(coordinates: tuple[str, ...], setting: str) -> list[str]:
    """The paths of jars, which are fetched on first use. Later starts need no network.

    Args:
        coordinates: Maven's, with the jar that depends on the others first.
        setting: The Spark setting that a failure names, as the other way to supply them.
    """
    paths = jar_paths(coordinates)
    if not all(path.exists() for path in paths):
        ivy = next((Path(require("pyspark", "spark").__path__[0]) / "jars").glob("ivy-*.jar"))
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths[0].parents[1]) as folder:  # so that no start sees half a jar
            wanted = ["-dependency", *coordinates[0].split(":"), "-confs", "default"]
            pattern = f"{folder}/[organisation]_[artifact]-[revision].[ext]"
            command = [java(), "-jar", str(ivy), "-cache", f"{folder}/cache", *wanted, "-retrieve", pattern]
            if subprocess.run(command, capture_output=True, check=False).returncode:
                raise SetupError(
                    f"Cannot fetch {' and '.join(path.name for path in paths)} from Maven Central. Put them in "
                    f"{paths[0].parent}, or give their paths as `{setting}` under `spark` in the config."
                )
            for path in paths:
                Path(folder, path.name).replace(path)
    return list(map(str, paths))


def java() -> str:
    """The path of the Java that Spark will use."""
    if found := shutil.which("java", path=Path(os.environ.get("JAVA_HOME", os.devnull), "bin")) or shutil.which("java"):
        return found
    raise SetupError("Spark needs Java 17 or later: install it, and put `java` on the PATH or set JAVA_HOME.")
