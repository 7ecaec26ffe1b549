"""The frame of every command that changes a store: the lock, then whatever an earlier version or a kill left to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from stereostore.config import Config, ConfigLike, load_config
from stereostore.pipeline import bundles, forgetting, tracking
from stereostore.pipeline.opening import Spark, open_store
from stereostore.store.release import Release
from stereostore.store.store import Store


@contextmanager
def changing(config: Config, store: Store, purge: bool = True) -> Iterator[None]:
    """Hold the store, in the current format. With `purge`, also finish a killed `forget`, which needs MLflow."""
    with store.changing():
        if purge:
            forgetting.finish(config, store)
        if outdated := bundles.outdated(store):
            store.advance(purged=0)  # format 1's `forget` left traces, which the next purge then removes
            bundles.rebuild(config, store, outdated)
        yield


def migrate(config: ConfigLike, *, spark: Spark = None) -> Release:
    """Bring a store of an earlier format up to date now. Any other command that changes the store does so too.

    Args:
        config: The store's config.
        spark: The session to use. Only a store in a catalog needs one.

    Returns:
        The live release.

    >>> stereostore.migrate("config.yml").format_version
    2
    """
    config = load_config(config)
    store = open_store(config, spark)
    live = store.release.release_id
    with changing(config, store):
        tracking.follow(config, store)
    return store.releases()[live]
