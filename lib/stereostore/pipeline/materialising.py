"""`feast`: the live release in an online store."""

from pathlib import Path

from stereostore.config import ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline.opening import Spark, open_store
from stereostore.serving import online
from stereostore.store.tombstones import Tombstones


def feast(config: ConfigLike, *, out: str | Path, redis: str | None = None, spark: Spark = None) -> dict[str, int]:
    """Write a Feast repository over the live tables, and fill its online store. Run it after each night.

    Args:
        config: The store's config.
        out: The repository's folder.
        redis: The Redis or Valkey server, as Feast's connection string: `HOST:PORT`, then any options after commas.
            Later calls may leave it out.
        spark: A session, for a store in a catalog.

    Returns:
        The number of rows of each feature view.

    >>> stereostore.feast("config.yml", out="feast", redis="127.0.0.1:6379")  # doctest: +SKIP
    {'item_coordinates': 600, 'user_coordinates': 3000, ...}
    """
    store = open_store(load_config(config), spark)
    if "://" in str(out):
        raise SetupError(f"A Feast repository is a local folder, and {out} is not one.")
    try:
        return online.materialise(store, Path(out).expanduser().resolve(), redis)
    finally:
        if store.live.release:  # a `forget` may have ended while its users were being written
            before = store.live.version
            store.reload()
            if store.live.version != before and len(Tombstones(store)):
                online.purge(store)
