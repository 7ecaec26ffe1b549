"""A folder of files is one table."""

import uuid
from datetime import datetime, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stereostore.sources.paths import data_files, local_files
from stereostore.store.files import Location

LOG = {"user": "user", "item": "item"}
NOON, SECONDS = datetime(2026, 3, 1, 12), 1_772_366_400


@pytest.fixture
def items(write):
    return {"source": write("items.parquet", {"id": ["1", "2"]}), "id": "id"}


def test_which_files_hold_data(tmp_path, write):
    data = ["000001_0", "2026/01/a.csv", "b.csv", "c.csv.gz", "day=1/d.CSV"]
    others = [
        "README.txt",
        "b.csv.gz",
        "b.csv.bak",
        "manifest",
        "schema.json",
        "_SUCCESS",
        ".b.crc",
        "_temporary/e.csv",
    ]
    for name in data + others:
        write(f"log [1]/{name}", "a")
    assert data_files(local_files(str(tmp_path / "log [1]")), "csv") == [str(tmp_path / "log [1]" / n) for n in data]


def test_parquet_files_that_changed_over_time(read, write, items):
    unused = {"key": pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "clock": [time(9)]}
    nanos, millis = (pa.array([NOON], pa.timestamp(unit)) for unit in ("ns", "ms"))
    write("log/a.parquet", {"user": pa.array([1], pa.int32()), "item": [1], "at": nanos, "x": [[1]], **unused})
    write("log/2026/03/b.parquet", {"Item": ["2"], "at": millis, "user": [2**40], "stars": [4], "x": ["y"]})
    write("log/item=1/c.parquet", {"user": [3.0], "at": [NOON], "stars": [4.5]})
    write("log/schema.pbtxt", "feature {}")
    inputs = read(items=items, interactions={"source": "log", **LOG, "rating": "stars", "timestamp": "at"})
    assert [row[:5] for row in inputs.events] == [
        (1, "1", None, 1, SECONDS),
        (3, "1", 4.5, 1, SECONDS),
        (2**40, "2", 4, 1, SECONDS),
    ]
    assert "1 file not read, such as schema.pbtxt" in inputs.notes


@pytest.mark.slow
def test_partition_values_keep_their_text(read, write):
    for code in "0042", "a%2Fb+c d", "__HIVE_DEFAULT_PARTITION__":
        write(f"items/year=2026/id={code}/part-0.parquet", {"n": [1]})
    write("items/year=2025/id=7/part-0.parquet", {"n": [1]})
    inputs = read(items={"source": "items", "id": "id", "where": "year > 2025"})
    assert [row[0] for row in inputs.items] == ["0042", "a/b+c d"]


@pytest.mark.slow
def test_parquet_types_that_spark_does_not_read_by_itself(read, write, tmp_path):
    key = uuid.UUID(int=255)
    nested = pa.array([{"at": [datetime(2000, 7, 2)]}], pa.struct({"at": pa.list_(pa.timestamp("ns"))}))
    columns = {"id": pa.array([key.bytes], pa.uuid()), "d": nested, "n": pa.array([2**32 - 1], pa.uint32())}
    write("items.parquet", columns | {"none": [None], "brand": pa.array(["a"]).dictionary_encode(), "X": [1], "x": [2]})
    old = pa.table({"id": [1], "born": [datetime(2000, 7, 2)]})
    pq.write_table(old, tmp_path / "users.parquet", use_deprecated_int96_timestamps=True)
    features = {"brand": {"type": "category"}, "n": {"type": "number"}, "none": {"type": "labels"}}
    inputs = read(
        items={"source": "items.parquet", "id": "id", "features": features, "where": "year(d.at[0]) = 2000"},
        users={"source": "users.parquet", "id": "id", "features": {"born": {"type": "number"}}},
    )
    assert inputs.items == [(str(key), True, True, None, "a", 2**32 - 1, None)]
    assert inputs.users == [(1, True, 2000.5)]


@pytest.mark.slow
def test_text_files_match_by_name_under_their_titles(read, write, items):
    write("log/jan.csv", "January\nuser,item\nu,1\n")
    write("log/feb.csv", "February,,\n\nItem,stars,User\n2,5,v\n")
    write("log/mar.csv", "March\n")
    inputs = read(items=items, interactions={"source": "log", **LOG, "rating": "stars", "skip_rows": 1})
    assert [row[:3] for row in inputs.events] == [("u", "1", None), ("v", "2", 5)]


@pytest.mark.slow
def test_files_that_conflict_are_both_named(refused, write):
    write("items/a.parquet", {"id": [1], "price": [[1]]})
    write("items/b.parquet", {"id": [2], "price": [2.5]})
    write("log/a.csv", "user,item\nu,1\n")
    write("log/b.csv", "v,2\nw,1\n")
    write("users/a.csv", "id\n1\n")
    write("users/b.json", '{"id": 2}')
    write("friends/a.csv", "a,b\n1,2\n")
    write("friends/b.csv", "a,b\n1,2,3\n")
    problems = refused(
        items={"source": "items", "id": "id", "features": {"price": {"type": "number"}}},
        users={"source": "users", "id": "id"},
        interactions={"source": "log", **LOG},
        friends={"source": "friends", "user": "a", "friend": "b"},
    )
    for name in "items/a.parquet", "items/b.parquet", "log/a.csv", "log/b.csv", "users/a.csv", "users/b.json":
        assert name in problems
    assert "friends/b.csv, 1 row with more or fewer fields" in problems
    assert "friends/a.csv" not in problems


@pytest.mark.slow
def test_local_files_are_found_when_the_default_file_system_is_another(read, write, items, spark, tmp_path):
    spark.createDataFrame([("u",)], "id string").write.format("delta").save(str(tmp_path / "users"))
    log = {"source": write("log.csv", "user,item\nu,1\n"), **LOG}
    spark.conf.set("fs.defaultFS", "nowhere://cluster")
    try:
        inputs = read(items=items, users={"source": "users", "id": "id"}, interactions=log)
    finally:
        spark.conf.unset("fs.defaultFS")
    assert inputs.rows == {"items": 2, "users": 1, "interactions": 1}


def assert_read_as_locally(read, folder):
    """Write files under the URI, and read them through Spark alone."""
    times = {"1": pa.array([datetime(2000, 7, 2)], pa.timestamp("ns")), "2/2": [datetime(2000, 7, 2)]}
    tables = {f"items/{name}.parquet": {"id": [name], "at": at} for name, at in times.items()}
    for name, columns in (tables | {"users.parquet": {"id": ["é"]}}).items():
        content = pa.BufferOutputStream()
        pq.write_table(pa.table(columns), content)
        (Location(folder.removeprefix("file://")) / name).save(content.getvalue().to_pybytes())
    (Location(folder.removeprefix("file://")) / "log.csv").save("Orders\nitem,user\n1,é\n".encode("utf-16"))
    inputs = read(
        items={"source": f"{folder}/items", "format": "parquet", "id": "id", "features": {"at": {"type": "number"}}},
        users={"source": f"{folder}/users.parquet", "id": "id"},
        interactions={"source": f"{folder}/log.csv", **LOG, "skip_rows": 1, "encoding": "utf-16"},
    )
    assert [row[-1] for row in inputs.items] == [2000.5, 2000.5]
    assert (inputs.events[0][:2], inputs.users) == (("é", "1"), [("é", True)])


@pytest.mark.slow
def test_files_at_a_uri_read_as_local_ones_do(read, tmp_path):
    assert_read_as_locally(read, f"file://{tmp_path}/a b")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_files_on_s3_read_as_local_ones_do(read, s3, s3_spark, scheme):
    assert_read_as_locally(read, f"{s3.replace('s3', scheme, 1)}/a b")
