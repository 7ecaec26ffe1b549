"""The store's past: its releases, and going back to one."""

import pandas as pd

from stereostore.config import ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline import tracking
from stereostore.pipeline.changing import changing
from stereostore.pipeline.opening import Spark, open_store
from stereostore.store.release import Release
from stereostore.store.store import Store


def releases(config: ConfigLike, *, spark: Spark = None) -> pd.DataFrame:
    """List every run, the earliest first.

    Args:
        config: The store's config.
        spark: The session to use. Only a store in a catalog needs one.

    Returns:
        A row a run. `state` is `live`, or `kept` where `rollback` can reach the release.

    >>> stereostore.releases("config.yml").query("state == 'live'").outcome.tolist()
    ['published']
    """
    store = open_store(load_config(config), spark)
    states = dict.fromkeys(store.live.kept, "kept") | dict.fromkeys(store.live.kept[:1], "live")
    columns = ["release_id", "date", "outcome", "state", "definition_id", "pinned", "parent_id", "ndcg_at_10"]
    rows = [
        dict(release)
        | release.validation
        | {"state": states.get(release.release_id, ""), "pinned": release.definition_id in store.live.pins}
        for release in store.releases().values()
    ]
    return pd.DataFrame(rows, columns=columns)


def rollback(config: ConfigLike, to: str | None = None, *, spark: Spark = None) -> Release:
    """Make an earlier release live again, with its definition and its model.

    Args:
        config: The store's config.
        to: A kept release, by default the nearest ancestor of the live one. After a rollback that was killed, the
            default is to finish that one.
        spark: The session to use. Only a store in a catalog needs one.

    Returns:
        The release that is now live.

    >>> stereostore.rollback("config.yml", to="000007-3fa2c1").release_id  # doctest: +SKIP
    '000007-3fa2c1'
    """
    config = load_config(config)
    store = open_store(config, spark)
    target = to or (store.release.release_id if store.live.rolling_back else _kept_ancestor(store))
    if target not in store.live.kept:
        others = ", ".join(store.live.kept[1:]) or "none"
        raise SetupError(f"There is no {f'kept release {target}' if target else 'earlier release'}. Kept: {others}.")
    with changing(config, store, purge=False):  # MLflow being down must not hold up a rollback
        store.make_live(store.releases()[target], store.live.kept, rolling_back=True)
        with store.after_swap():
            store.settle(staged=True)
            tracking.follow(config, store)
            store.advance(rolling_back=False)
    return store.release


def _kept_ancestor(store: Store) -> str | None:
    """Retention can drop a day's earlier releases and keep the day before's. With none kept, this is the parent."""
    releases, found = store.releases(), store.release.parent_id
    while found and found not in store.live.kept:
        found = releases[found].parent_id
    return found or store.release.parent_id
