"""The Spark session of a command, and the one policy on keeping results in it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from stereostore.errors import require
from stereostore.spark import local

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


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
def cluster(spark: "SparkSession | None" = None) -> Iterator[Cluster]:
    """The given session, the active one, or a new local one. It reads times as UTC until the block ends."""
    handle = Cluster(spark or session())
    zone = handle.spark.conf.get("spark.sql.session.timeZone")
    handle.spark.conf.set("spark.sql.session.timeZone", "UTC")
    try:
        yield handle
    finally:
        with suppress(Exception):  # a dead JVM must not hide the error that killed it
            handle.spark.conf.set("spark.sql.session.timeZone", str(zone))
            for frame in reversed(handle.kept):
                frame.unpersist()


def session(settings: Mapping[str, Any] | None = None, small: bool = True) -> "SparkSession":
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
    options |= {**local.settings(small), **(settings or {})}
    if "spark.jars" not in options:
        options["spark.jars"] = ",".join(local.delta_jars())
    with local.own_stderr():
        return builder.config(map=options).getOrCreate()
