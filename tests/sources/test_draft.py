import pytest
import yaml

from stereostore.sources.draft import draft_config


def test_the_draft_reads_as_it_is_and_says_what_it_left_out(spark, tmp_path, write, read):
    header = "Title;productId;genres;price: net;vote_count;plot;lat;lon;brand_id;In Stock\n"
    rows = (
        f"Café {n};{n:04};{'ab'[n % 2]}|{'cde'[n % 3]};{n},5;{n * 7};"
        f"a long tale of what came to pass in {n};1;{n};{n % 3};yes\n"
        for n in range(20)
    )
    items = tmp_path / write("data/items.csv", (header + "".join(rows)).encode("cp1252"))
    log = {"customer": [1], "product_id": ["0003"], "stars": [4], "bought_at": ["2024-01-31"], "comment": ["fine"]}
    text = draft_config(spark, items, tmp_path / write("data/log.parquet", log), folder=tmp_path)
    config = yaml.safe_load(text)
    assert config["items"]["features"] == {
        "location": {"type": "location", "columns": ["lat", "lon"]},
        "genres": {"type": "labels", "separator": "|"},
        "price: net": {"type": "number", "decimal": ","},
        "brand_id": {"type": "category"},
    }
    assert config["items"]["source"] == "data/items.csv"
    for reason in ("Title: its values hardly repeat", "vote_count: it comes from past activity", "plot: free text"):
        assert reason in text
    inputs = read(tmp_path / write("draft.yml", text))
    assert inputs.items[3] == ("0003", True, True, None, "0", ["b", "c"], [1, 3], 3.5)
    assert inputs.interactions == [(1, "0003", 4, 1, 1706659200)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "items", "left_out"),
    [
        (["imdb-5000/movie_metadata.csv"], 4919, "num_voted_users"),
        (["amazon-2018/meta_Gift_Cards.json.gz", "amazon-2018/Gift_Cards_5.json.gz"], 1547, "also_buy"),
        (["ml-100k/u.item"], 1682, "column2"),
    ],
)
def test_drafts_of_public_files_read(spark, tmp_path, write, read, public_data, files, items, left_out):
    text = draft_config(spark, *(public_data / "raw" / file for file in files), folder=tmp_path)
    assert left_out in text
    assert left_out not in yaml.safe_load(text)["items"]["features"]
    assert read(tmp_path / write("draft.yml", text)).rows["items"] == items
