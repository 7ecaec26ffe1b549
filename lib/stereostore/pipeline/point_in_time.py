"""Features as they were known at a time, for training sets."""

from typing import TYPE_CHECKING, Literal

from stereostore.config import ConfigLike, load_config
from stereostore.errors import InputError
from stereostore.pipeline.opening import open_store
from stereostore.stereotypes.rows import VECTORS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def join_as_of(
    config: ConfigLike,
    rows: "DataFrame",
    entity: Literal["item", "user"],
    *,
    time: str,
    key: str | None = None,
) -> "DataFrame":
    """The rows, each with its entity's coordinates as they were known at its `time`; null if none were.

    `key` is the id column, by default `item_id` or `user_id`. The new columns start with `item_` or `user_`.
    """
    from pyspark.sql import functions as sf

    from stereostore.sources.sql import quoted
    from stereostore.spark.timeline import holds_at, with_valid_to

    store, types, own = open_store(load_config(config), rows.sparkSession), dict(rows.dtypes), f"{entity}_id"
    added = {f"{entity}_{name}": name for name in ("definition_id", "release_id", *VECTORS.names)}
    key = key or own
    if key not in types or types.get(time) not in ("timestamp", "timestamp_ntz", "date") or set(added) & set(types):
        raise InputError(
            f"The rows need a column {key!r}, a timestamp or date in {time!r}, and none of {', '.join(added)}. "
            f"They have {rows.schema.simpleString()}."
        )
    ids, moment = (sf.col(quoted(name)) for name in (key, time))
    if types[time] != "timestamp":  # it names no zone, so it is UTC whatever the session's zone
        moment = sf.concat(moment.cast("timestamp_ntz").cast("string"), sf.lit("Z")).cast("timestamp")
    history = with_valid_to(store.frame(rows.sparkSession, store.release, f"{entity}_history"), own)
    requests = rows.select(sf.struct("*").alias("request"), ids.cast("string").alias("wanted"), moment.alias("moment"))
    match = (sf.col("wanted") == sf.col(own).cast("string")) & holds_at(sf.col("moment"))
    return requests.join(history, match, "left").select("request.*", *(sf.col(a).alias(b) for b, a in added.items()))
