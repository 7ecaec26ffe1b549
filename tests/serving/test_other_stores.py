"""A store as unlike the shop as can be: integer ids, no times, no user table, and two items."""

import pandas as pd
import pytest

import stereostore
from stereostore import InputError, Reader, SetupError

pytestmark = pytest.mark.slow
BIG = 2**60 + 1


@pytest.fixture(scope="module")
def config(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("integers")
    pd.DataFrame({"sku": [7, BIG], "size": [40, 42], "score": ["a", "b"]}).to_parquet(folder / "items.parquet")
    pd.DataFrame({"user": [1, BIG], "item": [7, BIG]}).to_parquet(folder / "log.parquet")
    features = {"size": {"type": "category"}}
    config = {
        "store": str(folder / "store"),
        "items": {"source": str(folder / "items.parquet"), "id": "sku", "features": features, "display": ["score"]},
        "interactions": {"source": str(folder / "log.parquet"), "user": "user", "item": "item"},
    }
    stereostore.run(config, spark=spark)
    return config


def test_the_reader_keeps_integer_ids_exact(config):
    reader = Reader(config)
    assert reader.recommend(items=[7.0])[["item_id", "display_score"]].to_numpy().tolist() == [[BIG, "b"]]
    assert reader.recommend(where={"size": 42.0}).item_id.tolist() == reader.similar("7").item_id.tolist() == [BIG]
    assert reader.recommend_for(BIG).item_id.tolist() == [7]
    assert reader.audience(7).user_id.tolist() == [BIG]
    assert reader.recommend(items=[7, BIG]).empty
    with pytest.raises(InputError, match=r"as a list, such as \[7\]"):
        reader.recommend(items=7)
    with pytest.raises(InputError, match="a text or an integer"):
        reader.recommend_for(float(BIG))


def test_activity_as_of_a_time_needs_a_log_with_times(config):
    rows = pd.DataFrame({"item_id": pd.array([BIG, None], "Int64"), "at": pd.Timestamp("2100-01-01")})
    assert stereostore.join_as_of(config, rows, "item", time="at").item_indices.notna().tolist() == [True, False]
    assert stereostore.join_as_of(config, rows[:0], "item", time="at").empty
    with pytest.raises(SetupError, match="need real times"):
        stereostore.join_as_of(config, rows, "item", time="at", activity=True)


def test_feast_takes_integer_ids_and_forget_reaches_them(config, redis_server, tmp_path):
    import feast

    def lists():
        online = feast.FeatureStore(str(tmp_path))
        return online.get_online_features(["recommendations:items"], [{"user_id": 1}, {"user_id": BIG}]).to_dict()

    stereostore.feast(config, out=tmp_path, redis=redis_server)
    assert lists()["items"] == [[BIG], [7]]
    stereostore.forget(config, [BIG])
    assert lists()["items"] == [[BIG], None]
