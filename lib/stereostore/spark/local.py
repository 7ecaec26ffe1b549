"""Starting Spark on this machine: Java, the Delta jars, and settings that suit one JVM."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stereostore.errors import SetupError, require

DELTA_VERSION = "4.0.1"
DELTA_JARS = [f"io.delta_{name}-{DELTA_VERSION}.jar" for name in ("delta-spark_2.13", "delta-storage")]


def settings(small: bool) -> dict[str, str]:
    """A small job's time goes to planning and compiling, so it does without adaptive plans and the optimising JIT."""
    java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    options = [
        "-XX:+UseParallelGC -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=512m",
        "-XX:TieredStopAtLevel=1 -Xmn400m" * small,
        f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
        f"-Dderby.stream.error.file={os.devnull}",
    ]
    return {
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
        "spark.sql.ui.explainMode": "simple",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
    }


@contextmanager
def own_stderr() -> Iterator[None]:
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
