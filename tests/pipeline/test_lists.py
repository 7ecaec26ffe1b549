"""The model's step of the night, on real Spark: its tables, its notes, and where its work is done."""

import numpy as np
import pandas as pd
import pytest
from py4j.protocol import Py4JJavaError

from shop import STAMPS, Shop, assert_same
from stereostore.pipeline import lists
from stereostore.store.release import KEYS, LISTS

ITEMS, USERS = 520, 600
"""Enough of each for more than one part."""
MODEL = {"ranked_rows": 1}
COLUMNS = {
    "recommendations": ["user_id", "rank", "item_id", "score", "tier"],
    "new_item_recommendations": ["user_id", "rank", "item_id", "score", "tier"],
    "item_audiences": ["item_id", "rank", "user_id", "score", "tier"],
    "similar_items": ["item_id", "rank", "similar_item_id", "score"],
    "item_embeddings": ["item_id", "embedding"],
    "user_embeddings": ["user_id", "embedding"],
}


def new_shop(folder, spark, **settings):
    return Shop(folder, spark, items=ITEMS, users=USERS, interactions=3000, model=MODEL, **settings)


@pytest.fixture(scope="module")
def first(spark, tmp_path_factory):
    """A shop, its first release, and that release's tables."""
    shop = new_shop(tmp_path_factory.mktemp("lists"), spark)
    release = shop.run(date="2025-01-01")
    return shop, release, {name: shop.delta(name) for name in [*COLUMNS, "item_activity", "user_activity"]}


def test_the_tables_have_their_columns_and_a_row_for_each_key(first):
    shop, release, tables = first
    sizes, unsold = {"item_id": ITEMS, "user_id": USERS}, ITEMS - shop.source("interactions").item_id.nunique()
    for name, frame in tables.items():
        assert not frame.duplicated(KEYS[name]).any()
        assert frame[KEYS[name][0]].nunique() == (unsold if name == "item_audiences" else sizes[KEYS[name][0]])
    for name, columns in COLUMNS.items():
        assert list(tables[name].columns) == [*columns, "release_id"]
        assert set(tables[name].release_id) == {release.release_id}
    for name in *LISTS, "similar_items":
        assert (tables[name]["rank"].to_numpy().reshape(-1, 10) == np.arange(1, 11)).all()
    assert not (tables["similar_items"].item_id == tables["similar_items"].similar_item_id).any()
    vectors = np.stack([*tables["item_embeddings"].embedding, *tables["user_embeddings"].embedding])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)


def test_a_run_says_when_ranked_rows_binds(first, trained):
    notes = [[note for note in release.notes if "ranked_rows" in note] for release in (first[1], trained.first)]
    assert list(map(len, notes)) == [1, 0]


def test_the_next_night_scores_the_last_lists_against_what_has_happened_since(first):
    """Three users take the first, the third and none of the items on their lists. One event is dated long ago."""
    shop, release, tables = first
    log, listed = shop.source("interactions"), tables["recommendations"].groupby("user_id").item_id.agg(list)
    users = ["user-1", "user-2", "user-3"]
    other = min(set(log.item_id) - set(log.item_id[log.user_id == "user-3"]) - set(listed[users].sum()))
    times = [log.timestamp.max() + 60] * 2 + [log.timestamp.min()]
    items = [listed["user-1"][0], listed["user-2"][2], other]
    shop.replace("interactions", pd.concat([log, log[:3].assign(user_id=users, item_id=items, timestamp=times)]))
    try:
        figures = shop.run(date="2025-01-02", keep_model=True).figures
    finally:
        shop.replace("interactions", log)
    assert not [name for name in release.figures if name.startswith("last_lists/")]
    found = {name: figures[f"last_lists/{name}"] for name in ("users", "hit_rate_at_10", "ndcg_at_10", "coverage")}
    assert found == pytest.approx({"users": 3, "hit_rate_at_10": 2 / 3, "ndcg_at_10": 0.5, "coverage": 2 / 3})


@pytest.mark.slow
def test_the_lists_are_the_same_from_executors_that_may_send_the_driver_next_to_nothing(
    first, spark, tmp_path, monkeypatch
):
    make, context, described = lists.make, spark.sparkContext, []
    conf, describe = context._jsc.sc().conf(), context.setJobDescription

    def limited(night, *arguments, **options):
        before = conf.get("spark.driver.maxResultSize", "1g")
        conf.set("spark.driver.maxResultSize", "40k")
        try:
            with pytest.raises(Py4JJavaError, match="maxResultSize"):
                spark.range(50_000).selectExpr("rand(0)").collect()
            make(night, *arguments, **options)
        finally:
            conf.set("spark.driver.maxResultSize", before)

    monkeypatch.setattr(lists, "make", limited)
    monkeypatch.setattr(context, "setJobDescription", lambda text: described.append(text) or describe(text))
    monkeypatch.setattr("stereostore.spark.compute.is_one_machine", lambda _: False)
    shop = new_shop(tmp_path, spark, memory_gb=1e-6)
    release = shop.run(date="2025-01-01")
    assert len({text for text in described if text and text.startswith("Fitting and scoring")}) >= 3
    assert release.validation == first[1].validation
    assert_same({name: shop.delta(name) for name in COLUMNS}, first[2], ignore=STAMPS)
