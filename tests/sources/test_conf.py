import gzip
import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from stereostore.config import load_config
from stereostore.config.schema import schema
from stereostore.sources import read_inputs
from stereostore.spark.session import cluster

CONF = Path(__file__).parents[2] / "conf"
ANIMATED = ["Animation", "Children's", "Comedy"]

# The rows of each table, the year of the newest interaction, and one item with some of its features.
EXPECTED = {
    "ml-100k": ([1682, 943, 100_000], 1998, "1", {"genres": ANIMATED, "released": 1995}),
    "ml-1m": ([3883, 6040, 487_650], 2003, "1", {"genres": ANIMATED, "year": 1995}),
    "ml-latest-small": ([9742, 100_836], 2018, "1", {"tag": ["fun", "pixar"], "year": 1995}),
    "amazon-2018": ([1547, 2972], 2018, "B001H53QE4", {"category": ["Gift Cards"], "price": 1250}),
    "amazon-2023": ([1137, 10], 2023, "B001GXRQW0", {"store": "Amazon", "price": None}),
    "gowalla": ([21_509, 138_957, 15_021], 2010, "23261", {"place": pytest.approx([40.6438845, -73.7828064])}),
    "imdb-5000": ([4919], None, "http://www.imdb.com/title/tt0499549/?ref_=fn_tt_tt_1", {"budget": 237e6}),
}


def test_the_schema_is_current():
    current = json.loads((CONF / "schema.json").read_text(encoding="utf-8"))
    assert current == schema(), "run: python -m stereostore.config.schema > conf/schema.json"


@pytest.mark.parametrize("name", sorted(path.stem for path in CONF.glob("*.yml")))
def test_the_configs_fit_the_schema(name):
    jsonschema.validate(yaml.safe_load((CONF / f"{name}.yml").read_bytes()), schema())
    assert load_config(CONF / f"{name}.yml").store == f"stores/{name}"


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_the_configs_read_the_publishers_files(spark, tmp_path, public_data, name):
    rows, year, item, values = EXPECTED[name]
    (tmp_path / "data").symlink_to(public_data / "raw")
    config = load_config(shutil.copy(CONF / f"{name}.yml", tmp_path))
    with cluster(spark) as handle:
        inputs = read_inputs(handle, config)
        row = inputs.items.where(inputs.items.item_id == item).first()
    found = dict(zip(config.features["item"], row[5:], strict=True))
    assert list(inputs.rows.values()) == rows
    assert (inputs.newest and inputs.newest.year) == year
    assert {feature: found[feature] for feature in values} == values


GA4_ITEMS = [
    {"item_id": id, "item_name": "Mug", "item_brand": "Elm", "item_category": "(not set)", "price": 4} for id in "ab"
]
GA4_EVENTS = [("page_view", []), ("view_item", GA4_ITEMS[:1]), ("purchase", GA4_ITEMS)]

# Invented files in each shop's layout; the id, availability and group of each item; the item and weight of each event.
SHOPS = {
    "shopify": (
        {
            "products_export_1.csv": "Handle,Title,Body (HTML),Vendor,Type,Tags,Variant SKU,Variant Price,Status\n"
            'cap,Cap,"<p>Warm, soft\nwool</p>",Elm,Hat,"red, wool",a,9.00,active\ncap,,,,,,b,9.00,\ncap,,,,,,,,\n'
            "mug,Mug,,Elm,Cup,,c,4.00,draft\n",
            "orders_export_1.csv": "Email,Created at,Lineitem quantity,Lineitem sku\nu,2026-01-31 10:00:00 -0500,2,b\n",
        },
        [("a", True, "cap"), ("b", False, "cap"), ("c", False, "mug")],
        [("b", 2)],
    ),
    "woocommerce": (
        {
            "wc-product-export-1.csv": "\ufeffSKU,Name,Published,In stock?,Regular price,Categories,Tags,Parent\n"
            'a,Cap,1,1,,"Hats\\, caps",,\nb,Red cap,1,backorder,9,,,a\nc,Mug,1,0,4,Cups,,\nd,Jug,-1,1,4,Cups,,\n',
            "orders.csv": "Customer,SKU,Quantity,Date\nu,b,1,2026-01-31 10:00\n",
        },
        [("a", True, "a"), ("b", True, "a"), ("c", False, None)],
        [("b", 1)],
    ),
    "google-merchant": (
        {
            "feed.tsv": "id\ttitle\tdescription\tlink\tavailability\tprice\tbrand\tproduct type\titem group id\n"
            'a\t12" pan\t\t\tin stock\t9.00 SEK\tElm\tHome > Pans\tg\nb\tPot\t\t\tout_of_stock\t4.00 SEK\tElm\t\t\n'
        },
        [("a", True, "g"), ("b", False, None)],
        [],
    ),
    "ga4": (
        {
            "events_20260131.json": "\n".join(
                json.dumps(
                    {
                        "event_name": name,
                        "event_timestamp": f"177000000{n}000000",
                        "user_pseudo_id": "1.50",
                        "items": items,
                    }
                )
                for n, (name, items) in enumerate(GA4_EVENTS)
            )
        },
        [("a", True, None), ("b", True, None)],
        [("a", 0.2), ("a", 1), ("b", 1)],
    ),
    "online-retail": (
        {
            "Online Retail.csv": "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID\n"
            "1,1A,£5 JUG,6,12/1/2010 8:26,2.5,7\n1,POST,POSTAGE,1,12/1/2010 8:26,9,7\n"
            "C2,1A,£5 JUG,-2,12/20/2010 9:00,2.5,7\n3,1A,lost,-9,12/21/2010 9:00,0,\n".encode("cp1252")
        },
        [("1A", True, None)],
        [("1A", 6), ("1A", -2)],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHOPS)
def test_the_configs_read_each_shops_layout(read, write, tmp_path, name):
    files, items, events = SHOPS[name]
    for file, content in files.items():
        write(f"data/{name}/{file}", content)
    inputs = read(shutil.copy(CONF / f"{name}.yml", tmp_path))
    assert [(row[0], row[2], row[3]) for row in inputs.items] == items
    assert [(row[1], row[3]) for row in inputs.events] == events


@pytest.mark.slow
def test_an_archive_that_was_unpacked_is_read_once(read, write, tmp_path):
    visits = b"0\t2010-10-19T23:55:27Z\t30.2\t-97.7\t5\n"
    write("data/gowalla/loc-gowalla_totalCheckins.txt", visits)
    write("data/gowalla/loc-gowalla_totalCheckins.txt.gz", gzip.compress(visits))
    write("data/gowalla/loc-gowalla_edges.txt", "0\t1\n")
    assert read(shutil.copy(CONF / "gowalla.yml", tmp_path)).rows == {"items": 1, "interactions": 1, "friends": 1}


@pytest.mark.slow
def test_a_flag_on_a_products_first_row_holds_for_its_other_rows(read, write):
    source = write("products.csv", "Handle,Published,Size\ncap,true,S\ncap,,M\nmug,,S\n")
    inputs = read(items={"source": source, "id": "Handle", "available": "Published"})
    assert [row[2] for row in inputs.items] == [True, False]
