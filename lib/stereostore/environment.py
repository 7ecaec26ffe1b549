"""What is known about the platform that this process runs on. Only this module reads the variables that tell."""

import os


def on_databricks() -> bool:
    """Whether this is a Databricks job or notebook, on a cluster or on serverless compute."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def on_serverless() -> bool:
    """Whether this is Databricks' serverless compute, which cannot cache a frame and refuses most settings."""
    return os.environ.get("IS_SERVERLESS", "").lower() == "true"


def on_spark_connect() -> bool:
    """Whether a new session would be a client of a Spark Connect server."""
    return "SPARK_REMOTE" in os.environ


def under_spark_submit() -> bool:
    """Whether spark-submit started this process, and so chose the master, the jars and the settings."""
    return "PYSPARK_GATEWAY_PORT" in os.environ
