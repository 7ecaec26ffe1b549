"""Whose Spark settings win, and what a command leaves behind on a session."""

import pytest

from shop import Shop
from stereostore.config import load_config
from stereostore.pipeline import sessions
from stereostore.spark.local import DELTA_SETTINGS, Needs
from stereostore.spark.session import beside_submitted, cluster, configured

EXTENSIONS = "spark.sql.extensions"


def test_what_spark_submit_was_given_is_never_overridden():
    given = {
        "spark.sql.warehouse.dir": "/cluster/warehouse",
        "spark.hadoop.hive.metastore.uris": "thrift://metastore.invalid:9083",
        "spark.sql.catalog.spark_catalog": "their.Catalog",
        "spark.sql.shuffle.partitions": "400",
        EXTENSIONS: "their.Extension",
    }
    settings = {"spark.sql.shuffle.partitions": 4, "spark.speculation": True}
    assert beside_submitted(given, settings, Needs(metastore="/files")) == {
        EXTENSIONS: f"their.Extension,{DELTA_SETTINGS[EXTENSIONS]}",
        "spark.speculation": True,
        "spark.sql.catalogImplementation": "hive",
    }
    assert beside_submitted({}, {}, Needs(delta=False)) == {}
    assert beside_submitted({}, {}, Needs(metastore="/files")) == DELTA_SETTINGS


def test_a_command_puts_the_callers_settings_back_even_if_it_fails(spark):
    def fail():
        with cluster(spark) as handle:
            handle.configure({"spark.sql.legacy.parquet.nanosAsLong": "true"})
            assert spark.conf.get("spark.sql.session.timeZone") == "UTC"
            raise KeyError

    with configured(spark, {"spark.sql.session.timeZone": "Asia/Tokyo", "spark.sql.ansi.enabled": "false"}):
        before = dict(spark.conf.getAll)
        with pytest.raises(KeyError):
            fail()
        assert dict(spark.conf.getAll) == before


def test_delta_and_s3_are_loaded_only_for_a_config_that_needs_them(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    (shop.folder / "table" / "_delta_log").mkdir(parents=True)
    settings = shop.settings()

    def needs(store="./store", **items):
        shop.configure(store=store, items=settings["items"] | items)
        return sessions.needs_of(load_config(shop.config))[:2]

    assert needs() == (False, False)
    assert needs(store="s3://bucket/store") == (False, True)
    assert needs(source="s3a://bucket/items") == (True, True)
    assert needs(source="table") == needs(source="main.shop.items") == needs(store="spark_catalog.s") == (True, False)
