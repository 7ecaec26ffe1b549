"""Ids, duplicates and times, from typed tables."""

import random
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest

from stereostore.config import load_config
from stereostore.errors import InputError, StereostoreError
from stereostore.sources import read_inputs
from stereostore.spark.session import cluster

LOG = {"user": "user", "item": "item"}
DAY = 86_400
T = 1_700_000_000


@pytest.fixture
def items(write):
    return {"source": write("items.parquet", {"id": [1, 2]}), "id": "id"}


@pytest.fixture
def shop(write):
    """Sections whose tables hold duplicates and gaps, with their rows shuffled into some files."""

    def shop(seed, files):
        def table(name, names, rows):
            random.Random(seed).shuffle(rows)
            whole = pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])
            for part in range(files):
                write(
                    f"{name}{seed}/{part}.parquet",
                    dict(zip(names, whole.take(list(range(part, len(rows), files))).columns, strict=True)),
                )
            return f"{name}{seed}"

        products = [(1, "a|b", "$1,250.00", 1), (1, "a|b", "$1,250.00", 1), (2, "c", "N/A", 1), (2, "A", "3", 0)]
        products += [(2, None, "5", 1), (3, "", "see shop", None), (None, "z", "1", 1)]
        log = [("u", 1, 5.0, 0.1, T), ("u", 1, 2.0, 0.2, T + 1), ("u", 1, None, 0.3, T + 2), ("v", 9, 0.0, None, T)]
        log += [(None, 8, 1.0, 1.0, T), ("gone", 7, 1.0, 1.0, T + DAY)]
        friends = [("u", "w"), ("w", "u"), ("v", "v"), ("gone", "u"), ("v", "gone")]
        features = {"prix.net €": {"type": "number"}, "Genre List": {"type": "labels", "separator": "|"}}
        return {
            "items": {
                "source": table("items", ["item id", "genre list", "prix.net €", "stock"], products),
                "id": "item id",
                "available": "stock",
                "features": features,
            },
            "users": {"source": table("users", ["id"], [("u",), ("gone",), ("x",)]), "id": "id"},
            "interactions": {
                "source": table("log", ["user", "item", "stars", "spend", "at"], log),
                **LOG,
                "rating": "stars",
                "weight": "spend",
                "timestamp": "at",
            },
            "friends": {"source": table("friends", ["a", "b"], friends), "user": "a", "friend": "b"},
            "options": {"without_forgotten": lambda rows, name: rows.where(f"NOT {name} <=> 'gone'")},
        }

    return shop


@pytest.mark.parametrize(("seed", "files"), [(0, 1), pytest.param(1, 3, marks=pytest.mark.slow)])
def test_duplicates_gaps_and_forgotten_users_in_any_row_order(read, shop, seed, files):
    inputs = read(**shop(seed, files))
    assert inputs.items == [
        (1, True, True, None, ["a", "b"], 1250),
        (2, True, False, None, ["A", "c"], 5),
        (3, True, False, None, None, None),
        (9, False, False, None, None, None),
    ]
    assert inputs.users == [("u", True), ("v", False), ("w", False), ("x", True)]
    assert [row[:5] for row in inputs.events] == [
        ("u", 1, 5, 0.1, T),
        ("u", 1, 2, 0.2, T + 1),
        ("u", 1, None, 0.3, T + 2),
        ("v", 9, 0, 1, T),
    ]
    assert inputs.friends == [("u", "w"), ("w", "u")]
    assert inputs.rows == {"items": 3, "users": 2, "interactions": 4, "friends": 1}
    assert inputs.newest == datetime.fromtimestamp(T + 2, UTC)
    for note in (
        "items: 1 row with no 'item id'",
        "items: 2 ids with several rows",
        "items: 1 id with rows that disagree on 'prix.net €'",
        "'prix.net €' has 1 value that cannot be read",
        "'prix.net €' is missing in 2 rows",
        "items: 1 item with no metadata row",
        "interactions: 1 row with no 'user'",
    ):
        assert note in inputs.notes


def test_ids_come_back_exactly(read, write):
    large = 2**62 + 1
    inputs = read(
        items={"source": write("items.csv", "id\n0042\n42\n"), "id": "id"},
        interactions={"source": write("log.parquet", {"user": [large, None, 7], "item": ["0042", "42", "42"]}), **LOG},
    )
    assert [row[0] for row in inputs.items] == ["0042", "42"]
    assert inputs.events == [(7, "42", None, 1, None, True, False), (large, "0042", None, 1, None, True, False)]
    assert not inputs.timed


@pytest.mark.slow
def test_integer_and_text_ids_join_as_meant_or_are_refused(read, refused, write):
    items = {"source": write("items.csv", "id\n0042\n7\n"), "id": "id"}
    log = {"source": write("log.parquet", {"user": [1.0, 1.0, float("nan")], "item": [42, 7, 7]}), **LOG}
    assert "leading zeros" in refused(items=items, interactions=log)
    assert read(items=items | {"id_type": "integer"}, interactions=log).items == [
        (7, True, True, None),
        (42, True, True, None),
    ]
    apart = read(items=items | {"id_type": "text"}, interactions=log)
    assert [row[:2] for row in apart.items] == [("0042", True), ("42", False), ("7", True)]
    assert apart.users == [(1, False)]


@pytest.mark.slow
def test_ids_take_the_types_of_the_store_only_if_exact(read, refused, write):
    options = {"id_types": {"item": "bigint", "user": "string"}}
    users = {"source": write("users.parquet", {"id": [5]}), "id": "id"}
    inputs = read(items={"source": write("a.csv", "id\n7\n"), "id": "id"}, users=users, options=options)
    assert (inputs.items[0][0], inputs.users[0][0]) == (7, "5")
    problems = refused(items={"source": write("b.csv", "id\n007\n"), "id": "id"}, options=options)
    assert "such as '007'. The store has integer ids" in problems


def test_all_problems_are_listed_together(refused, write, caplog):
    columns = {
        "id": [1.0, 2.0**60],
        "price": ["ask", "call"],
        "size": ["1,5", "2"],
        "tags": ["a|b", "c"],
        "set": [[1], [2]],
    }
    features = {name: {"type": "number"} for name in ("price", "size", "set", "yaer")} | {"tags": {"type": "labels"}}
    problems = refused(
        items={"source": write("items.parquet", columns), "id": "id", "features": features},
        users={"source": "absent.csv", "id": "id"},
        interactions={"source": write("log.csv", "user,item,at\nu,1,01/02/2024\n"), **LOG, "timestamp": "at"},
        friends={"source": write("f.parquet", {"a": [1], "b": [2]}), "user": "a", "friend": "b", "where": "c > 1"},
    )
    for remedy in (
        "too large to be exact",
        "such as 'ask'. Under `items.features.price`",
        "`items.features.size.decimal`",
        "`items.features.tags.separator`",
        "set: a column of list",
        "no column 'yaer' (`items.features.yaer.column`)",
        "`users.source`",
        "`interactions.date_format`",
        "`friends.where`",
    ):
        assert remedy in problems
    assert len(problems.splitlines()) == 9
    assert "UNRESOLVED_COLUMN" not in caplog.text


@pytest.mark.slow
def test_a_history_or_a_row_of_labels_past_the_hard_limit_is_refused(refused, write):
    columns = {"id": [1], "tags": [list(map(str, range(100_001)))]}
    problems = refused(
        items={"source": write("items.parquet", columns), "id": "id", "features": {"tags": {"type": "labels"}}},
        interactions={"source": write("log.parquet", {"user": [7] * 1_000_001, "item": range(1_000_001)}), **LOG},
    )
    assert "1 row with over 100,000 labels" in problems
    assert "1 user with over 1,000,000 events" in problems


def test_nanosecond_times_with_no_zone_are_utc_in_any_session(read, write, spark):
    times = pa.array([datetime(2000, 7, 2)], pa.timestamp("ns"))
    source = write("log.parquet", {"user": [1], "item": [1], "at": times})
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        inputs = read(
            items={"source": source, "id": "item", "features": {"at": {"type": "number"}}},
            interactions={"source": source, **LOG, "timestamp": "at", "where": "at >= '2000-07-02'"},
        )
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    assert inputs.newest == datetime(2000, 7, 2, tzinfo=UTC)
    assert inputs.items[0][-1] == 2000.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([T * 1000, (T + DAY) * 10**9], {}),
        (["2023-11-14 22:13:20", "2023-11-15T23:13:20+01:00"], {}),
        (["14.11.2023 22:13:20", "15.11.2023 22:13:20"], {"date_format": "%d.%m.%Y %H:%M:%S"}),
        ([datetime(2023, 11, 14, 22, 13, 20), datetime(2023, 11, 15, 22, 13, 20)], {}),
    ],
)
def test_every_spelling_of_time_is_cut_at_the_same_moment(read, write, items, values, keys):
    log = {"source": write("log.parquet", {"user": [1, 2], "item": [1, 1], "at": values}), **LOG, "timestamp": "at"}
    inputs = read(items=items, interactions=log | keys, options={"as_of": datetime.fromtimestamp(T + 60, UTC)})
    assert (inputs.events, inputs.users, inputs.timed) == ([(1, 1, None, 1, T, True, False)], [(1, False)], True)


@pytest.mark.slow
def test_an_order_is_not_a_time(read, refused, write, items):
    log = {"source": write("log.parquet", {"user": [1, 1], "item": [1, 2], "n": [0, 295]}), **LOG, "timestamp": "n"}
    inputs = read(items=items, interactions=log)
    assert ([row[4] for row in inputs.events], inputs.timed, inputs.newest) == ([0, 295], False, None)
    assert "needs real times" in refused(items=items, interactions=log, options={"as_of": datetime.now(UTC)})


@pytest.mark.slow
def test_delta_is_pinned_to_one_version(spark, tmp_path):
    folder = str(tmp_path / "items")
    spark.range(2).write.format("delta").save(folder)
    spark.range(3).write.format("delta").mode("overwrite").saveAsTable("default.source_users")
    sections = {"items": {"source": folder, "id": "id"}, "users": {"source": "default.source_users", "id": "id"}}
    with cluster(spark) as handle:
        inputs = read_inputs(handle, load_config({"store": "store", **sections}))
        spark.range(5, 9).write.format("delta").mode("append").save(folder)
        spark.range(5, 9).write.format("delta").mode("append").saveAsTable("default.source_users")
        assert (inputs.items.count(), inputs.users.count(), inputs.events.count()) == (2, 3, 0)
        assert inputs.versions == {"items": "delta:0", "users": "delta:0"}
    spark.sql("DROP TABLE default.source_users")


@pytest.mark.slow
def test_views_empty_tables_and_items_that_where_takes_out(read, write, spark):
    spark.range(3).createOrReplaceTempView("source_items")
    inputs = read(
        items={"source": "source_items", "id": "id", "where": "id > 1"},
        users={"source": write("users.csv", "id,age\n"), "id": "id", "features": {"age": {"type": "number"}}},
        interactions={"source": write("log.parquet", {"user": ["u"], "item": [1]}), **LOG},
    )
    assert inputs.items == [(1, False, False, None), (2, True, True, None)]
    assert inputs.rows == {"items": 1, "users": 0, "interactions": 1}


def test_events_launch_dates_and_display_columns(read, refused, write):
    products = "id,title,since\n1,Tent,2023-11-14 22:13:20\n2,,\n2,Stove,\n"
    items = {"source": write("items.csv", products), "id": "id", "listed_at": "since", "display": ["title"]}
    actions = ["view", "buy", "buy", "return", "scroll"]
    columns = {"user": [1] * 5, "item": [1] * 5, "at": [T, T + 1, T + 1, T + 2, T], "n": [2] * 5, "did": actions}
    log = {"source": write("log.parquet", columns), **LOG, "timestamp": "at", "weight": "n", "event": "did"}
    events = {"view": {"weight": 0.25, "hides": False}, "buy": {}, "return": {"undoes": True}}
    assert "such as 'scroll'" in refused(items=items, interactions=log | {"events": events})
    inputs = read(items=items, interactions=log | {"events": events | {"scroll": {"weight": 0, "hides": False}}})
    assert [row[3:] for row in inputs.events] == [
        (0.5, T, False, False),
        (2, T + 1, True, False),
        (2, T + 1, True, False),
        (2, T + 2, True, True),
    ]
    assert [row[4:] for row in inputs.items] == [(T, {"title": "Tent"}), (None, {"title": "Stove"})]


@pytest.mark.slow
def test_a_row_dated_in_the_future_loses_its_time_and_a_past_night_sees_no_later_event(read, write, items):
    columns = {"user": [1, 2, 3, 4], "item": [1] * 4, "at": [T, T + DAY, 4_070_908_800, None]}
    log = {"source": write("log.parquet", columns), **LOG, "timestamp": "at"}
    inputs = read(items=items, interactions=log, options={"now": datetime.fromtimestamp(T + 9 * DAY, UTC)})
    assert [row[4] for row in inputs.events] == [T, T + DAY, None, None]
    assert inputs.newest == datetime.fromtimestamp(T + DAY, UTC)
    assert "1 row dated in the future" in inputs.notes
    inputs = read(items=items, interactions=log, options={"until": datetime.fromtimestamp(T, UTC)})
    assert [row[0] for row in inputs.events] == [row[0] for row in inputs.users] == [1, 4]


@pytest.mark.slow
def test_texts_and_vectors(read, refused, write):
    columns = {"id": [1, 2], "plot": [["ab", "", "c" * 10**6], None], "photo": ["[1, 2.5]", ""]}
    features = {"photo": {"type": "vector"}, "plot": {"type": "text", "max_characters": 5}}
    inputs = read(items={"source": write("items.parquet", columns), "id": "id", "features": features})
    assert [row[4:] for row in inputs.items] == [([1, 2.5], "ab cc"), (None, None)]
    columns = {"id": [1, 2, 3], "plot": ["a"] * 3, "photo": [[1], [1, 2], [float("nan")]]}
    problems = refused(items={"source": write("bad.parquet", columns), "id": "id", "features": features})
    assert "'photo' has vectors of 1 and of 2 numbers" in problems
    assert "1 value with NaN, infinity, a gap or a word, such as 'id 3'" in problems


@pytest.mark.slow
def test_a_log_that_shares_no_id_with_the_items_is_refused(refused, write, items):
    log = {"source": write("log.parquet", {"user": [1], "item": [500]}), **LOG}
    assert "no id in 'id' is in the log's 'item'" in refused(items=items, interactions=log)


@pytest.mark.slow
def test_groups_that_only_happen_to_share_a_number_with_an_item_do_not_take_it_in(read, write):
    source = write("items.parquet", {"id": [1, 2, 3, 4], "group": [None, 1.0, 7.0, 8.0]})
    inputs = read(items={"source": source, "id": "id", "variant_of": "group"})
    assert [row[3] for row in inputs.items] == [None, "1", "7", "8"]


@pytest.mark.slow
def test_pandas_and_spark_frames_are_sources(spark):
    columns = {"id": [1, 2], "size": [38, "M"], "at": pd.to_datetime(["2000-07-02", None]), "unused": [object()] * 2}
    frame = pd.DataFrame(columns).assign(brand=pd.Categorical(["a", None])).set_index("id")
    features = {"at": {"type": "number"}, "brand": {"type": "category"}, "size": {"type": "category"}}
    log = spark.sql("SELECT 'u' AS user, 2 AS item")
    sections = {"items": {"source": frame, "id": "id", "features": features}, "interactions": {"source": log, **LOG}}
    with cluster(spark) as handle:
        inputs = read_inputs(handle, load_config({"store": "store", **sections}))
        rows = sorted(map(tuple, inputs.items.select("item_id", "f0", "f1", "f2").collect()))
        assert rows == [(1, 2000.5, "a", "38"), (2, None, None, "M")]
        assert inputs.events.first()[:2] == ("u", 2)
        with pytest.raises(InputError, match="try_cast"):
            read_inputs(handle, load_config({"store": "store", "items": sections["items"] | {"where": "size > 1"}}))


@pytest.mark.slow
def test_a_table_that_cannot_travel_in_time_is_read_once(spark):
    spark.range(2).write.format("delta").mode("overwrite").saveAsTable("default.source_log")
    spark.sql("CREATE VIEW default.source_masked AS SELECT 'x' AS user, id AS item FROM default.source_log")
    log = {"source": "default.source_masked", **LOG}
    with cluster(spark) as handle:
        config = load_config({"store": "store", "items": {"source": log["source"], "id": "item"}, "interactions": log})
        inputs = read_inputs(handle, config)
        assert (inputs.events.count(), inputs.versions["interactions"]) == (2, "unversioned")
        assert "InMemory" in inputs.events._jdf.queryExecution().optimizedPlan().toString()
    spark.sql("DROP VIEW default.source_masked")
    spark.sql("DROP TABLE default.source_log")


@pytest.mark.slow
def test_a_fault_of_the_machine_is_not_an_input_error(spark):
    def full_disk(batches):
        raise OSError("File too large")

    frame = spark.range(1).mapInArrow(full_disk, "id long")
    with cluster(spark) as handle, pytest.raises(StereostoreError, match="Spark failed") as caught:
        read_inputs(handle, load_config({"store": "store", "items": {"source": frame, "id": "id"}}))
    assert not isinstance(caught.value, InputError)
