"""From a config to its store, its Spark session and its checked inputs. Spark starts only for what needs it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeAlias

from stereostore.config import Config, ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline.sessions import session_of
from stereostore.sources.paths import check_paths
from stereostore.spark.session import Cluster, cluster
from stereostore.store.address import locate
from stereostore.store.store import Store
from stereostore.store.tombstones import Tombstones

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from stereostore.sources import Inputs

Spark: TypeAlias = "SparkSession | None"
Progress = Callable[[str], None]


def quiet(_: str) -> None:
    """The progress of a Python call, unless the caller wants to see it."""


def session_for(config: Config, spark: Spark = None) -> Spark:
    """A session, if the store cannot be opened without one."""
    return spark or (session_of(config) if locate(config).catalog else None)


def open_store(config: Config, spark: Spark = None) -> Store:
    return Store(locate(config), session_for(config, spark))


def open_with_sources(config: ConfigLike, spark: Spark = None) -> tuple[Config, Store]:
    """For a command that reads the inputs. A wrong path shows before Spark starts."""
    config = load_config(config)
    check_paths(config)
    return config, open_store(config, spark)


@contextmanager
def cluster_of(config: Config, spark: Spark = None) -> Iterator[Cluster]:
    with cluster(spark or session_of(config)) as handle:
        yield handle


def inputs_of(config: Config, handle: Cluster, store: Store, **cuts: datetime | None) -> "Inputs":
    """Read without the forgotten users, and with ids of the store's types. `cuts` are the dates of `read_inputs`."""
    from stereostore.sources import read_inputs

    tombstones = Tombstones(store)
    remover = tombstones.remover(handle.spark, handle.keep) if len(tombstones) else None
    return read_inputs(handle, config, without_forgotten=remover, id_types=id_types_of(store), **cuts)


def id_types_of(store: Store) -> dict[str, str]:
    """The types of id to which the store is bound. One that has never had a user is bound to none for users."""
    if not (release := store.live.release):
        return {}
    if release.figures.get("total/user/rows") == 0 and not store.scan(release, "user_history").count_rows():
        return {"item": release.id_types["item"]}
    return release.id_types


def check(config: ConfigLike, *, spark: Spark = None) -> list[str]:
    """Read every input, and write nothing.

    Args:
        config: The store's config.
        spark: The session to use, by default the active one or a new local one.

    Returns:
        Notes on the tables.

    Raises:
        InputError: It lists the problems of all the tables.

    >>> stereostore.check("config.yml")[0]
    'items: 600 usable rows'
    """
    config, store = open_with_sources(config, spark)
    with cluster_of(config, spark) as handle:
        inputs = inputs_of(config, handle, store, now=datetime.now(UTC))
    return [f"{table}: {count:,} usable rows" for table, count in inputs.rows.items()] + inputs.notes


def moment(value: datetime | str | None) -> datetime:
    """In UTC, which is also the zone of a time that names none. None is now."""
    try:
        parsed = datetime.fromisoformat(str(value)) if value else datetime.now(UTC)
    except ValueError:
        raise SetupError(f"{value!r} is not a date. Write it as 2026-03-31 or 2026-03-31T02:00:00Z.") from None
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
