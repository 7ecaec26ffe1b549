"""Text files, as publishers, spreadsheets and people write them."""

import gzip

import pytest

from stereostore.config import load_config
from stereostore.errors import InputError
from stereostore.sources.paths import check_paths

FEATURES = {"brand": {"type": "category"}, "price": {"type": "number"}}
CLEAN = "id,brand,price\n1,Café,4.5\n2,Acme,3\n"
ROWS = [("1", True, True, None, "Café", 4.5), ("2", True, True, None, "Acme", 3)]


def items(source, **keys):
    return {"source": source, "id": "id", "features": FEATURES} | keys


def test_a_saved_csv_with_quotes_line_breaks_and_empty_rows(read, write):
    text = '\ufeffID , Brand,Price,\r\n1,"say ""hi"",\r\nC:\\",4.5,\r\n\r\n  \r\n,,,\r\n'
    text += "#2,Acme,3,\r\nid,brand,price,\r\n3,x,N/A,"
    inputs = read(items=items(write("export [2]/Items.CSV", text), where="price > 4 OR brand = 'Acme'"))
    assert inputs.items == [("1", True, True, None, 'say "hi", C:\\', 4.5), ("#2", *ROWS[1][1:])][::-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN.replace(",", ";"), {"delimiter": ";"}),
        (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        ("Our items,,\n,,\n\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.partition("\n")[2], {"columns": ["id", "brand", "price"]}),
        (CLEAN + "3,Smith, Jones,5\n", {"bad_rows": "skip"}),
        (CLEAN.replace("\n", "\r\n", 1), {"line_end": "\n"}),
        (CLEAN + "Total,,7.5\n", {"where": "id != 'Total'"}),
    ],
)
def test_the_key_that_a_refusal_names_settles_it(read, refused, write, content, keys):
    source = write("items.csv", content)
    assert f"`items.{next(iter(keys))}" in refused(items=items(source))
    assert read(items=items(source, **keys)).items == ROWS


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        'id,price,brand\n1,4.5,"Café\n2,3,Acme\n',
        'id,brand,price\n1,"Café,4.5\n2,Acme",3\n',
        'id, brand, price\n1, "Café, 4.5\n2, Acme", 3\n',
        'id,price,brand\n1, 4.5, "Café\n2, 3, Acme\n',
        'id,brand,price\r\n1,"Café,4.5\r\n2,"Acme",3\r\n',
    ],
)
def test_a_stray_quote_never_swallows_a_row(read, refused, write, text):
    source = write("items.csv", text)
    assert "`items.quote: ''`" in refused(items=items(source))
    assert [row[-1] for row in read(items=items(source, quote="")).items] == [4.5, 3]


@pytest.mark.slow
def test_prose_over_two_lines_is_one_value(read, write):
    source = write("items.csv", 'id,price,brand\n1,4.5,"Warm, dry\nlight, small, cheap"\n')
    assert read(items=items(source)).items[0][-2] == "Warm, dry light, small, cheap"


@pytest.mark.slow
def test_where_compares_text_as_numbers_and_passes_over_blanks_and_skipped_rows(read, write):
    source = write("items.csv", CLEAN + "3,Smith, Jones,5\n4,b,N/A\n5,price > 4,9\n")
    where = "4 < Price AND `price` BETWEEN 1 AND 99 AND brand != 'price > 4'"
    assert read(items=items(source, where=where, bad_rows="skip")).items == ROWS[:1]


@pytest.mark.slow
def test_what_sparks_own_writer_wrote_reads_back(read, spark, tmp_path):
    brands = ['12" pan', 'size 12"', '"Nimbus", a lamp', "a\\b"]
    frame = spark.createDataFrame([(str(n), brand, 1.0) for n, brand in enumerate(brands)], ["id", "brand", "price"])
    frame.coalesce(1).write.csv(str(tmp_path / "items"), header=True)
    assert [row[-2] for row in read(items=items("items")).items] == brands


@pytest.mark.slow
def test_a_backslash_past_the_start_of_a_file_is_refused_until_it_is_declared(read, refused, write):
    source = write("items.csv", CLEAN + f"3,{'a' * 999},1\n" * 300 + '4,"12\\" pan",1\n')
    assert "`items.escape: '\\'`" in refused(items=items(source))
    assert read(items=items(source, escape="\\")).items[-1][-2] == '12" pan'


@pytest.mark.slow
def test_nulls_written_as_text_are_no_ids_and_no_groups(read, write):
    goods = {"source": write("items.csv", "id,group\nNA,NULL\nb,\\N\nc,g\n"), "id": "id", "variant_of": "group"}
    log = {"source": write("log.csv", "user,item\nnan,b\nNULL,c\n\\N,NA\nu,NA\n"), "user": "user", "item": "item"}
    inputs = read(items=goods, interactions=log | {"null_values": ["NULL", "\\N"]})
    assert [(row[0], row[3]) for row in inputs.items] == [("NA", None), ("b", None), ("c", "g")]
    assert inputs.users == [("nan", False), ("u", False)]
    assert "2 rows with no 'user'" in inputs.notes


@pytest.mark.slow
def test_messages_name_the_file_the_column_and_an_example(refused, write):
    problems = refused(
        items={"source": write("a.csv", "isbn,stock\n9.78E+12,plenty\n"), "id": "isbn", "available": "stock"},
        users={"source": write("b.json", "{u'id': 1}\n"), "id": "id"},
        interactions={"source": write("c.json", b'{"u": 1, "i": 1}\n{"u": "\xe9", "i": 1}'), "user": "u", "item": "i"},
        friends={"source": write("d.csv", "a,b\n1,many\n"), "user": "a", "friend": "b", "where": "b > 4"},
    )
    assert "in a.csv, 'isbn' has 1 id that a spreadsheet has rounded, such as '9.78E+12'" in problems
    assert "such as 'plenty'. List the values that mean available in `items.available_values`" in problems
    assert "b.json has no column 'id' (`users.id`). Its lines are not JSON" in problems
    assert "in c.json, 1 row not in UTF-8. Set `interactions.encoding`" in problems
    assert "try_cast(price AS double)" in problems


@pytest.mark.slow
def test_names_and_values_that_spark_would_expand_stay_text(read, write):
    name = "${env:HOME}"
    source = write("items.csv", f"id,{name}\n1,{name}\n2,x\n")
    goods = {"source": source, "id": "id", "features": {name: {"type": "category"}}, "display": [name]}
    nested = {"source": write("log.parquet", {"d": [{name: "1", "u": name}]}), "user": "d.u", "item": f"d.{name}"}
    inputs = read(items=goods, interactions=nested | {"where": f"d.u = '{name}'"})
    assert inputs.items[0] == ("1", True, True, None, {name: name}, name)
    assert inputs.events[0][:2] == (name, "1")


def test_a_mark_that_may_divide_thousands_needs_another_value_or_the_config_to_settle_it(read, refused, write):
    source = write("items.csv", "id;brand;price\n1;a;1.250\n2;b;980\n")
    features = FEATURES | {"price": {"type": "number", "decimal": ","}}
    assert "such as '1.250'. Set `items.features.price.decimal`" in refused(items=items(source, delimiter=";"))
    assert [row[-1] for row in read(items=items(source, delimiter=";", features=features)).items] == [1250, 980]
    settled = read(items=items(write("items.csv", 'id,brand,price\n1,a,"1,250"\n2,b,9.5\n')))
    assert ([row[-1] for row in settled.items], settled.notes) == ([1250, 9.5], "")


@pytest.mark.slow
def test_a_spreadsheets_day_numbers_are_refused_until_they_are_declared(read, refused, write):
    source = write("log.csv", "Item Id,user,released\n1,u,36709\n")
    log = {"source": source, "user": "user", "item": "item_id", "timestamp": "released"}
    goods = items(source, id="item_id", features={"released": {"type": "number"}})
    problems = refused(items=goods, interactions=log)
    assert "`items.features.released.date_format`" in problems
    assert "`interactions.date_format: spreadsheet`" in problems
    dated = {"date_format": "spreadsheet"}
    inputs = read(items=goods | {"features": {"released": {"type": "number"} | dated}}, interactions=log | dated)
    assert (inputs.items[0][-1], inputs.newest.date().isoformat()) == (2000.5, "2000-07-02")


@pytest.mark.slow
def test_broken_files_are_named(refused, write):
    write("parts/a.csv", CLEAN)
    write("parts/b.csv.gz", gzip.compress(CLEAN.encode())[:-12])
    problems = refused(
        items=items("parts"),
        users={"source": write("users.parquet", b"not Parquet"), "id": "id"},
        interactions={"source": write("log.jsonl", '{"u": 1, "i": 1}\n{"u": 2, '), "user": "u", "item": "i"},
        friends={"source": "no.such_table", "user": "a", "friend": "b"},
    ).splitlines()
    assert sorted(line.partition(":")[0] for line in problems) == ["friends", "interactions", "items", "users"]


def test_nested_json_and_labels_in_a_table_of_their_own(read, write):
    lines = '{"id": "01", "details": {"Brand Name": "Acme"}, "cast": [{"name": "Ann"}]}\n{"id": "02"}\n'
    features = {
        "brand": {"type": "category", "column": "details.brand name"},
        "cast": {"type": "labels", "column": "cast.name"},
        "tag": {"type": "labels"},
    }
    join = {"source": write("tags.dat", "01::b\n01::a\n01::b\n"), "delimiter": "::", "columns": ["film", "tag"]}
    source = write("items.json.gz", gzip.compress(lines.encode()))
    inputs = read(items=items(source, features=features, joins=[join | {"id": "film", "features": ["tag"]}]))
    assert inputs.items == [("01", True, True, None, "Acme", ["Ann"], ["a", "b"]), ("02", True, True, *[None] * 4)]
    assert inputs.users == inputs.events == []


@pytest.mark.slow
def test_json_whose_keys_differ_only_in_case_and_json_arrays(read, refused, write):
    source = write(
        "items.jsonl",
        '{"id": 1, "d": {"brand": "Café"}, "price": 4.5}\n{"id": 2, "d": {"Brand": "Acme", "size": 1}, "Price": "$3"}',
    )
    features = FEATURES | {"brand": {"type": "category", "column": "d.brand"}}
    assert read(items=items(source, features=features)).items == ROWS
    log = {"source": source, "user": "id", "item": "d.brand"}
    assert [row[1] for row in read(items=items(source, id="d.brand", features={}), interactions=log).events] == [
        "Café",
        "Acme",
    ]
    assert read(items=items(source, features=features, columns=["id", "d", "price"])).items == ROWS
    source = write("items.json", '[\n{"id": "1",\n"brand": "Café", "price": 4.5}\n]')
    assert "`items.multiline: true`" in refused(items=items(source))
    assert read(items=items(source, multiline=True)).items == ROWS[:1]


def test_wrong_paths_show_without_spark(tmp_path, write):
    sections = {
        "items": {"source": str(tmp_path / "absent.parquet"), "id": "id"},
        "users": {"source": str(tmp_path / write("u.user", "1|24")), "id": "id"},
        "interactions": {"source": "main.shop.orders", "user": "u", "item": "i"},
        "friends": {"source": "s3://bucket/friends", "user": "u", "friend": "f"},
    }
    with pytest.raises(InputError) as caught:
        check_paths(load_config({"store": "store", **sections}))
    absent, unknown = caught.value.problems
    assert "absent.parquet" in absent
    assert "`users.delimiter`" in unknown


@pytest.mark.slow
def test_returned_quantities_as_accountants_write_them(read, write):
    source = write("log.csv", "user,item,n\na,1,(2)\nb,1,3-\nc,1,4\n")
    log = {"source": source, "user": "user", "item": "item", "weight": "n"}
    assert [row[3] for row in read(items={"source": source, "id": "item"}, interactions=log).events] == [-2, -3, 4]
