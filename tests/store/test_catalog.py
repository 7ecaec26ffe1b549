import re
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.sql.types import LongType, StringType, StructType, TimestampType

from stereostore import SetupError
from stereostore.spark.session import configured
from stereostore.store import catalog
from stereostore.store.address import Address
from stereostore.store.files import Location
from stereostore.store.store import Store
from stores import drafted


def test_unity_catalog_gets_the_keys_that_feature_lookup_needs():
    """The client takes lookup keys from the primary key, less its TIMESERIES column, which it joins as of a time."""
    schema = StructType().add("item_id", StringType()).add("valid_from", TimestampType()).add("n", LongType())
    latest, history = (
        catalog.creation("t", schema, catalog.feature_key(f"item_{t}")) for t in ("coordinates", "history")
    )
    assert "(`item_id` string NOT NULL, `valid_from` timestamp, `n` bigint, PRIMARY KEY (`item_id`))" in latest
    assert "timestamp NOT NULL, `n` bigint, PRIMARY KEY (`item_id`, `valid_from` TIMESERIES))" in history
    assert not catalog.feature_key("user_state") + catalog.feature_key("recommendations")


def test_a_catalog_that_cannot_hold_views_is_refused_at_once(spark, tmp_path):
    address = Address("lake.shop", Location(str(tmp_path)), catalog=True)
    with pytest.raises(SetupError, match="no catalog 'lake'"):
        Store(address, spark)
    plugin = {"spark.sql.catalog.lake": "org.apache.spark.sql.delta.catalog.DeltaCatalog"}
    with configured(spark, plugin), pytest.raises(SetupError, match="views only in spark_catalog"):
        Store(address, spark)


@pytest.mark.slow
def test_a_catalog_evolves_vacuums_and_leaves_an_administrators_work_alone(spark, tmp_path, monkeypatch):
    spark.sql("CREATE SCHEMA kept")
    statements, sql = [], spark.sql
    monkeypatch.setattr(spark, "sql", lambda text, *others: statements.append(text) or sql(text, *others))
    monkeypatch.setattr(catalog, "VACUUM_AFTER", 2)
    store = Store(Address("spark_catalog.kept", Location(str(tmp_path)), catalog=True), spark)
    table, archive = "user_coordinates", "kept.archive_user_coordinates"

    def publish(rows):
        release = drafted(store, "first", table=table)
        store.write(release, table, pa.table(rows).to_reader(), "-kept")
        store.publish(release, keep=1)
        store.prune()

    with store.changing():
        publish({"user_id": ["a"]})
        sql(f"ALTER TABLE {archive} SET TBLPROPERTIES ('{catalog.RETENTION}' = 'interval 0 days')")
        publish({"user_id": ["b"]})
        publish({"user_id": ["c"], "dense": [[0.5]]})
        for name in table, f"feature_{table}":
            assert sorted(map(tuple, spark.table(f"kept.{name}").collect())) == [("c", [0.5]), ("first", None)]
        folder = Path(re.sub("^file:", "", sql(f"DESCRIBE DETAIL {archive}").first().location))
        assert len(list(folder.glob("part=*/*.parquet"))) == 2

        sql(f"ALTER TABLE {archive} SET TBLPROPERTIES ('{catalog.RETENTION}' = 'interval 30 days')")
        store.tables.erase(table, store.in_flight)
        properties = dict(sql(f"SHOW TBLPROPERTIES {archive}").collect())
        assert (properties[catalog.RETENTION], catalog.SAVED_RETENTION in properties) == ("interval 30 days", False)

        sql("CREATE VIEW kept.recommendations AS SELECT 1 AS mine")
        with pytest.raises(SetupError, match="did not write"):
            drafted(store)
    assert not [text for text in statements if text.startswith("CREATE SCHEMA")]
