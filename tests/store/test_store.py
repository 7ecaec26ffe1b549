from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyspark.sql.types import LongType, StringType, StructType

from stereostore import ConflictError, SetupError
from stereostore.config import load_config
from stereostore.store.address import Address, locate
from stereostore.store.catalog import creation
from stereostore.store.release import Live, Release
from stereostore.store.store import Store


def opened(folder):
    return Store(Address(str(folder), folder))


def drafted(store, value):
    release = Release(release_id=store.live.next_id(), parent_id=None, date=datetime.now(UTC), definition_id="d")
    store.write(release, "recommendations", pa.table({"user_id": [value]}))
    return release


def shown(folder):
    return DeltaTable(folder / "recommendations").to_pyarrow_table()["user_id"].to_pylist()


def test_of_many_writers_at_one_turn_exactly_one_wins(tmp_path):
    with opened(tmp_path).changing():
        pass
    for turn in range(5):
        with ThreadPoolExecutor(6) as pool:
            won = pool.map(
                lambda _, turn=turn: opened(tmp_path).tables.swap_live(turn, Live(version=turn + 1).row()), range(6)
            )
        assert sum(won) == 1


def test_a_run_that_began_before_another_published_loses_and_is_cleared_away(tmp_path):
    with opened(tmp_path).changing():
        pass
    slow, quick = opened(tmp_path), opened(tmp_path)
    late = drafted(slow, "slow")
    quick.prune()
    assert len(slow.scan(late, "recommendations").to_table()) == 1
    quick.publish(drafted(quick, "quick"), keep=2)
    with pytest.raises(ConflictError):
        slow.publish(late, keep=2)
    quick.prune()
    assert shown(tmp_path) == ["quick"]
    assert not list(tmp_path.rglob(f"*{late.release_id}*"))


def test_a_second_command_is_refused_while_one_runs(tmp_path):
    with (
        opened(tmp_path).changing(),
        pytest.raises(ConflictError, match="Another command"),
        opened(tmp_path).changing(),
    ):
        pass


def test_many_nights_leave_few_files(tmp_path):
    store = opened(tmp_path)
    with store.changing():
        for night in range(35):
            store.publish(drafted(store, night), keep=3)
            store.prune()
    assert shown(tmp_path) == [34]
    assert len(store.releases()) == 35
    assert len(DeltaTable(tmp_path / "releases").file_uris()) < 10
    assert [
        len(list((tmp_path / name).rglob("rows.parquet"))) for name in ("recommendations", "archive_recommendations")
    ] == [3, 3]


def test_a_folder_with_somebody_elses_table_is_not_taken_over(tmp_path):
    write_deltalake(tmp_path / "recommendations", pa.table({"user_id": ["theirs"]}))
    with pytest.raises(SetupError, match="is not a store, but holds recommendations"):
        opened(tmp_path)


def test_a_later_format_is_refused(tmp_path):
    write_deltalake(tmp_path / "live", Live().row().set_column(3, "format_version", pa.array([99], pa.int32())))
    with pytest.raises(SetupError, match="format 99"):
        opened(tmp_path)


def test_addresses(tmp_path, monkeypatch):
    def address(store):
        return locate(load_config({"store": store, "items": {"source": "x", "id": "id"}}))

    assert address((tmp_path / "a b").as_uri()) == address(str(tmp_path / "a b"))
    assert not address("./main.shop").catalog
    assert address("s3://bucket/store/").files.uri == "s3://bucket/store"
    with pytest.raises(SetupError, match="a path with '\\['"):
        address("shop [old]/store")
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert str(address("main.shop").files) == "/Volumes/main/shop/stereostore"


def test_unity_catalog_tables_get_a_primary_key():
    schema = StructType().add("item_id", StringType()).add("n", LongType()).add("part", StringType())
    columns = "`item_id` string NOT NULL, `n` bigint, `part` string NOT NULL, PRIMARY KEY (`item_id`, `part`)"
    assert f"({columns}) USING delta PARTITIONED BY (part)" in creation("t", schema, ["item_id", "part"])


def test_a_new_part_may_have_more_columns_and_come_as_a_stream(tmp_path):
    store = opened(tmp_path)
    with store.changing():
        store.publish(first := drafted(store, "a"), keep=2)
        second = Release(release_id=store.live.next_id(), parent_id=None, date=datetime.now(UTC), definition_id="d")
        rows = pa.table(
            {"vector": pa.array([[1.0]], pa.list_(pa.float32(), 1)), "user_id": pa.array(["b"], "large_string")}
        )
        store.write(second, "recommendations", rows.to_reader())
        store.publish(second, keep=2)
    assert DeltaTable(tmp_path / "recommendations").to_pyarrow_table().to_pylist() == [{"user_id": "b", "vector": [1]}]
    assert store.scan(first, "recommendations").to_table().to_pylist() == [{"user_id": "a", "vector": None}]
