"""One store through a week and more. The tests are its nights, so they run in order."""

from datetime import UTC, date, datetime

import mlflow
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable

import stereostore
from shop import PUBLIC, Shop, assert_same, files_holding
from stereostore import GateError, Reader, SetupError
from stereostore.model import related
from stereostore.model.bundle import FACTS, Bundle
from stereostore.pipeline import coordinates

pytestmark = pytest.mark.slow
LEAVER = "leaver-7731"


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("week"), spark)
    shop.befriend()
    busiest = shop.source("interactions").user_id.mode()[0]
    for name in "users", "interactions", "friends":
        frame = shop.source(name)
        shop.replace(
            name,
            frame.assign(
                **{key: frame[key].replace(busiest, LEAVER) for key in ("user_id", "friend_id") if key in frame}
            ),
        )
    log = shop.source("interactions")
    private = log[log.user_id == LEAVER].head(1).assign(item_id="private")  # an item with one visitor
    shop.replace("interactions", pd.concat([log, private], ignore_index=True))
    shop.monday = shop.run(date="2025-01-06")
    shop.monday_tables, shop.reader = shop.tables(), Reader(shop.store, follow=0)
    shop.gone = shop.source("interactions").item_id.mode()[0]
    return shop


def alias(shop):
    client = mlflow.MlflowClient(*[f"sqlite:///{shop.store}/mlflow.db"] * 2)
    return str(client.get_model_version_by_alias("stereostore", "live").version)


def test_tuesday_has_an_arrival_an_edit_a_deletion_and_a_late_row(shop):
    items, log = shop.source("items").set_index("item_id"), shop.source("interactions")
    items.loc["arrival"] = {"activities": ["camping", "kiting"], "tags": [], "brand": "brand-1", "price": 9.0}
    items.loc["item-119", "price"] = 5000.0
    shop.replace("items", items.drop(shop.gone).reset_index())
    offer = shop.monday_tables["recommendations"].query("item_id != @shop.gone").iloc[0]
    log.loc[len(log)] = {"user_id": offer.user_id, "item_id": offer.item_id, "rating": 5.0, "timestamp": 1_600_000_000}
    shop.replace("interactions", log)
    shop.tuesday = tuesday = shop.run(date="2025-01-07")

    assert tuesday.definition_id == shop.monday.definition_id
    changed = shop.table("item_history").query("release_id == @tuesday.release_id").set_index("item_id")
    assert changed.deleted.to_dict() == {"arrival": False, "item-119": False, shop.gone: True}
    assert changed.unknown["arrival"].tolist() == ["activities"]
    assert set(shop.delta("item_coordinates").item_id) == {*items.index, "private"} - {shop.gone}
    assert tuesday.parts["user_coordinates"] == shop.monday.parts["user_coordinates"]
    lists = shop.delta("recommendations")
    assert shop.gone not in set(lists.item_id)
    assert offer.item_id not in set(lists.item_id[lists.user_id == offer.user_id])
    assert "arrival" in set(shop.delta("item_audiences").item_id)
    assert shop.reader.release_id == tuesday.release_id


def test_wednesdays_bad_feeds_are_blocked_until_an_operator_accepts_one(shop):
    good, items, log = shop.tables(), shop.source("items"), shop.source("interactions")
    shop.replace("interactions", log.head(0))
    with pytest.raises(GateError, match="interactions is empty"):
        shop.run(date="2025-01-08")
    shop.replace("interactions", log)
    shop.replace("items", items.assign(brand="renamed", price=None).astype({"price": float}))
    with pytest.raises(
        GateError, match=r"(?s)unknown values of 'brand' rose from 0.0% to 99.2%.*missing values of 'price'"
    ):
        shop.run(date="2025-01-08")
    assert_same(good, {name: shop.delta(name) for name in PUBLIC})
    assert shop.releases().outcome.tolist() == ["published", "published", "blocked", "blocked"]

    accepted = shop.run(date="2025-01-08", accept=True, coordinates_only=True)
    assert accepted.figures["drift/item/price"] > 1
    assert "price has drifted by" in str(accepted)
    assert accepted.parts["recommendations"] == shop.tuesday.parts["recommendations"]
    shop.rollback()
    assert_same(good, shop.tables())
    shop.replace("items", items)


def test_thursday_refits_with_other_features_and_pins_the_old_definition(shop):
    settings, old = shop.settings()["items"], shop.delta("item_coordinates")
    del settings["features"]["brand"]
    shop.configure(items=settings)
    with pytest.raises(SetupError, match=r"'brand' is gone.*refit"):
        shop.run(date="2025-01-09")
    candidate = shop.refit()
    assert "item feature 'brand': goes" in "\n".join(shop.diff())
    assert shop.reader.definition.id == shop.monday.definition_id
    assert shop.pin() == [shop.monday.definition_id]

    items = shop.source("items")
    shop.replace("items", pd.concat([items, items.query("item_id == 'arrival'").assign(item_id="twin")]))
    shop.thursday = shop.promote(date="2025-01-09")
    assert set(shop.delta("item_coordinates").definition_id) == {candidate.definition_id}
    assert set(shop.delta("label_correlations").definition_id) == {candidate.definition_id}
    pinned = shop.delta("pinned_item_coordinates").set_index("item_id")["indices"].map(list)
    expected = old.set_index("item_id")["indices"].map(list).to_dict()
    assert pinned.to_dict() == expected | {"twin": expected["arrival"]}
    assert alias(shop) == shop.thursday.mlflow["version"] != shop.tuesday.mlflow["version"]


def test_a_point_in_time_join_gives_what_was_known_then(shop, spark):
    days = [5, 6, 6, 7, 8, 9]
    asked = [(item, date(2025, 1, day)) for item in ("item-119", shop.gone) for day in days] + [(None, None)]
    requests = spark.createDataFrame(asked, "`the item` string, day date")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        found = stereostore.join_as_of(shop.config, requests, "item", time="day", key="the item").collect()
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    monday, tuesday, thursday = (night.release_id for night in (shop.monday, shop.tuesday, shop.thursday))
    expected = [None, monday, monday, tuesday, tuesday, thursday, None, monday, monday, None, None, None, None]
    assert len(found) == len(asked)
    assert {(row[0], row[1]): row.item_release_id for row in found} == dict(zip(asked, expected, strict=True))


def test_a_backfill_uses_that_days_data_and_never_goes_live(shop):
    with pytest.raises(SetupError, match="knows the metadata from 2025-01-06"):
        shop.backfill("2024-06-01")
    log = shop.source("interactions")
    later = int(datetime(2025, 1, 8, tzinfo=UTC).timestamp())
    shop.replace("interactions", pd.concat([log, log.head(1).assign(item_id="arrival", timestamp=later)]))
    past = shop.backfill("2025-01-06T12:00")
    assert past.figures["rows/interactions"] == shop.tuesday.figures["rows/interactions"]
    assert_same(
        {"items": shop.table("item_coordinates", release=past.release_id)},
        {"items": shop.monday_tables["item_coordinates"]},
    )
    assert shop.gone in set(shop.table("recommendations", release=past.release_id).item_id)
    assert shop.reader.release_id == shop.thursday.release_id


def test_friday_rolls_back_after_a_vacuum(shop):
    expected = {name: shop.table(name, release=shop.tuesday.release_id) for name in PUBLIC}
    for log in shop.store.glob("*/_delta_log"):
        DeltaTable(log.parent).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    shop.rollback()
    assert_same(expected, {name: shop.delta(name) for name in PUBLIC})
    assert shop.delta("pinned_item_coordinates").empty
    assert (shop.reader.definition.id, alias(shop)) == (shop.monday.definition_id, shop.tuesday.mlflow["version"])
    with pytest.raises(SetupError, match="no kept release"):
        shop.rollback()
    shop.rollback(shop.thursday.release_id)


def test_saturday_forgets_a_user_down_to_the_bytes(shop):
    def bundles_that_know_the_basket():
        found = [Bundle.load(path.parent) for path in shop.store.rglob(FACTS)]
        assert len(found) == 5  # Tuesday, Thursday, their logged models, and the backfill
        places = [
            (one.model.retriever.sources["sequence"], one.items.positions(pa.array(["private"]))) for one in found
        ]
        return sum(source.after[at].nnz + source.before[at].nnz > 0 for source, at in places)

    def embedding():
        return shop.delta("item_embeddings").set_index("item_id").embedding["private"]

    from_the_basket = embedding()
    assert files_holding(shop.store, LEAVER)
    assert bundles_that_know_the_basket() == 5
    before = shop.delta("recommendations").query("user_id != @LEAVER").reset_index(drop=True)
    (shop.folder / "leavers.csv").write_text(f"user_id\n{LEAVER}\n")
    assert shop.forget(["a stranger"], table=shop.folder / "leavers.csv") == 1
    assert files_holding(shop.store, LEAVER) == []
    assert not bundles_that_know_the_basket()
    # All that is now known of the item is that it has no metadata.
    rebuilt = Bundle.load(next((shop.store / "bundles").glob(f"*.{shop.reader.release_id}")))
    from_metadata = related.item_embeddings(rebuilt.model, rebuilt.items.positions(pa.array(["private"])))[0]
    assert embedding().tolist() == from_metadata.tolist() != from_the_basket.tolist()
    assert_same({"lists": before}, {"lists": shop.delta("recommendations")})
    audiences = shop.delta("item_audiences")
    assert audiences["rank"].equals((audiences.groupby("item_id").cumcount() + 1).astype("int32"))
    assert len(shop.table("user_coordinates", release=shop.tuesday.release_id)) == 79


def test_sunday_keeps_the_model_serves_active_users_and_compacts_the_history(shop, monkeypatch):
    monkeypatch.setattr(coordinates, "MAX_HISTORY_PARTS", 2)
    shop.configure(retention={"releases": 2, "history_days": 4})
    shop.replace("items", shop.source("items").query("item_id != 'twin'"))
    sunday = shop.run(date="2025-01-12", keep_model=True, active_days=40)
    assert files_holding(shop.store, LEAVER) == []
    assert sunday.validation == shop.thursday.validation
    log = shop.source("interactions")
    active = set(log.user_id[log.timestamp >= sunday.date.timestamp() - 40 * 86_400]) - {LEAVER}
    assert set(shop.delta("recommendations").user_id) == active
    assert shop.gone not in set(shop.delta("item_coordinates").item_id)
    assert len(sunday.parts["item_history"]) == 1
    assert shop.delta("item_history").query("item_id == 'item-119'").release_id.tolist() == [
        shop.tuesday.release_id,
        shop.thursday.release_id,
    ]
    assert len(list((shop.store / "archive_recommendations").glob("part=*"))) == 3  # two releases and the backfill
    assert len(list(shop.store.rglob("MLmodel"))) == 2
