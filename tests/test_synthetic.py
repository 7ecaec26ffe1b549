"""The generated shops have what the demo and the tutorial promise."""

import numpy as np
import pandas as pd

from stereostore import synthetic
from stereostore.config import load_config
from stereostore.pipeline.starting import write_shop, write_tables


def test_the_demos_items_sell_only_once_listed_and_best_at_first_and_some_are_new_on_any_day():
    tables = {name: table.to_pandas() for name, table in synthetic.outdoor_shop(interactions=4000).items()}
    items, log = tables["items"], tables["interactions"].merge(tables["items"], on="item_id")
    assert (log.timestamp >= log.listed_at).all()
    assert log.timestamp.max() < pd.Timestamp("2025-01-01", tz="UTC")
    assert items.listed_at.isna().sum() == len(items) // 20
    launches = log[log.listed_at.between("2024-01-01", "2024-09-01")]
    months = np.bincount((launches.timestamp - launches.listed_at).dt.days // 30)
    assert months[0] > 2 * months[3]


def test_a_config_names_only_the_columns_that_its_shop_has(tmp_path):
    demo = load_config(write_tables(tmp_path / "demo", synthetic.outdoor_shop(40, 10, 50))).items
    assert (demo.listed_at, demo.display, demo.features["title"].encoder) == ("listed_at", ("title",), "none")
    plain = load_config(write_shop(tmp_path / "plain", items=40, users=10, interactions=50)).items
    assert (plain.listed_at, plain.display, plain.features) == (None, (), synthetic.ITEM_FEATURES)
