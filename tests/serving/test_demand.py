import numpy as np
import pandas as pd
import pytest

from stereostore import Reader


@pytest.fixture(scope="module")
def reader(restocked):
    return Reader(restocked.config)


@pytest.mark.parametrize(("new", "table"), [(False, "recommendations"), (True, "new_item_recommendations")])
def test_demand_follows_the_places_in_the_lists(reader, new, table):
    found, lists = reader.demand(new=new), reader.table(table)
    shares = (1 / lists["rank"]).groupby(lists.item_id).sum().reindex(found.index, fill_value=0)
    assert found.index.tolist() == reader.coordinates("item").ids
    assert shares.nunique() > 3
    assert np.allclose((101**found - 1) / 100, shares / shares.max(), atol=1e-6)


def test_an_item_has_the_same_demand_whichever_others_are_asked_for(reader):
    whole = reader.demand()
    ids = [*np.random.default_rng(0).choice(whole.index, 30), "arrival"]
    pd.testing.assert_series_equal(reader.demand(ids), whole[ids])
    assert whole["arrival"] == 0
    assert reader.demand([]).empty
