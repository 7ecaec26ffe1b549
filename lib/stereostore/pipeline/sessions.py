"""What a config asks of a Spark session that the job starts for itself. This module loads nothing heavy."""

from pathlib import Path
from typing import TYPE_CHECKING

from stereostore import environment
from stereostore.config import Config
from stereostore.sources.paths import sources
from stereostore.spark import local
from stereostore.spark.session import session
from stereostore.store.address import locate

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SMALL_BYTES = 32 * 2**20
"""Below this size of all the inputs, planning and compiling take Spark longer than the work does."""


def session_of(config: Config) -> "SparkSession":
    """The platform's session, or a new local one that can read the config's sources and store."""
    return session(config.spark, _is_small(config), needs_of(config))


def start_early(config: Config | None) -> None:
    """Begin a local session in the background, for a process that runs one command and then ends.

    The session loads Delta only if the config needs it, which spares a small night about two seconds.

    Args:
        config: None for the demo, whose config is not yet written.
    """
    if environment.on_databricks() or environment.on_spark_connect() or environment.under_spark_submit():
        return
    if config is None:
        local.start_early({}, small=True, needs=local.Needs(delta=False))
    else:
        local.start_early(config.spark, _is_small(config), needs_of(config))


def needs_of(config: Config) -> local.Needs:
    """Delta is left out only where every source is surely a plain local file or folder."""
    address, places = locate(config), _places(config)
    plain_files = all(Path(place).exists() and not Path(place, "_delta_log").exists() for place in places)
    named = "delta" in config.model_dump_json(exclude_unset=True).lower()  # in a `where` or a Spark setting, say
    return local.Needs(
        delta=address.catalog or named or not plain_files,
        s3=any(uri.startswith(("s3://", "s3a://")) for uri in [address.tables, address.files.uri, *places]),
        metastore=address.files.uri if address.tables.startswith("spark_catalog.") else None,
    )


def _is_small(config: Config) -> bool:
    paths = list(map(Path, _places(config)))
    size = sum(file.stat().st_size for path in paths for file in [path, *path.rglob("*")] if file.is_file())
    return all(map(Path.exists, paths)) and size < SMALL_BYTES


def _places(config: Config) -> list[str]:
    return [config.resolve(source.source) for source in sources(config).values()]
