"""Stores that released versions wrote. The fixtures never change, and these tests must always pass."""

import pandas as pd
import pytest

from shop import PUBLIC, assert_same, files_holding
from stereostore import Reader, SetupError
from stores import frozen, opened


def test_format_1_is_read_as_it_is_and_migrated_by_the_first_change(tmp_path):
    shop = frozen(1, tmp_path)
    first, second = shop.releases().release_id
    before = {release: {name: shop.table(name, release=release) for name in PUBLIC} for release in (first, second)}
    assert_same({name: shop.delta(name) for name in PUBLIC}, before[second])
    reader, items = Reader(shop.store, follow=0), shop.source("items")
    encoded, stored = reader.encode("item", items, "both"), reader.coordinates("item", items.item_id, "both")
    assert (encoded.values != stored.values).nnz == 0
    with pytest.raises(SetupError, match="migrate"):
        reader.recommend_for("user-3")

    assert shop.rollback().release_id == first
    assert [release.format_version for release in opened(shop.store).retained()] == [2, 2]
    assert_same({name: shop.delta(name) for name in PUBLIC}, before[first])
    assert_same({name: shop.table(name, release=second) for name in PUBLIC}, before[second])
    assert len(reader.recommend_for("user-3")) == 10
    assert len(list((shop.store / "bundles").glob("0*"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_it_takes_a_night_a_rollback_and_a_forget(version, spark, tmp_path):
    shop = frozen(version, tmp_path, spark)
    before, users = shop.table("item_coordinates"), set(shop.table("user_coordinates").user_id)
    shop.replace("interactions", shop.source("interactions").iloc[1:])
    assert shop.run().outcome == "published"
    assert_same({"items": before}, {"items": shop.table("item_coordinates")[before.columns]})
    assert set(shop.delta("recommendations").user_id) == users < set(shop.source("users").user_id)
    published, found = (
        shop.table("recommendations").query("user_id == 'user-3'"),
        Reader(shop.store).recommend_for("user-3"),
    )
    pd.testing.assert_frame_equal(
        found[["rank", "item_id"]], published[["rank", "item_id"]].reset_index(drop=True), check_dtype=False
    )
    shop.rollback()
    assert shop.forget(["user-149"]) == 1
    assert files_holding(shop.store, "user-149") == []
    assert len(Reader(shop.store).recommend_for("user-3")) == 10


def test_the_users_histories_are_not_exported(tmp_path):
    with pytest.raises(SetupError, match="stays in the store"):
        frozen(2, tmp_path).table("user_state")
