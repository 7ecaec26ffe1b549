import pytest

import stereostore
from stereostore import Reader, StereostoreError

pytestmark = pytest.mark.slow


def test_feast_serves_the_live_release_and_forget_reaches_it(restocked, copied, spark, redis_server):
    import feast
    import redis

    def online(key, ids, *features):
        store = feast.FeatureStore(str(repository))
        return store.get_online_features(list(features), [{key: one} for one in ids]).to_dict()

    repository, reader = copied.with_name("feast"), Reader(copied)
    counts = stereostore.feast(copied, out=repository, redis=redis_server)
    assert (counts["item_coordinates"], counts["recommendations"]) == (121, 80)
    found = online("user_id", ["user-33"], "recommendations:items", "user_coordinates:indices", "user_activity:events")
    assert found["items"] == [restocked.table("recommendations").query("user_id == 'user-33'").item_id.tolist()]
    assert found["indices"] == [reader.coordinates("user", ["user-33"]).values.indices.tolist()]
    assert found["events"] == reader.table("user_activity", ["user-33"]).events.tolist()
    asked = "item_id", ["arrival", restocked.sold_out[0]], "item_coordinates:available"
    assert online(*asked)["available"] == [True, False]

    stereostore.rollback(copied)
    stereostore.feast(copied, out=repository)
    assert online(*asked)["available"] == [None, True]

    client = redis.Redis(*redis_server.split(":"))
    client.set("another program's key", "stays")
    items = reader.table("item_embeddings").item_id.tolist()[:100]
    asked = "item_id", items, "item_embeddings:embedding", "similar_items:scores", "item_activity:events"
    before = online(*asked)
    stereostore.forget(copied, ["user-33"], spark=spark)
    reader.refresh()
    after, similar = online(*asked), reader.table("similar_items").sort_values("rank").groupby("item_id").score
    assert after["embedding"] == [list(one) for one in reader.table("item_embeddings", items).embedding]
    assert after["embedding"] != before["embedding"]
    assert after["scores"] == similar.agg(list)[items].tolist() != before["scores"]
    assert after["events"] == reader.table("item_activity", items).events.tolist()
    held = b" ".join(key + client.dump(key) for key in client.scan_iter())
    assert b"user-33" not in held
    assert b"user-34" in held
    assert client.get("another program's key") == b"stays"

    client.flushall()
    stereostore.forget(copied, ["user-34"], spark=spark)
    assert not client.dbsize()


def test_a_view_that_the_release_has_lost_leaves_the_online_store(copied, redis_server):
    import redis

    client = redis.Redis(*redis_server.split(":"))
    client.flushall()
    stereostore.feast(copied, out=copied.with_name("feast"), redis=redis_server)
    keys = set(client.scan_iter())
    client.hset(key := min(keys), "_ts:item_context", "of an earlier release")
    stereostore.feast(copied, out=copied.with_name("feast"))
    assert set(client.scan_iter()) == keys
    assert not client.hexists(key, "_ts:item_context")


def test_a_repository_needs_a_server_and_a_folder_of_its_own(copied):
    repository = copied.with_name("feast")
    with pytest.raises(StereostoreError, match="needs `--redis HOST:PORT`"):
        stereostore.feast(copied, out=repository)
    with pytest.raises(StereostoreError, match="as HOST:PORT"):
        stereostore.feast(copied, out=repository, redis="no port")
    repository.mkdir()
    (repository / "feature_store.yaml").write_text("project: mine")
    with pytest.raises(StereostoreError, match="another Feast repository"):
        stereostore.feast(copied, out=repository)
