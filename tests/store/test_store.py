from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from stereostore import ConflictError, SetupError
from stereostore.config import load_config
from stereostore.store.address import locate
from stereostore.store.folder import Folder
from stereostore.store.release import Live
from stores import drafted, night, opened


def shown(folder, table="recommendations"):
    return DeltaTable(folder / table).to_pandas().to_dict("list")


def day(number, hour=0):
    return datetime(2025, 1, number, hour, tzinfo=UTC)


def test_of_many_writers_at_one_version_exactly_one_wins(tmp_path):
    with opened(tmp_path).changing():
        pass
    for version in range(5):
        row = Live(version=version + 1).row()
        with ThreadPoolExecutor(6) as pool:
            assert sum(pool.map(opened(tmp_path).tables.swap_live, [version] * 6, [row] * 6)) == 1


def test_a_run_that_began_before_another_published_loses_and_is_cleared_away(tmp_path):
    with opened(tmp_path).changing():
        pass
    slow, quick = opened(tmp_path), opened(tmp_path)
    late = drafted(slow, "slow")
    (slow.scratch(late.release_id) / "events").save(b"rows")
    quick.prune()
    assert len(slow.scan(late, "recommendations").to_table()) == 1
    assert slow.scratch(late.release_id).exists()
    quick.publish(drafted(quick, "quick"), keep=2)
    with pytest.raises(ConflictError):
        slow.publish(late, keep=2)
    quick.prune()
    assert shown(tmp_path) == {"user_id": ["quick"]}
    assert not list(tmp_path.rglob(f"*{late.release_id}*"))


def test_a_second_command_is_refused_while_one_runs(tmp_path):
    with (
        opened(tmp_path).changing(),
        pytest.raises(ConflictError, match="Another command"),
        opened(tmp_path).changing(),
    ):
        pass


def test_many_nights_leave_few_files(tmp_path, monkeypatch):
    monkeypatch.setattr("stereostore.store.folder.MAX_RECORD_FILES", 10)
    for number in range(12):  # past a checkpoint of Delta's log, and past a merge of the records
        night(store := opened(tmp_path), number, keep=3)
    assert shown(tmp_path) == {"user_id": [11]}
    assert len(store.releases()) == 12
    assert len(DeltaTable(tmp_path / "releases").file_uris()) < 5
    for name in "recommendations", "archive_recommendations":
        assert len(list((tmp_path / name).rglob("rows.parquet"))) == 3


def test_runs_during_the_day_do_not_push_out_yesterdays_release(tmp_path):
    store = opened(tmp_path)
    made = [night(store, date=date).release_id for date in (day(1), day(2), day(2, 9), *(day(3, h) for h in range(3)))]
    assert store.live.kept == [made[5], made[4], made[2]]


def test_the_backfills_that_were_made_last_are_kept_whatever_their_dates(tmp_path):
    store = opened(tmp_path)
    with store.changing():
        for number in 4, 3, 2, 1:
            store.record(drafted(store, date=day(number), outcome="backfill"))
            store.prune()
    assert [release.date.day for release in store.retained()] == [3, 2, 1]
    assert all(store.bundle(release.bundle).exists() for release in store.retained())


def test_a_disk_that_fills_after_the_swap_is_a_warning_and_the_next_command_catches_up(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError("No space left on device")

    night(opened(tmp_path), "old")
    with monkeypatch.context() as patch, (store := opened(tmp_path)).changing():
        patch.setattr(Folder, "show", full)
        store.publish(release := drafted(store, "new"), keep=2)
    assert opened(tmp_path).release.release_id == release.release_id
    assert "No space left" in caplog.text
    with opened(tmp_path).changing():
        assert shown(tmp_path) == {"user_id": ["new"]}


def test_a_new_part_may_have_more_columns_and_come_as_a_stream(tmp_path):
    store = opened(tmp_path)
    first = night(store)
    vector, user = pa.array([[1.0]], pa.list_(pa.float32(), 1)), pa.array(["b"], "large_string")
    with store.changing():
        second = drafted(store, table="user_state")
        store.write(second, "recommendations", pa.table({"vector": vector, "user_id": user}).to_reader())
        store.publish(second, keep=2)
    assert shown(tmp_path) == {"user_id": ["b"], "vector": [1]}
    assert store.scan(first, "recommendations").to_table().to_pylist() == [{"user_id": "a", "vector": None}]


def test_a_table_keyed_by_id_has_small_row_groups(tmp_path):
    store = opened(tmp_path)
    release = drafted(store)
    store.write(release, "user_state", pa.table({"user_id": pa.array(range(200_000))}))
    assert pq.read_metadata(store.dataset(release, "user_state").files[0]).num_row_groups == 6
    assert store.scan(release, "user_state").to_table()["user_id"].to_pylist() == list(range(200_000))


def test_a_later_format_is_refused(tmp_path):
    write_deltalake(tmp_path / "live", Live().row().set_column(3, "format_version", pa.array([99], pa.int32())))
    with pytest.raises(SetupError, match="format 99"):
        opened(tmp_path)


def test_a_percent_sign_in_a_path_is_text(tmp_path):
    night(opened(tmp_path / "a%20b"))
    assert [path.name for path in tmp_path.iterdir()] == ["a%20b"]
    assert shown(tmp_path / "a%20b") == {"user_id": ["a"]}


def test_addresses(tmp_path, monkeypatch):
    def address(store, **others):
        return locate(load_config({"store": store, "items": {"source": "x", "id": "id"}} | others))

    assert address((tmp_path / "a b").as_uri()) == address(str(tmp_path / "a b"))
    assert not address("./main.shop").catalog
    assert address("s3://bucket/store/").files.uri == "s3://bucket/store"
    assert address("main.shop", files="s3a://bucket/files").files.uri == "s3a://bucket/files"
    with pytest.raises(SetupError, match="a path with '\\['"):
        address("shop [old]/store")
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert address("main.shop").files.for_spark == "dbfs:/Volumes/main/shop/stereostore"
    with pytest.raises(SetupError, match="cannot be committed on a Volume"):
        address("dbfs:/Volumes/main/shop/tables")
