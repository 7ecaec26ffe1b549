import json
from datetime import datetime
from itertools import pairwise, product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from stereostore import synthetic
from stereostore.config.features import DEFAULT_ENCODER
from stereostore.sources.draft import draft_config
from stereostore.sources.guesses import features
from stereostore.spark.session import cluster


@pytest.fixture
def draft(spark, tmp_path):
    def draft(*tables):
        with cluster(spark):
            return draft_config(spark, *tables, folder=tmp_path)

    return draft


def test_the_draft_reads_as_it_is_and_says_what_it_left_out(draft, tmp_path, write, read):
    header = "Title;productId;genres;price: net;vote_count;plot;lat;lon;brand_id;In Stock\n"
    rows = (
        f"Café {n};{n:04};{'ab'[n % 2]}|{'cde'[n % 3]};{n},5;{n * 7};"
        f"a long tale of what came to pass in {n};1;{n};{n % 3};yes\n"
        for n in range(20)
    )
    items = tmp_path / write("data/items.csv", (header + "".join(rows)).encode("cp1252"))
    log = {"customer": [1], "product_id": ["0003"], "stars": [4], "bought_at": ["2024-01-31"], "comment": ["fine"]}
    text = draft(items, tmp_path / write("data/log.parquet", log))
    config = yaml.safe_load(text)
    assert config["items"]["features"] == {
        "Title": {"type": "text"},
        "plot": {"type": "text"},
        "location": {"type": "location", "columns": ["lat", "lon"]},
        "genres": {"type": "labels", "separator": "|"},
        "price: net": {"type": "number", "decimal": ","},
        "brand_id": {"type": "category"},
    }
    assert config["items"]["source"] == "data/items.csv"
    assert config["items"]["display"] == ["Title"]
    assert "vote_count: it comes from past activity" in text
    inputs = read(tmp_path / write("draft.yml", text))
    assert inputs.items[3][:8] == ("0003", True, True, None, {"Title": "Café 3"}, "Café 3", "0", ["b", "c"])
    assert inputs.events == [(1, "0003", 4, 1, 1706659200, True, False)]


def guess(name, values):
    specs, reasons = features({name: pa.array(values)}, "item")
    return specs.get(name) or reasons[name]


def test_features_that_a_name_or_a_mark_would_mistake():
    assert guess("maker", ["Ash &amp; Oak", "Elm"] * 5) == {"type": "category"}
    assert guess("age_rating", [6, 12] * 5) == {"type": "number"}
    assert guess("out", ["12/20/2010", "1/2/2011"] * 5) == {"type": "number", "date_format": "%m/%d/%Y"}
    assert "either order" in guess("out", ["12/10/2010", "1/2/2011"] * 5)
    assert guess("photo", [[0.5, 1.0], [0.25, 2.0]]) == {"type": "vector"}


def test_only_many_labels_that_are_words_get_an_encoder():
    words = ["".join(letters) for letters in product("abcdefg", repeat=3)]

    def encoder(name, labels):
        return guess(name, [list(pair) for pair in pairwise(labels)]).get("encoder")

    assert encoder("keywords", words) == DEFAULT_ENCODER
    assert encoder("keywords", words[:20]) is None
    assert encoder("actors", [f"Ann {word.title()}" for word in words]) is None
    assert encoder("tags", [f"tag-{n}" for n in range(300)]) is None


@pytest.mark.slow
def test_one_file_of_sales_under_a_title(draft, tmp_path, write, read):
    lines = (
        f"{n // 2};A{n % 4};Jug {'abcd'[n % 4]};2;3/{n + 1}/2011 8:05;{n % 5};{'UF'[n % 3 > 0]}\n" for n in range(20)
    )
    header = "Sales report\nInvoiceNo;StockCode;Description;Quantity;InvoiceDate;CustomerID;Country\n"
    sales = tmp_path / write("sales.csv", header + "".join(lines))
    text = draft(sales, sales)
    items, log = map(yaml.safe_load(text).get, ("items", "interactions"))
    assert (items["id"], items["features"]) == ("StockCode", {"Description": {"type": "text"}})
    assert (log["user"], log["item"], log["date_format"]) == ("CustomerID", "StockCode", "%m/%d/%Y %H:%M")
    assert read(tmp_path / write("draft.yml", text)).rows == {"items": 4, "interactions": 20}


@pytest.mark.slow
def test_ids_are_tested_against_each_other(draft, tmp_path, write, read):
    array = json.dumps([{"ID": 100 + n, "ref": f"r{n}"} for n in range(5)], indent=1)
    items = tmp_path / write("items.json", array)
    columns = {"user": [1, 2], "what": ["r1", "r2"], "when": [datetime(2026, 1, 1)] * 2, "action": ["view", "buy"]}
    text = draft(items, tmp_path / write("log.parquet", columns))
    assert "their values agree, but their names are unclear" in text
    inputs = read(tmp_path / write("draft.yml", text))
    assert [(row[1], row[5]) for row in inputs.events] == [("r1", False), ("r2", True)]
    assert inputs.timed
    other = tmp_path / write("other.parquet", {"user": [1], "item": ["z"]})
    assert "none of its values is in the log's `item`" in draft(items, other)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "items", "left_out"),
    [
        (["imdb-5000/movie_metadata.csv"], 4919, "num_voted_users"),
        (["amazon-2018/meta_Gift_Cards.json.gz", "amazon-2018/Gift_Cards_5.json.gz"], 1547, "also_buy"),
        (["ml-100k/u.item"], 1682, "column2"),
    ],
)
def test_drafts_of_public_files_read(draft, tmp_path, write, read, public_data, files, items, left_out):
    text = draft(*(public_data / "raw" / file for file in files))
    assert left_out in text
    assert left_out not in yaml.safe_load(text)["items"]["features"]
    assert read(tmp_path / write("draft.yml", text)).rows["items"] == items


@pytest.mark.slow
def test_the_draft_of_the_generated_shop_needs_no_download(draft, tmp_path):
    for name, table in synthetic.catalogue(items=300, users=400, interactions=4000).items():
        pq.write_table(table, tmp_path / f"{name}.parquet")
    text = draft(*(tmp_path / f"{name}.parquet" for name in ("items", "interactions", "users")))
    config = yaml.safe_load(text)
    assert set(config["items"]["features"]) == {"activities", "tags", "brand", "price"}
    assert set(config["users"]["features"]) == {"age", "club"}
    assert list(config["interactions"].values())[1:] == ["user_id", "item_id", "timestamp", "rating"]
    assert DEFAULT_ENCODER not in text
    assert "Check" not in text
