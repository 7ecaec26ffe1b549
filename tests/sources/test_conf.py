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
    "amazon-2018": ([1547, 2965], 2018, "B001H53QE4", {"category": ["Gift Cards"], "price": 1250}),
    "amazon-2023": ([1137, 10], 2023, "B001GXRQW0", {"store": "Amazon", "price": None}),
    "gowalla": ([21_509, 103_495, 15_021], 2010, "23261", {"place": pytest.approx([40.6438845, -73.7828064])}),
    "imdb-5000": ([4919], None, "http://www.imdb.com/title/tt0499549/?ref_=fn_tt_tt_1", {"budget": 237e6}),
}


def test_the_schema_is_current():
    current = json.loads((CONF / "schema.json").read_text(encoding="utf-8"))
    assert current == schema(), "run: python -m stereostore.config.schema > conf/schema.json"


@pytest.mark.parametrize("name", EXPECTED)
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
    found = dict(zip(config.features["item"], row[4:], strict=True))
    assert list(inputs.rows.values()) == rows
    assert (inputs.newest and inputs.newest.year) == year
    assert {feature: found[feature] for feature in values} == values
