"""A store that a released version wrote. The fixture never changes, and these tests must always pass."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from shop import PUBLIC, Shop, assert_same
from stereostore import Reader


@pytest.fixture(params=["format-1.zip"])
def shop(request, tmp_path):
    shop = Shop(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name(request.param), tmp_path)
    return shop


def test_it_opens_whole(shop):
    assert shop.releases().state.tolist() == ["kept", "live"]
    assert_same({name: shop.delta(name) for name in PUBLIC}, shop.tables())
    reader, published = Reader(shop.store), shop.table("recommendations").query("user_id == 'user-3'")
    found = reader.recommend_for("user-3")
    pd.testing.assert_frame_equal(found, published[found.columns].reset_index(drop=True), atol=1e-4)
    items = shop.source("items")
    assert (
        reader.encode("item", items, "both").values != reader.coordinates("item", items.item_id, "both").values
    ).nnz == 0
    assert shop.rollback().release_id == shop.releases().release_id[0]


@pytest.mark.slow
def test_it_takes_another_night(shop, spark):
    shop.spark, before = spark, shop.table("item_coordinates")
    shop.replace("interactions", shop.source("interactions").iloc[1:])
    assert shop.run().outcome == "published"
    assert_same({"items": before}, {"items": shop.table("item_coordinates")})
