import shutil

import pandas as pd
import pytest

from shop import Shop

TITLES = ["=1+1", "@SUM(A1)", " -2+3", "-12", 'a "b",\nc', None]


@pytest.fixture(scope="session")
def restocked(spark, tmp_path_factory):
    """A shop with titles, after a night and then a run of coordinates only. Tests leave it as it is.

    By the second run, the items in `sold_out` are unavailable, `item-9` costs more, and `arrival` has come.
    """
    shop = Shop(tmp_path_factory.mktemp("restocked") / "shop", spark)
    items = shop.source("items").assign(stocked=True)
    items["title"] = [*TITLES, *(f"Title of {item}" for item in items.item_id[len(TITLES) :])]
    items.loc[9, "price"], items.loc[10, "brand"] = 10.0, "Only Once"
    shop.replace("items", items)
    shop.configure(items=shop.settings()["items"] | {"available": "stocked", "display": ["title"]})
    shop.first = shop.run(date="2025-01-01")
    shop.sold_out = [item for item in shop.table("recommendations").item_id.value_counts().index if item != "item-9"][
        :3
    ]
    items.loc[9, "price"], items["stocked"] = 400.0, ~items.item_id.isin(shop.sold_out)
    shop.replace("items", pd.concat([items, items[20:21].assign(item_id="arrival", stocked=True)]))
    shop.second = shop.run(date="2025-01-08", coordinates_only=True)
    return shop


@pytest.fixture
def copied(restocked, tmp_path):
    """The config of a copy of that shop, for a test to change."""
    return shutil.copytree(restocked.folder, tmp_path / "copy") / "config.yml"
