"""Nights on shops unlike the usual one."""

import shutil

import pandas as pd
import pytest

from shop import STAMPS, Shop, assert_same
from stereostore import Reader


def test_twelve_items_with_large_integer_ids_and_no_user_table(spark, tmp_path):
    shop, big = Shop(tmp_path, spark), 2**62
    shop.replace(
        "items", pd.DataFrame({"the id": range(big, big + 12), "größe.cm": [None] * 12}).astype({"größe.cm": float})
    )
    seen = {big + 1: 9, 2: 12, 3: 1}
    shop.replace(
        "interactions", pd.DataFrame([(u, big + i) for u, n in seen.items() for i in range(n)], columns=["u", "i"])
    )
    items = {"source": "items.parquet", "id": "the id", "features": {"größe.cm": {"type": "number"}}}
    shop.configure(items=items, users=None, interactions={"source": "interactions.parquet", "user": "u", "item": "i"})
    release, lists = shop.run(), shop.table("recommendations")
    assert lists.groupby("user_id").size().to_dict() == {big + 1: 3, 3: 10}
    assert set(lists.item_id[lists.user_id == big + 1]) == {big + 9, big + 10, big + 11}
    assert release.figures["lists/short"] == 2
    assert shop.delta("new_item_recommendations").empty
    assert len(Reader(shop.store).recommend(items=[str(big), big + 1, big + 2])) == 9


@pytest.mark.slow
def test_on_executors_the_lists_are_the_same(trained, spark, tmp_path, monkeypatch):
    monkeypatch.setattr("stereostore.spark.compute.is_one_machine", lambda _: False)
    shop = Shop(tmp_path, spark)
    shutil.copytree(trained.folder, tmp_path, ignore=shutil.ignore_patterns("store"), dirs_exist_ok=True)
    shop.configure(memory_gb=0.0001)
    shop.run(date=trained.first.date)
    assert_same(trained.tables(), shop.tables(), STAMPS)
    assert not list(shop.store.glob("scratch/*"))


@pytest.mark.slow
def test_meta_learners_and_the_handover(spark, tmp_path):
    meta = {"dimensions": 8, "graph_steps": 5, "episodes": 200, "steps": 10}
    model = {"meta": meta, "warm_from": 12, "hand_over_warm": True, "list_length": 5, "new_item_slots": 1}
    shop = Shop(tmp_path, spark, items=200, users=400, interactions=5000, model=model)
    shop.befriend()
    release, lists = shop.run(), shop.table("recommendations")
    assert any(name.startswith("meta_") for name in release.validation)
    assert (len(shop.delta("item_context")), len(shop.delta("user_context"))) == (200, 400)
    lengths = shop.source("interactions").groupby("user_id").item_id.nunique()
    assert release.figures["lists/handed_over"] == (lengths >= 12).sum() == 400 - lists.user_id.nunique()
    user = lists.query("tier == 'few_shot'").user_id.iloc[0]
    assert Reader(shop.store).recommend_for(user).score.tolist() == lists.score[lists.user_id == user].tolist()


@pytest.mark.slow
def test_days_pass_although_the_inputs_stay_the_same(spark, tmp_path):
    shop = Shop(tmp_path, spark)
    first, before = shop.run(date="2025-01-01"), {name: shop.delta(name) for name in ("item_activity", "user_activity")}
    later = shop.run(date="2025-01-09")
    assert (later.bundle, later.parts["recommendations"]) == (first.bundle, first.parts["recommendations"])
    for name, old in before.items():
        new = shop.delta(name)
        assert old.events_7d.any()
        assert not new.events_7d.any()
        pd.testing.assert_series_equal(new.days_since_last, old.days_since_last + 8)
    assert shop.run(date="2025-01-09T12:00").outcome == "unchanged"

    items = shop.source("items")
    shop.replace("items", items.assign(launch=["2025-01-05"] * 3 + ["2020-01-01"] * (len(items) - 3)))
    shop.configure(items=shop.settings()["items"] | {"listed_at": "launch"})
    shop.run(date="2025-01-10")
    assert set(shop.delta("item_audiences").item_id) == set(items.item_id[:3])
    shop.run(date="2025-02-10")
    assert shop.delta("item_audiences").empty
