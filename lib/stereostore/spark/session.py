"""The Spark session of a command, and the one policy on keeping results in it."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from stereostore import environment
from stereostore.errors import require
from stereostore.spark import local

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

READING = {
    "spark.sql.ansi.enabled": "true",  # without it, `price > 4` is false for the text "4.5"
    "spark.sql.legacy.javaCharsets": "true",  # without it, encodings such as windows-1252 are refused
}
"""Serverless compute refuses these settings, and has the first on already."""


class Cluster:
    """A session, with the frames that a command keeps in it and the settings that it changes."""

    def __init__(self, spark: "SparkSession") -> None:
        self.spark = spark
        self.cleanup = ExitStack()
        self._kept = self.cleanup.enter_context(ExitStack())

    def keep(self, frame: "DataFrame") -> "DataFrame":
        """Compute the frame once for this command. Serverless compute has no cache, and recomputes it."""
        if not environment.on_serverless():
            self._kept.callback(frame.persist().unpersist)
        return frame

    def free(self) -> None:
        """Drop the frames that were kept, once the command has no more use for them."""
        self._kept.close()

    def configure(self, settings: Mapping[str, str]) -> None:
        """Change settings of the session until the command ends."""
        self.cleanup.enter_context(configured(self.spark, settings))


@contextmanager
def configured(spark: "SparkSession", settings: Mapping[str, str]) -> Iterator[None]:
    """Change settings of a session for the block. Afterwards each has its old value, or is unset as it was."""
    before = {name: spark.conf.get(name, None) for name in settings}
    with ExitStack() as undo:
        for name, value in settings.items():
            spark.conf.set(name, value)
            undo.callback(_restore, spark, name, before[name])
        yield


@contextmanager
def cluster(spark: "SparkSession | None" = None) -> Iterator[Cluster]:
    """The given session, the active one, or a new local one. Its settings are put back when the block ends."""
    handle = Cluster(spark or session())
    handle.configure({"spark.sql.session.timeZone": "UTC"} | ({} if environment.on_serverless() else READING))
    try:
        yield handle
    finally:
        with suppress(Exception):  # a dead JVM must not hide the error that killed it
            handle.cleanup.close()


def session(
    settings: Mapping[str, Any] | None = None, small: bool = True, needs: local.Needs | None = None
) -> "SparkSession":
    """The session of the platform (Databricks, Spark Connect, spark-submit, a notebook), or a quiet local one.

    Args:
        settings: For a session that starts here. Whatever spark-submit was given comes first.
        small: Whether a local session is tuned for inputs of a few megabytes.
        needs: What a session that starts here must be able to read. By default, Delta tables.
    """
    sessions, needs = require("pyspark.sql", "spark").SparkSession, needs or local.Needs()
    if active := local.started_early() or sessions.getActiveSession():
        return active
    if environment.on_databricks() or environment.on_spark_connect():
        return sessions.builder.getOrCreate()
    on_interrupt = signal.getsignal(signal.SIGINT)
    if environment.under_spark_submit():
        spark = sessions.builder.config(map=beside_submitted(_submitted(), settings or {}, needs)).getOrCreate()
    else:
        spark = local.start(settings or {}, small, needs._replace(delta=True))  # later calls will share this session
    if on_interrupt not in (None, signal.default_int_handler, signal.getsignal(signal.SIGINT)):
        signal.signal(signal.SIGINT, on_interrupt)  # PySpark has replaced the program's own handler
    return spark


def beside_submitted(given: dict[str, str], settings: Mapping[str, Any], needs: local.Needs) -> dict[str, Any]:
    """The settings to make in code: only those that spark-submit was not `given`, since they would beat its flags."""
    delta = needs.delta or "delta-spark" in str(given)
    wanted = {**(local.DELTA_SETTINGS if delta else {}), **settings}
    options = {name: value for name, value in wanted.items() if name not in given}
    name = "spark.sql.extensions"
    if delta and name in given and local.DELTA_SETTINGS[name] not in given[name]:
        options[name] = f"{given[name]},{local.DELTA_SETTINGS[name]}"
    has_metastore = any("metastore" in name or "javax.jdo" in name for name in given | options)
    if needs.metastore and has_metastore and "spark.sql.catalogImplementation" not in given | options:
        options["spark.sql.catalogImplementation"] = "hive"  # or Spark would ignore that metastore
    return options


def _submitted() -> dict[str, str]:
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()  # SparkConf sees what was submitted only once it is connected to the JVM
    return dict(SparkConf().getAll())


def _restore(spark: "SparkSession", name: str, value: str | None) -> None:
    with suppress(Exception):  # a dead JVM must not hide the error that killed it
        if value is None:
            spark.conf.unset(name)
        else:
            spark.conf.set(name, value)
