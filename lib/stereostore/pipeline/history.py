"""The store's past: its releases, and going back to one."""

import pandas as pd

from stereostore.config import ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline import tracking
from stereostore.pipeline.opening import Spark, open_store
from stereostore.store.release import Release


def releases(config: ConfigLike, *, spark: Spark = None) -> pd.DataFrame:
    """Every run, the earliest first. `state` is `live`, or `kept` where `rollback` can reach the release."""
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
    """Make an earlier release live again, by default the live one's parent, with its definition and its model."""
    config = load_config(config)
    store = open_store(config, spark)
    target = to or store.release.parent_id
    if target not in store.live.kept:
        others = ", ".join(store.live.kept[1:]) or "none"
        raise SetupError(f"There is no {f'kept release {target}' if target else 'earlier release'}. Kept: {others}.")
    with store.changing():
        store.publish(store.releases()[target], len(store.live.kept))
        tracking.follow(config, store)
    return store.release
