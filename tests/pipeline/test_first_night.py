import mlflow
import numpy as np
import pytest
from deltalake import DeltaTable

from shop import PUBLIC, assert_same


def test_deltalake_reads_every_table_and_sees_what_export_gives(trained):
    tables = {
        path.parent.name: DeltaTable(path.parent).to_pyarrow_table() for path in trained.store.glob("*/_delta_log")
    }
    assert {*PUBLIC, "live", "releases", "label_correlations", "number_modes", "column_names"} <= set(tables)
    assert all(len(table) for name, table in tables.items() if name != "forgotten")
    assert_same({name: trained.delta(name) for name in PUBLIC}, trained.tables())


def test_every_user_gets_ten_unseen_available_items_of_distinct_products(trained):
    items = trained.source("items")
    lists = trained.table("recommendations").merge(items, how="left", on="item_id")
    assert set(lists.user_id) == set(trained.source("users").user_id)
    assert lists.groupby("user_id")["rank"].agg(list).tolist() == [list(range(1, 11))] * 500
    assert lists.merge(trained.source("interactions"), on=["user_id", "item_id"]).empty
    assert lists.stocked.tolist() == [True] * len(lists)
    assert not lists.duplicated(["user_id", "product"]).any()
    assert set(lists.tier) >= {"first_screen", "few_shot"}


def test_new_items_have_lists_and_audiences(trained):
    items = trained.source("items")
    new = set(items.item_id[items.stocked]) - set(trained.source("interactions").item_id)
    assert set(trained.table("new_item_recommendations").item_id) <= new
    audiences = trained.table("item_audiences").groupby("item_id")
    assert set(audiences.groups) == new
    assert audiences.user_id.nunique().eq(10).all()
    assert audiences.score.is_monotonic_decreasing.all()


def test_the_lists_beat_popularity_on_planted_tastes(trained):
    assert trained.first.validation["ndcg_at_10"] > 1.3 * trained.first.validation["popularity_ndcg_at_10"]


def test_the_stereotypes_table_describes_the_coordinates(trained):
    coordinates, stereotypes = trained.table("item_coordinates"), trained.table("stereotypes").query("entity == 'item'")
    counts = np.bincount(np.concatenate(coordinates["indices"]), minlength=len(stereotypes))
    np.testing.assert_allclose(stereotypes.share, counts / len(coordinates))
    prices = trained.source("items").merge(coordinates, on="item_id").dropna(subset="price")
    for row in stereotypes.query("feature == 'price'").dropna(subset="lower").to_dict("records"):
        held = prices["indices"].map(lambda indices, row=row: row["index"] in indices)
        assert held.equals(prices.price.between(row["lower"], row["upper"], "left"))


def test_an_item_with_interactions_and_no_metadata_is_kept_and_flagged(trained):
    bare = trained.table("item_coordinates").query("not listed")
    assert set(bare.item_id) == set(trained.source("interactions").item_id) - set(trained.source("items").item_id)
    assert bare.missing.map(len).tolist() == [4] * max(len(bare), 1)


@pytest.fixture
def client(trained):
    return mlflow.MlflowClient(*[f"sqlite:///{trained.store}/mlflow.db"] * 2)


def test_mlflow_has_the_run(trained, client):
    run = client.get_run(trained.first.mlflow["run_id"])
    assert {"definition_id", "version.items", "model.features"} <= set(run.data.params)
    assert {"ndcg_at_10", "popularity_ndcg_at_10", "drift/item/price"} <= set(run.data.metrics)
    assert "definition.json" in {entry.path for entry in client.list_artifacts(run.info.run_id)}
    assert not mlflow.is_tracking_uri_set()


def test_a_repeated_night_changes_nothing(trained):
    versions = {name: DeltaTable(trained.store / name).version() for name in (*PUBLIC, "live")}
    trained.replace("items", trained.source("items").iloc[::-1])
    assert trained.run(date="2025-01-01T18:00").outcome == "unchanged"
    assert versions == {name: DeltaTable(trained.store / name).version() for name in versions}
    assert trained.releases().query("state == 'live'").release_id.tolist() == [trained.first.release_id]
