import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereostore.config.features import CategorySpec, LabelsSpec, LocationSpec, NumberSpec, TextSpec, VectorSpec
from stereostore.errors import InputError
from stereostore.values import parse, source_columns, typed


def parsed(spec, values):
    return typed({"x": spec}, pa.table({"x": values}))["x"].to_pylist()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$1,250.00", 1250),
        (" 1 250.5 € ", 1250.5),
        ("₹1,25,000", 125_000),
        ("US$ 3", 3),
        ("100.00 SEK", 100),
        ("-$4.50", -4.5),
        ("($4.50)", -4.5),
        ("−1.5e3", -1500),
        ("１２．５", 12.5),
        ("1995-01-01", 1995),
        ("01-Jan-1995", 1995),
        ("July 2, 2000", 2000.5),
        ("2000/07/02 0:00", 2000.5),
        ("2000-07-02T02:00:00+02:00", 2000.5),
    ],
)
def test_numbers_prices_and_dates(text, value):
    assert parsed(NumberSpec(), [text]) == [value]


def test_what_is_unclear_is_missing_and_never_guessed():
    texts = ["N/A", "", None, "inf", "1e999", "$10 - $20", "12 kg", "(1995)", "10²"]
    texts += ["01/02/2024", "31/01/2024", "1.2.24", ".a-box{margin:0 14px}"]
    assert parsed(NumberSpec(), texts) == [None] * len(texts)


@pytest.mark.parametrize(
    ("options", "values", "expected"),
    [
        ({"decimal": ","}, ["1.250", "1,250", "1.234,5"], [1250, 1.25, 1234.5]),
        ({"date_format": "%d/%m/%Y"}, ["02/07/2000", "7"], [2000.5, None]),
        ({"date_format": "%Y%m%d"}, [20000702], [2000.5]),
        ({"date_format": "spreadsheet"}, [36709], [2000.5]),
        ({"pattern": r"\((\d{4})\)$"}, ["2001 (1968) ", "Untitled"], [1968, None]),
        ({"missing": [-1, "free"]}, ["-1.0", "free", "2"], [None, None, 2]),
        ({}, [float("nan"), float("-inf"), 1.5], [None, None, 1.5]),
        ({}, [Decimal("19.99")], [19.99]),
        ({}, [date(2000, 7, 2), None], [2000.5, None]),
        ({}, pa.array([datetime(2000, 7, 2, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo")), [2000.5]),
    ],
)
def test_number_options_and_types(options, values, expected):
    assert parsed(NumberSpec(**options), values) == expected


@pytest.mark.parametrize("text", ["12,5", "0,250", "1.234,5"])
def test_a_decimal_comma_is_refused_until_it_is_declared(text):
    with pytest.raises(InputError, match="set `decimal`"):
        parsed(NumberSpec(), ["1", text])


def test_negative_zero_is_zero():
    assert str(parsed(NumberSpec(), [-0.0]) + parsed(NumberSpec(), ["-0"])) == "[0.0, 0.0]"


def test_labels_are_clean_distinct_and_sorted_in_every_layout():
    expected = [["<b>", "Café"], None, None]
    assert parsed(LabelsSpec(separator="|", missing=["(none)"]), ["Cafe\u0301 |<b>|Café|", "(none)", None]) == expected
    assert parsed(LabelsSpec(), [["Café", None, "<b>"], [], None]) == expected
    assert parsed(LabelsSpec(), ["['Café', '<b>']", "[]", ""]) == expected
    assert parsed(LabelsSpec(), ["[new] [sale]", "a|b"]) == [["[new] [sale]"], ["a|b"]]
    assert parsed(LabelsSpec(separator="|"), ["[new]", "[new]|a", "['a']"]) == [["[new]"], ["[new]", "a"], ["a"]]
    flags = pa.table({"café": ["Yes", "0", None], "<b>": [1.0, 0.0, None]})
    assert typed({"x": LabelsSpec(flags=["Café", "<b>"])}, flags)["x"].to_pylist() == expected


@pytest.mark.parametrize(
    "text",
    [
        '["red", "sea blue", null]',
        "['red' 'sea blue']",
        "['red'\n 'sea blue']",
        "array(['red', 'sea blue'], dtype=object)",
        "[np.str_('red'), np.str_('sea blue')]",
        "[u'red', u'sea blue', None]",
        "[['red'], ['sea blue']]",
        "('red', 'sea blue')",
        "{'red', 'sea blue'}",
        '{red,"sea blue",NULL}',
        "[red, sea blue, NULL]",
        "[red, 'sea blue']",
    ],
)
@pytest.mark.parametrize("separator", [None, ","])
def test_lists_as_other_tools_print_them(text, separator):
    assert parsed(LabelsSpec(separator=separator), [text, "{}", "[1 20]"]) == [["red", "sea blue"], None, ["1", "20"]]


@pytest.mark.parametrize(
    "text", ['[{"name": "red", "new": true}]', "[{u'name': u'red', 'new': True}]", "[{'name': red, 'new': true}]"]
)
def test_fields_of_dicts_as_other_tools_print_them(text):
    assert parsed(LabelsSpec(column="x.name"), [text]) == [["red"]]
    assert parsed(CategorySpec(column="x.new"), [text[1:-1]]) == ["true"]


def test_an_escaped_separator_and_an_html_entity_divide_nothing():
    assert parsed(LabelsSpec(separator=","), ["Pans\\, pots, Gifts"]) == [["Gifts", "Pans, pots"]]
    assert parsed(LabelsSpec(separator=";"), ["Ash &amp; Oak;R&B;Pop"]) == [["Ash &amp; Oak", "Pop", "R&B"]]


@given(st.datetimes(), st.sampled_from(["", "Z", "+05:30"]), st.sampled_from("T "))
def test_iso_times_are_the_same_on_the_fast_path(moment, zone, mark):
    text = moment.isoformat(mark) + zone
    assert parsed(NumberSpec(), [text, None]) == parsed(NumberSpec(), [text, "never"])


def test_text_is_cut_at_the_limit():
    spec = TextSpec(max_characters=5, missing=["tbd"])
    assert parsed(spec, ["né 😀 and more", " ", "tbd", None]) == ["né 😀", None, None, None]
    assert parsed(spec, [["a", None, "b"], [], None]) == ["a b", None, None]
    assert parsed(spec, [1984.0, float("nan")]) == ["1984", None]


def test_vectors_in_every_layout():
    expected = [[0.5, -2], None, None]
    for column in ([[0.5, -2], [], None], ["[0.5, -2]", "[]", None], ["[ 5.e-01\n -2.]", "", "NULL"]):
        assert parsed(VectorSpec(), column) == expected
    assert parsed(VectorSpec(), pa.array([[1, 2], None], pa.list_(pa.int8(), 2))) == [[1, 2], None]
    assert parsed(VectorSpec(), [None]) == parsed(VectorSpec(), pa.nulls(1, pa.list_(pa.float64()))) == [None]


@pytest.mark.parametrize("column", [[[1], [float("nan")]], [[1], [None]], [[1], [1e99]], ["[1]", "[1 ... 2]"]])
def test_a_vector_that_is_not_finite_numbers_is_refused(column):
    with pytest.raises(InputError, match="x: the vector in row 2"):
        parsed(VectorSpec(), column)


def test_categories():
    assert parsed(CategorySpec(), ["u'free'", "'free'", "'til 9"]) == ["free", "free", "'til 9"]
    assert parsed(CategorySpec(), ["NA", " PG\u00a013 ", ""]) == ["NA", "PG 13", None]
    assert parsed(CategorySpec(), [7.0, float("nan")]) == parsed(CategorySpec(), [7, None]) == ["7", None]
    assert parsed(CategorySpec(lowercase=True), pa.array(["Red", "RED"]).dictionary_encode()) == ["red", "red"]


def test_a_location_needs_both_coordinates_in_range():
    raw = pa.table({"lat": ["40.5", "91", None], "lon": [-73.0, 0.0, 5.0]})
    assert typed({"x": LocationSpec(columns=("lat", "lon"))}, raw)["x"].to_pylist() == [[40.5, -73], None, None]


def test_nested_fields_dotted_names_and_absent_columns():
    specs = {
        "brand": CategorySpec(column="details.brand"),
        "cast": LabelsSpec(column="cast.name"),
        "crew": LabelsSpec(column="crew.name"),
        "size.cm": NumberSpec(),
        "absent": LabelsSpec(),
    }
    row = {"Details": {"Brand": "Acme"}, "cast": [{"name": "Ann"}], "crew": '[{"name": "Bo"}]', "size.cm": 3}
    table = typed(specs, pa.Table.from_pylist([row, {}]))
    assert source_columns(specs) == ["details.brand", "cast.name", "crew.name", "size.cm", "absent"]
    assert table.to_pylist() == [
        {"brand": "Acme", "cast": ["Ann"], "crew": ["Bo"], "size.cm": 3, "absent": None},
        dict.fromkeys(specs),
    ]
    assert typed({}, table).num_rows == 2


def test_a_wrong_type_names_the_feature():
    with pytest.raises(InputError, match=r"x: a column of list.* cannot be read as `type: number`"):
        parsed(NumberSpec(), [[1, 2]])


@given(
    st.lists(st.none() | st.text("0159.,-+e$ |[]{}'naif", max_size=6) | st.floats().map(str) | st.text(), max_size=6)
)
def test_a_value_is_read_the_same_in_any_batch(texts):
    def read(spec, column):
        return parse("x", spec, [column]).values.to_pylist()

    for spec in (
        NumberSpec(),
        NumberSpec(decimal=","),
        CategorySpec(),
        LabelsSpec(),
        LabelsSpec(separator="|"),
        TextSpec(),
        VectorSpec(),
    ):
        alone = [read(spec, pa.array([text], pa.string()))[0] for text in texts]
        assert read(spec, pa.array(["[1]", *texts], pa.string()))[1:] == alone
        assert read(spec, pa.array(["x", *texts], pa.string())[1:]) == alone


def test_parsing_and_path_checks_need_no_spark():
    code = "import sys, stereostore.values, stereostore.sources.paths; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
