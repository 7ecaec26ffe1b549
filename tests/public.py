"""The tidy public data sets, as snapshots."""

import pandas as pd
import pyarrow as pa

from stereostore.config.features import CategorySpec, LabelsSpec, LocationSpec, NumberSpec
from stereostore.snapshot import Snapshot

PLACE = {"place": LocationSpec(columns=("latitude", "longitude"))}
FEATURES = {
    "movielens-1m": (
        {name: LabelsSpec() for name in ("actors", "directors", "genres", "keywords", "writers")}
        | {"certificate": CategorySpec(), "year": NumberSpec()},
        {"age": NumberSpec(), "gender": CategorySpec(), "occupation": CategorySpec()},
    ),
    "amazon-sports": ({"attributes": LabelsSpec()}, {}),
    "gowalla-nyc": (PLACE, {}),
    "gowalla-world": (PLACE, {}),
    "gowalla-lightgcn": ({}, {}),
}
TYPES = {
    "labels": pa.list_(pa.string()),
    "category": pa.string(),
    "number": pa.float64(),
    "location": pa.list_(pa.float64()),
}


def entities(frame, key, ids, specs):
    frame = frame.set_index(key)
    if "place" in specs:
        frame["place"] = frame[["latitude", "longitude"]].to_numpy().tolist()
    frame = frame.reindex(frame.index.union(pd.Index(ids).unique()))
    columns = {name: pa.array(frame[name], from_pandas=True).cast(TYPES[spec.type]) for name, spec in specs.items()}
    return pa.table({key: pa.array(frame.index, pa.string()), **columns})


def snapshot(public_data, name):
    """The data set, the features of its items, and the features of its users."""
    tables = {path.stem: pd.read_parquet(path) for path in (public_data / name).glob("*.parquet")}
    log, friends = tables["interactions"], tables.get("friends")
    timed = "timestamp" in log
    log = log.rename(columns={"timestamp": "time", "position": "time"})
    if timed and log.time.dtype.kind == "M":
        log["time"] = log.time.dt.as_unit("s").astype("int64")
    log = (log.sort_values("time") if "time" in log else log).drop_duplicates(["user_id", "item_id"])
    user_ids = pd.concat([log.user_id] + ([] if friends is None else [friends.user_id, friends.friend_id]))
    item_specs, user_specs = FEATURES[name]
    items = entities(tables["items"], "item_id", log.item_id, item_specs)
    users = entities(tables.get("users", pd.DataFrame({"user_id": []})), "user_id", user_ids, user_specs)
    edges = None if friends is None else pa.Table.from_pandas(friends)
    return Snapshot.of(items, users, pa.Table.from_pandas(log), edges, timed), item_specs, user_specs
