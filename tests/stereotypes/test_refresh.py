"""The coordinates step of a night, in the driver and on the executors."""

import json
import shutil
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stereostore
from shop import STAMPS, Shop, assert_same
from stereostore import InputError, SetupError
from stereostore.pipeline.describing import describe
from stereostore.spark.changes import digests
from stereostore.spark.coordinates import DRIVER_ROWS
from stereostore.values import typed

TABLES = ("item_coordinates", "user_coordinates", "item_history", "stereotypes")


def two_nights(folder, spark, titles, encoder_folder):
    """Between them an item is edited, one is withdrawn and one is launched, and the encoder's folder is deleted."""
    shop = Shop(folder, spark)
    shutil.copytree(encoder_folder, folder / "my encoder")
    items, settings = shop.source("items"), shop.settings()["items"]
    photos = np.random.default_rng(0).normal(size=(len(items), 4)).tolist()
    items = items.assign(
        title=titles["title"].to_pylist()[: len(items)], photo=photos, launch=pd.Timestamp("2024-01-01")
    )
    features = settings["features"] | {"title": {"type": "text", "encoder": "my encoder"}, "photo": {"type": "vector"}}
    shop.configure(items=settings | {"features": features, "display": ["title"], "listed_at": "launch"})
    shop.replace("items", items.iloc[:-1])
    shop.run(coordinates_only=True, date="2025-01-01")
    shutil.rmtree(folder / "my encoder")
    items.loc[1, "title"] = "espresso mug"
    shop.replace("items", items.iloc[1:])
    shop.run(coordinates_only=True, date="2025-01-02")
    return shop


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory, titles, encoder_folder):
    return two_nights(tmp_path_factory.mktemp("texts"), spark, titles, encoder_folder)


def test_only_changed_rows_are_encoded_and_the_reader_agrees(shop):
    history, items = shop.delta("item_history"), shop.source("items")
    second = history[history.valid_from == history.valid_from.max()].set_index("item_id")
    assert second.deleted.to_dict() == {"item-0": True, "item-1": False, items.item_id.iloc[-1]: False}
    assert second.dense["item-0"] is None
    row = second.loc["item-1"]
    assert dict(row.display) == {"title": "espresso mug"}
    assert row.listed_at == pd.Timestamp("2024-01-01").timestamp()
    assert json.loads(row.attributes)["price"] == items.price.iloc[0]
    encoder = stereostore.Reader(shop.config).definition.item
    found = encoder.encode(typed(encoder.specs, pa.Table.from_pandas(items[:1])))
    assert (found.vectors[0] == row.dense).all()
    assert encoder.sentence_models["title"].folder.is_relative_to(shop.store)


@pytest.mark.slow
def test_executors_write_the_same_tables(shop, spark, tmp_path, titles, encoder_folder, monkeypatch):
    for kind in DRIVER_ROWS:
        monkeypatch.setitem(DRIVER_ROWS, kind, 0)
    other = two_nights(tmp_path, spark, titles, encoder_folder)
    ours, theirs = ({name: one.delta(name) for name in TABLES} for one in (shop, other))
    assert_same(ours, theirs, ignore=STAMPS)
    other.replace("items", (items := other.source("items")).assign(photo=[[1.0, 2.0]] * len(items)))
    with pytest.raises(InputError, match=r"'photo'.*length 2, where 4"):
        other.run(coordinates_only=True)


@pytest.mark.slow
def test_the_encoder_may_move_and_refit_needs_only_the_stores_copy(shop, spark, tmp_path, encoder_folder):
    shutil.copytree(shop.folder, tmp_path / "moved")
    config, settings = tmp_path / "moved" / shop.config.name, shop.config.read_text()
    assert stereostore.refit(config, spark=spark).outcome == "candidate"
    config.write_text(settings.replace("my encoder", str(encoder_folder)))
    assert stereostore.run(config, coordinates_only=True, spark=spark).outcome == "unchanged"
    config.write_text(settings.replace("my encoder", "none"))
    with pytest.raises(SetupError, match="'title' has other settings"):
        stereostore.run(config, spark=spark)


@pytest.mark.slow
@pytest.mark.parametrize("driver_rows", [0, 1000])
def test_rows_of_format_1_gain_attributes_and_a_pinned_definition_gets_rows(spark, tmp_path, monkeypatch, driver_rows):
    monkeypatch.setitem(DRIVER_ROWS, "sparse", driver_rows)
    shop = Shop(tmp_path, spark)
    shutil.unpack_archive(Path(__file__).parents[1] / "store" / "format-1.zip", tmp_path)
    before, history = shop.delta("item_coordinates"), shop.delta("item_history")
    shop.pin(shop.refit().definition_id)
    shop.run(coordinates_only=True)
    after = shop.delta("item_coordinates")
    assert_same({"items": before}, {"items": after[before.columns]})
    assert all("brand" in json.loads(text) for text in after.attributes)
    assert len(shop.delta("item_history")) == len(history)
    assert shop.delta("pinned_item_coordinates").item_id.tolist() == before.item_id.tolist()


def test_describe_writes_a_page_with_shares_examples_and_pictures(shop, tmp_path):
    html = describe(shop.config, tmp_path / "pages" / "shop.html").read_text()
    described = shop.delta("stereotypes")
    for row in described.itertuples():
        assert f"{row.share:.2%}</span>{escape(row.name.partition(': ')[2])}" in html
    assert "Examples: The " in html
    assert 'alt="tags-dendrogram"' in html
    assert 'alt="price-density"' in html
    assert "user-" not in html


def test_a_digest_counts_repeated_rows(spark):
    logs = {"twice a": "aab", "reordered": "aba", "twice c": "ccb"}
    found = digests(
        {name: spark.sql("SELECT explode(split(:log, '')) AS item", {"log": log}) for name, log in logs.items()}
    )
    assert found["twice a"] == found["reordered"] != found["twice c"]
