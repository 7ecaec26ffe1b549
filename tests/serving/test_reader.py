import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stereostore import InputError, Reader, SetupError


@pytest.fixture(scope="module")
def reader(trained):
    return Reader(trained.store)


@pytest.mark.parametrize(("table", "new"), [("recommendations", False), ("new_item_recommendations", True)])
def test_lists_on_demand_equal_the_batchs(trained, reader, table, new):
    for user, published in list(trained.table(table).groupby("user_id"))[:15]:
        found = reader.recommend_for(user, new=new)
        pd.testing.assert_frame_equal(found, published[found.columns].reset_index(drop=True), check_exact=True)


def test_an_unknown_user_gets_the_list_of_a_known_one_with_the_same_facts(trained, reader):
    log, friends = trained.source("interactions").sort_values("timestamp"), trained.source("friends")
    users, published = trained.source("users"), trained.table("recommendations").set_index("user_id")
    alone = users[~users.user_id.isin([*friends.user_id, *friends.friend_id])]
    assert len(alone) > 5
    for user in alone.to_dict("records"):
        own = log[log.user_id == user["user_id"]]
        found = reader.recommend(user, [*own.item_id, "never heard of"], ratings=[*own.rating, 5])
        assert found.item_id.tolist() == published.item_id[user["user_id"]].tolist()


@pytest.mark.parametrize("entity", ["item", "user"])
def test_encoding_on_demand_equals_the_stored_coordinates(trained, reader, entity):
    rows = trained.source(f"{entity}s").sample(40, random_state=0)
    stored = reader.coordinates(entity, rows[f"{entity}_id"], "both")
    assert stored.ids == rows[f"{entity}_id"].tolist()
    for given in rows, rows.to_dict("records"):
        encoded = reader.encode(entity, given, "both")
        assert (encoded.values != stored.values).nnz == 0
        assert encoded.columns == stored.columns


def test_a_bundle_serves_alone_and_holds_no_user(trained, reader, tmp_path):
    bundle = shutil.copytree(trained.store / "bundles" / reader.release_id, tmp_path / "bundle")
    alone, visitor = Reader(bundle), ({"age": 30, "club": "camping"}, ["item-9"])
    pd.testing.assert_frame_equal(alone.recommend(*visitor), reader.recommend(*visitor))
    assert alone.coordinates("item", ["item-9"]).to_frame().equals(reader.coordinates("item", ["item-9"]).to_frame())
    assert not [path for path in bundle.rglob("*.*") if b"user-" in path.read_bytes()]
    with pytest.raises(SetupError, match="Open the store itself"):
        alone.recommend_for("user-1")


def test_explain_gives_the_labels_behind_a_stereotype_and_the_signals_behind_a_list(trained):
    item = trained.source("items").dropna().query("activities.str.len() > 0").iloc[0]
    text = "\n".join(trained.explain(item.item_id))
    assert f"because it has {item.brand}" in text
    assert "its price lies in" in text
    first = trained.table("recommendations").iloc[0]
    lines = trained.explain(first.item_id, first.user_id)
    assert not [line for line in lines if "place" in line]
    assert "is number 1 of this user's recommendations" in lines[0]
    assert np.isfinite(float(lines[-1].split()[0]))


def test_unknown_ids_are_named(reader):
    with pytest.raises(InputError, match="lacks 1 of these items, such as nothing"):
        reader.coordinates("item", ["item-9", "nothing"])
    with pytest.raises(InputError, match="no user nobody"):
        reader.recommend_for("nobody")


def test_the_reader_and_export_load_neither_spark_nor_mlflow_nor_torch(trained, tmp_path):
    script = f"""
import sys, stereostore
assert len(stereostore.Reader({str(trained.config)!r}).recommend()) == 10
assert stereostore.export({str(trained.config)!r}, "stereotypes", {str(tmp_path / "out.parquet")!r})
assert not {{"pyspark", "mlflow", "torch"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["ratings", "weights"])
def test_a_series_is_paired_with_the_items_by_position(reader, name):
    history = pd.DataFrame({"item": ["item-7", "item-8", "item-20"], "value": [5.0, 1.0, 3.0]}).sort_values("value")
    found = reader.recommend(items=history.item, **{name: history.value})
    pd.testing.assert_frame_equal(found, reader.recommend(items=list(history.item), **{name: list(history.value)}))
    assert not found.equals(reader.recommend(items=history.item, **{name: history.value.sort_index()}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda reader: reader.recommend(items=7), r"Give `items` as a list, such as \[7\]"),
        (lambda reader: reader.recommend(items="item-7"), "as a list"),
        (lambda reader: reader.recommend(items=[None]), "a text or an integer, not None"),
        (lambda reader: reader.recommend(items={"item-7": 5}), "not as a dict"),
        (lambda reader: reader.recommend(items=["item-7"], ratings=5), "`ratings` as a list"),
        (lambda reader: reader.recommend(items=["item-7"], ratings=["good"]), "finite numbers"),
        (lambda reader: reader.recommend(items=["item-7"], weights=[1, 2]), "it has 2 for 1"),
        (lambda reader: reader.recommend(items=["item-7"], weights=[-1]), "negative"),
        (lambda reader: reader.recommend(friends_items=["item-7"]), "`friends_items` as a list"),
        (lambda reader: reader.recommend("user-3"), "Metadata is a dict"),
        (lambda reader: reader.recommend([{}, {}]), "those of one user"),
        (lambda reader: reader.recommend({"clubb": "camping"}), "Did you mean 'club'"),
        (lambda reader: reader.recommend(n="5"), "whole number of 1 or more, not '5'"),
        (lambda reader: reader.recommend(n=0), "whole number"),
        (lambda reader: reader.recommend(new="no"), "True or False"),
        (lambda reader: reader.recommend_for(["user-3"]), "a text or an integer"),
        (lambda reader: reader.coordinates("item", vector="stereotype"), "'stereotypes' or 'raw' or 'both'"),
        (lambda reader: reader.coordinates("items"), "'item' or 'user'"),
        (lambda reader: reader.encode("item", 7), "Metadata is a dict"),
        (lambda reader: reader.table("stereotypes", ["item-7"]), "not keyed by"),
        (lambda reader: reader.table("user_state"), "private to the store"),
        (lambda reader: reader.table("user_state", ["user-3"]), "private to the store"),
        (lambda reader: reader.sparse_features("item", learned="no"), "True or False"),
        (lambda reader: reader.sparse_features("user", ["nobody"]), "lacks 1 of these users"),
        (lambda reader: reader.demand(new="yes"), "True or False"),
        (lambda reader: reader.demand(["nothing"]), "lacks 1 of these items"),
        (lambda reader: Reader(None), "opens a config"),
        (lambda reader: Reader(".", follow="5"), "number of seconds"),
    ],
)
def test_a_bad_argument_is_named(reader, call, message):
    with pytest.raises(InputError, match=message):
        call(reader)


def test_a_table_gives_the_rows_of_some_ids(trained, reader):
    assert reader.table("user_coordinates", ["user-9", "user-2"]).user_id.tolist() == ["user-9", "user-2"]
    assert (
        reader.table("recommendations", ["user-9"]).item_id.tolist() == reader.recommend_for("user-9").item_id.tolist()
    )
    assert Reader(trained.store.as_uri()).release_id == reader.release_id


def test_a_store_of_format_1_gives_all_but_lists_until_it_is_migrated(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "store" / "format-1.zip", tmp_path)
    reader = Reader(tmp_path / "store")
    assert len(reader.table("recommendations", ["user-3"])) == 10
    assert reader.coordinates("item", ["item-7"], "both").values.nnz > 0
    [bundle] = (tmp_path / "store" / "bundles").glob(reader.release_id)
    for opened in reader, Reader(bundle):
        assert opened.encode("user", {"age": 31}).values.nnz == 1
        with pytest.raises(SetupError, match="stereostore migrate"):
            opened.recommend()
