"""Nights that must not be published, and odd ones that must. The tests share one store, and run in order."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from shop import Shop
from stereostore import GateError, Reader, SetupError
from stereostore.pipeline import nightly

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    """A store that began with items alone, and then took users with text ids."""
    shop = Shop(tmp_path_factory.mktemp("nights"), spark)
    shop.items, shop.log = shop.source("items").assign(stocked=True), shop.source("interactions")
    shop.replace("items", shop.items)
    log = shop.settings()["interactions"]
    shop.configure(items=shop.settings()["items"] | {"available": "stocked"}, users=None, interactions=None)
    shop.run(date="2024-11-01")
    shop.configure(interactions=log)
    shop.first = shop.run(date="2024-12-01")
    return shop


def test_text_ids_come_later_and_a_past_date_sees_no_later_event(shop):
    known = shop.log[shop.log.timestamp <= shop.first.date.timestamp()]
    assert shop.first.figures["rows/interactions"] == len(known) < len(shop.log)
    assert (
        set(shop.delta("user_coordinates").user_id) == set(shop.delta("recommendations").user_id) == set(known.user_id)
    )


@pytest.mark.parametrize(
    ("columns", "objection"),
    [({"stocked": False}, "no item is available"), ({"price": 9.0, "brand": "brand-1"}, "drift of the items' 'price'")],
)
def test_a_ruined_catalogue_is_blocked(shop, columns, objection):
    shop.replace("items", shop.items.assign(**columns))
    with pytest.raises(GateError, match=objection):
        shop.run(date="2024-12-01")
    shop.replace("items", shop.items)


def test_a_config_with_no_interactions_empties_nothing(shop):
    settings = shop.settings()
    shop.configure(interactions=None)
    with pytest.raises(GateError, match="the config has no interactions"):
        shop.run(date="2024-12-01", coordinates_only=True)
    shop.configure(**settings)


def test_a_row_dated_2099_does_not_pass_for_a_fresh_feed(shop):
    shop.replace("interactions", pd.concat([shop.log, shop.log.head(1).assign(timestamp=4_070_908_800)]))
    shop.configure(gates={"max_age_days": 2})
    with pytest.raises(GateError, match="days old"):
        shop.run()
    shop.configure(gates={})
    shop.replace("interactions", shop.log)


def test_a_run_of_coordinates_counts_the_lists_that_hold_what_has_sold_out(shop):
    lists = [shop.delta(name) for name in ("recommendations", "new_item_recommendations")]
    item = lists[0].item_id.mode()[0]
    shop.replace("items", shop.items.assign(stocked=shop.items.item_id != item))
    release = shop.run(date="2024-12-01", coordinates_only=True)
    assert f"{sum((one.item_id == item).sum() for one in lists)} published lists hold an item" in str(release)
    assert item not in set(Reader(shop.store).recommend(n=120).item_id)


def test_users_lapse_although_the_inputs_stay_the_same(shop):
    for date in "2025-01-02", "2025-01-20":
        release = shop.run(date=date, active_days=30)
        active = shop.log.user_id[shop.log.timestamp >= (release.date - timedelta(30)).timestamp()]
        assert set(shop.delta("recommendations").user_id) == set(active)


def test_a_date_in_the_future_blocks_no_later_night(shop, monkeypatch):
    with pytest.raises(SetupError, match="over a year ahead"):
        shop.run(date="2205-01-21")
    before = shop.delta("item_history")
    shop.replace("items", shop.items)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(nightly, "FAR_AHEAD", timedelta(100_000))
        shop.run(date="2205-01-21", coordinates_only=True)
    assert shop.run(coordinates_only=True).outcome == "published"
    history = shop.delta("item_history")
    assert history.valid_from.max() == shop.delta("item_coordinates").valid_from.min() < datetime.now(UTC)
    assert set(before.release_id) < set(history.release_id)
