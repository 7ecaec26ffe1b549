import csv
import json

import pandas as pd
import pytest

from stereostore import Reader, SetupError

READERS = {
    "l.csv": pd.read_csv,
    "l.CSV.gz": pd.read_csv,
    "l.tsv": lambda path: pd.read_csv(path, sep="\t"),
    "l.json": pd.read_json,
    "l.jsonl": lambda path: pd.read_json(path, lines=True),
    "l.parquet": pd.read_parquet,
    "l": pd.read_parquet,
}


@pytest.mark.parametrize("name", READERS)
def test_the_format_follows_the_extension(restocked, tmp_path, name, monkeypatch):
    monkeypatch.setattr("stereostore.pipeline.exporting.BATCH_ROWS", 1)
    expected, out = Reader(restocked.store).table("item_coordinates"), tmp_path / "new folder" / name
    assert restocked.export("item_coordinates", out) == len(expected) == 121
    found = READERS[name](out)
    assert [path.name for path in out.parent.iterdir()] == [name]
    assert found.columns.tolist() == expected.columns.tolist()
    assert found.item_id.tolist() == expected.item_id.tolist()
    indices = found["indices"].map(lambda cell: json.loads(cell) if isinstance(cell, str) else list(cell))
    assert indices.tolist() == expected["indices"].map(list).tolist()


def test_titles_stand_beside_ids_and_lists_merge_with_the_source(restocked, tmp_path):
    restocked.export("recommendations", (tmp_path / "l.parquet").as_uri())
    lists = pd.read_parquet(tmp_path / "l.parquet")
    assert lists.columns[lists.columns.get_loc("item_id") + 1] == "title"
    merged = lists.merge(restocked.source("items"), on="item_id")
    assert merged.title_x.tolist() == merged.title_y.tolist()
    assert len(merged) == 800


def test_no_text_becomes_a_formula_in_csv(restocked, tmp_path):
    restocked.export("item_coordinates", tmp_path / "items.csv")
    with (tmp_path / "items.csv").open(newline="") as file:
        titles = {row["item_id"]: row["title"].replace("' ", "'") for row in csv.DictReader(file)}
    assert [titles[f"item-{number}"] for number in (0, 1, 2, 3, 5)] == ["'=1+1", "'@SUM(A1)", "'-2+3", "-12", ""]
    assert titles["item-4"].split() == ["a", '"b",', "c"]


@pytest.mark.parametrize("table", ["stereotypes", "releases"])
def test_json_is_strict(restocked, tmp_path, table):
    rows = restocked.export(table, tmp_path / "t.json")
    assert len(json.loads((tmp_path / "t.json").read_text(), parse_constant=pytest.fail)) == rows > 1


def test_a_failure_leaves_the_file_that_was_there(restocked, tmp_path):
    (tmp_path / "l.xlsx").write_text("mine")
    with pytest.raises(SetupError, match=r"End its name in one of \.parquet"):
        restocked.export("recommendations", tmp_path / "l.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
