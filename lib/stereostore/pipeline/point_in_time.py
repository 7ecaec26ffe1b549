"""Features as they were known at a time, for training sets."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from stereostore.config import ConfigLike, load_config
from stereostore.errors import InputError, SetupError
from stereostore.pipeline.opening import Spark, open_store
from stereostore.serving.as_of import TASTE_COLUMNS, CoordinateVersions, activity_as_of, epoch_seconds, events_of
from stereostore.serving.requests import Entity, check_choice, id_text
from stereostore.stereotypes.rows import VECTORS
from stereostore.store.store import Store

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


def join_as_of(
    config: ConfigLike,
    rows: Any,
    entity: Entity,
    *,
    time: str,
    key: str | None = None,
    earliest: bool = False,
    activity: bool = False,
    ml_vectors: bool = False,
    spark: Spark = None,
) -> Any:
    """The rows, each with its entity's features as they were known at its time; null if none were.

    Args:
        config: The store's config.
        rows: A pandas or Spark frame. So is the result, whose new columns start with `item_` or `user_`.
        entity: `item` or `user`.
        time: The column of timestamps or dates. One with no zone is UTC.
        key: The column of ids, by default `item_id` or `user_id`.
        earliest: Give a row from before the store knew its entity the earliest coordinates that it has. That looks
            ahead if the metadata has changed since, so the result also says from when they are, in `…_valid_from`.
        activity: Add the activity features, from the events strictly before each row's time.
        ml_vectors: For a Spark frame, add the sparse vectors as Spark ML vectors too.
        spark: A session, for a pandas frame and a store in a catalog.

    >>> import pandas as pd
    >>> clicks = pd.DataFrame({"item_id": ["item-7"], "at": pd.to_datetime(["2024-01-01"])})
    >>> stereostore.join_as_of("config.yml", clicks, "item", time="at", earliest=True, activity=True).item_events[0]
    np.int64(0)
    """
    check_choice("entity", entity, Entity)
    in_pandas, key = isinstance(rows, pd.DataFrame), key or f"{entity}_id"
    if not in_pandas and not hasattr(rows, "sparkSession"):
        raise InputError(f"The rows are a pandas or a Spark frame, not a {type(rows).__name__}.")
    if absent := [name for name in (key, time) if list(rows.columns).count(name) != 1]:
        raise InputError(f"The rows need one column {absent[0]!r}. They have {', '.join(map(str, rows.columns))}.")
    if in_pandas and ml_vectors:
        raise InputError("`ml_vectors` is for Spark frames.")
    store = open_store(load_config(config), spark if in_pandas else rows.sparkSession)
    join = PointInTimeJoin(store, entity, key, time, earliest, activity)
    return join.in_pandas(rows) if in_pandas else join.in_spark(rows, ml_vectors)


@dataclass(frozen=True)
class PointInTimeJoin:
    """One call of `join_as_of`, whose arguments these are."""

    store: Store
    entity: Entity
    key: str
    time: str
    earliest: bool
    activity: bool

    def in_pandas(self, rows: pd.DataFrame) -> pd.DataFrame:
        if len(rows) and pd.api.types.infer_dtype(rows[self.time]) not in ("datetime64", "datetime", "date"):
            raise self._not_a_time(rows[self.time].dtype)
        moments = epoch_seconds(pa.array(pd.to_datetime(rows[self.time], utc=True)))
        codes, distinct = pd.factorize(rows[self.key])
        ids = pa.array([id_text(self.key, one) for one in distinct], pa.string()).take(pa.array(codes, mask=codes < 0))
        versions = CoordinateVersions(self._read(f"{self.entity}_history"), self.earliest)
        places = versions.at(versions.ids.positions(ids), moments)
        found = versions.rows.select(self._columns(versions.rows.column_names))
        tables = [found.take(pa.array(places, mask=places < 0))]
        if self.activity:
            items = self._taste_items
            events = events_of(self._read("user_state", ["user_id", "items", "times", "undoes"]))
            tables.append(activity_as_of(self.entity, events, ids, moments, items))
        added = pd.concat([table.to_pandas() for table in tables], axis=1).add_prefix(f"{self.entity}_")
        self._check_free(added.columns, rows.columns)
        return pd.concat([rows, added.set_axis(rows.index)], axis=1)

    def in_spark(self, rows: "DataFrame", ml_vectors: bool) -> "DataFrame":
        from pyspark.sql import functions as sf

        from stereostore.sources.sql import quoted
        from stereostore.spark import timeline

        spark, entity, kind = rows.sparkSession, self.entity, dict(rows.dtypes)[self.time]
        if kind not in ("timestamp", "timestamp_ntz", "date"):
            raise self._not_a_time(kind)
        ids, moment = (sf.col(quoted(name)) for name in (self.key, self.time))
        if kind != "timestamp":  # it names no zone, so it is UTC whatever the session's zone
            moment = sf.concat(moment.cast("timestamp_ntz").cast("string"), sf.lit("Z")).cast("timestamp")
        joined = rows.select(
            sf.struct("*").alias("request"), ids.cast("string").alias("wanted"), moment.alias("moment")
        )
        names = []
        if self.activity:
            items = self._taste_items

            def features(asked: pa.Table, events: pa.Table) -> pa.Table:
                wanted = asked["wanted"].combine_chunks()
                return activity_as_of(entity, events, wanted, epoch_seconds(asked["moment"]), items)

            state = self.store.frame(spark, self.store.release, "user_state")
            joined = timeline.join_activity(joined, state, f"{entity}_id", features)
            names = joined.columns[3:]
        history = self.store.frame(spark, self.store.release, f"{entity}_history")
        joined = timeline.join_coordinates(joined, history, f"{entity}_id", self.earliest)
        added = {name: sf.col(name) for name in [*self._columns(history.columns), *names]}
        if ml_vectors:
            sparse = [("", entity, "stereotypes"), ("raw_", entity, "raw"), ("taste_", "item", "stereotypes")]
            for prefix, of, vector in sparse:
                if f"{prefix}indices" in added:
                    parts = added[f"{prefix}indices"], added[f"{prefix}values"]
                    added[f"{prefix}features"] = timeline.ml_vector(self._width(of, vector), *parts)
        self._check_free([f"{entity}_{name}" for name in added], rows.columns)
        return joined.select("request.*", *(column.alias(f"{entity}_{name}") for name, column in added.items()))

    @cached_property
    def _taste_items(self) -> CoordinateVersions | None:
        """The items' coordinates if tastes need them, once it is sure that the store has a log with times."""
        table = "item_activity"
        if table not in self.store.release.parts or self._read(table, ["events_1d"])[0].null_count:
            raise SetupError("Activity features need real times in `interactions.timestamp`, and a run with lists.")
        if self.entity == "item":
            return None
        return CoordinateVersions(self._read("item_history", TASTE_COLUMNS), self.earliest)

    def _width(self, entity: str, vector: Any) -> "Column":
        """The length of a vector under each row's own definition."""
        from pyspark.sql import functions as sf

        releases, cases = self.store.releases().values(), []
        for one in sorted({release.definition_id for release in releases if release.outcome == "published"}):
            width = len(self.store.definition(one).encoders[entity].names(vector))
            cases.append(sf.when(sf.col("definition_id") == one, width))
        return sf.coalesce(*cases)

    def _columns(self, present: list[str]) -> list[str]:
        stamps = ["definition_id", "release_id", *(["valid_from"] if self.earliest else [])]
        return stamps + [name for name in VECTORS.names if name in present]

    def _read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        return self.store.scan(self.store.release, table, columns=columns).to_table()

    def _not_a_time(self, kind: object) -> InputError:
        return InputError(f"{self.time!r} must hold a timestamp or date, not {kind}. Convert it first.")

    @staticmethod
    def _check_free(added: Iterable[str], present: Iterable[Any]) -> None:
        if taken := sorted(set(added) & set(present)):
            raise InputError(f"The rows already have {', '.join(taken)}, which the join adds. Rename or drop that.")
