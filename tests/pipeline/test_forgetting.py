"""What `forget` refuses, and its tombstones. The week's tests follow a user through all the tables."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shop import files_holding
from stereostore import InputError, SetupError
from stereostore.pipeline.forgetting import _without
from stereostore.store.tombstones import Tombstones
from stores import frozen, night, opened


@pytest.mark.parametrize("change", [lambda key: key + "\n", lambda key: key[::-1], None])
def test_a_key_that_is_not_the_stores_is_refused(tmp_path, change):
    night(store := opened(tmp_path))
    Tombstones(store).add(["ann"])
    key = tmp_path / "forgotten.key"
    original = key.read_text()
    key.write_text(change(original)) if change else key.unlink()
    with pytest.raises(SetupError, match="forgotten users would return"):
        Tombstones(opened(tmp_path))
    key.write_text(original)
    assert Tombstones(opened(tmp_path)).among(pa.array(["ann", "bob"])).to_pylist() == ["ann"]


def test_a_changed_key_is_refused_in_a_store_of_format_1(tmp_path):
    shop = frozen(1, tmp_path)
    (shop.store / "forgotten.key").write_text((shop.store / "forgotten.key").read_text() + "\n")
    with pytest.raises(SetupError, match="not the key of this store"):
        shop.forget(["user-3"])


@pytest.mark.parametrize(("given", "stored"), [("42", "0042"), (42, "42.0"), ("0042", "42"), ("ANN", "ann")])
def test_another_spelling_of_an_id_is_refused_and_nobody_is_forgotten(tmp_path, given, stored):
    shop = frozen(1, tmp_path)
    store = opened(shop.store)
    store.tables.write("user_history", store.release.parts["user_history"][-1], pa.table({"user_id": [stored]}))
    with pytest.raises(InputError, match=f"no user '{given}', but it has '{stored}'"):
        shop.forget([given, "user-3"])
    assert len(Tombstones(store)) == 1


def test_forget_cleans_the_notes_and_definitions_that_format_1_wrote(tmp_path):
    shop = frozen(1, tmp_path)
    store, note = opened(shop.store), "users: town: 1 label on fewer than 2 rows was left out, such as 'Ulm-on-Sea'"
    store.amend([store.release.model_copy(update={"notes": [note]})])
    ages = shop.source("users").set_index("user_id").age
    oldest = ages.index[ages == ages.max()].tolist()
    before = shop.table("user_coordinates").query("user_id not in @oldest").reset_index(drop=True)
    assert files_holding(shop.store, "Ulm-on-Sea")
    assert files_holding(shop.store, f'"seen":[14.0,{ages.max()}]')
    assert shop.forget(oldest) == len(oldest)
    assert files_holding(shop.store, "Ulm-on-Sea") == []
    assert files_holding(shop.store, f",{ages.max()}]") == []
    assert shop.table("user_coordinates").equals(before)


def test_the_items_activity_no_longer_counts_a_forgotten_user(tmp_path):
    shop = frozen(2, tmp_path)
    before = {release: shop.table("item_activity", release=release) for release in opened(shop.store).live.kept}
    left = shop.source("interactions").query("user_id not in ('user-3', 'user-148')").groupby("item_id")
    shop.forget(["user-3"])
    for release, date in shop.releases().set_index("release_id").date.items():
        new = shop.table("item_activity", release=release).set_index("item_id")
        assert new.events.sum() < before[release].events.sum()
        assert new.events.to_dict() == left.size().reindex(new.index, fill_value=0).to_dict()
        ages = (date.timestamp() - left.timestamp.max()) / 86_400
        assert new.days_since_last.dropna().to_dict() == pytest.approx(ages.to_dict())
    assert shop.delta("item_activity").equals(shop.table("item_activity"))
    assert len(list((shop.store / "archive_item_activity").glob("part=*/*/*.parquet"))) == len(before)


def test_tombstones_are_joined_and_not_written_into_the_query(spark, tmp_path):
    night(store := opened(tmp_path))
    (tombstones := Tombstones(store)).add(map(str, range(0, 40_000, 2)))
    rows = tombstones.remover(spark, lambda frame: frame)(spark.sql("SELECT explode(array(6, 7, null)) AS id"), "id")
    assert [row.id for row in rows.collect()] == [7, None]
    assert len(rows._jdf.queryExecution().analyzed().toJSON()) < 100_000


@given(st.dictionaries(st.integers(0, 9), st.none() | st.lists(st.integers(0, 9))), st.sets(st.integers(0, 9)))
def test_users_leave_the_rows_and_the_lists_of_friends(friends, gone):
    schema = pa.schema({"user_id": pa.int64(), "friends": pa.list_(pa.int64())})
    rows = pa.record_batch([[-1, *friends], [[1], *friends.values()]], schema)[1:]
    left = _without(pa.array(map(str, gone), pa.string()), rows).to_pydict()
    expected = {
        user: ids and [one for one in ids if one not in gone] for user, ids in friends.items() if user not in gone
    }
    assert dict(zip(left["user_id"], left["friends"], strict=True)) == expected
