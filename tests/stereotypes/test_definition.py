import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from stereostore import InputError, StereotypeEncoder, synthetic
from stereostore.config.features import LabelsSpec, LocationSpec, NumberSpec
from stereostore.spark.discovery import discover_in
from stereostore.stereotypes import Definition, comparison, discover, page, pictures
from stereostore.stereotypes.discovery import add_up, summarise

PLACE = {"place": LocationSpec(columns=("lat", "lon"))}
SPECS = synthetic.ITEM_FEATURES | PLACE | {"weight": NumberSpec()}
NOBODY = discover({}, pa.table({}))


def items(size):
    random = np.random.default_rng(0)
    table = synthetic.catalogue(items=size, users=1, interactions=1)["items"]
    table = table.append_column("place", pa.array(random.normal([48, 11], 2, (size, 2)).tolist()))
    return table.append_column("weight", pa.array(random.lognormal(size=size)))


def test_the_id_depends_on_neither_order_nor_partitioning():
    table = items(70_000)  # enough distinct numbers and places to coarsen the histograms
    shuffled = table.take(np.random.default_rng(1).permutation(len(table)))
    parts = [shuffled[:10], shuffled[10:10], shuffled[10:67_000], shuffled[67_000:]]
    split = discover(SPECS, lambda steps: add_up(summarise(part, steps) for part in parts))
    assert Definition(split, NOBODY).id == Definition(discover(SPECS, table), NOBODY).id


def test_spark_finds_the_same_definition(spark):
    table = items(500)
    found = discover_in(spark.createDataFrame(table).repartition(3), SPECS, {name: name for name in SPECS})
    assert found == discover(SPECS, table)


def test_a_definition_read_back_has_its_id_and_encodes_alike():
    table = items(500)
    definition = Definition(discover(SPECS, table), NOBODY)
    again = Definition.from_json(definition.json)
    assert again.id == definition.id != Definition(discover(SPECS, table[:400]), NOBODY).id
    assert (again.item.encode(table).view("both") != definition.item.encode(table).view("both")).nnz == 0


def test_regions_follow_cities_across_the_date_line():
    random = np.random.default_rng(0)
    cities = np.array([[-17, 179.99], [51, 0], [40, -74], [35, 139], [-34, 18], [89.9, 0], [-23, -46], [19, 73]])
    places = np.repeat(cities, 20, 0) + random.normal(0, 0.03, (160, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    table = pa.table({"place": [*places.tolist(), None]})
    regions = discover(PLACE, table).encode(table).stereotypes
    assert regions.shape == (161, 8)
    assert np.ptp(regions.indices.reshape(8, 20), axis=1).tolist() == [0] * 8
    assert regions.sum(0).tolist() == [20] * 8


def test_labels_stay_text_in_names_tables_and_pictures():
    labels = ["<b>x</b>", r"$\frac$", "a [b]", "it's"]
    encoder = discover({"my.tags": LabelsSpec()}, pa.table({"my.tags": [labels[:2], labels[2:], []] * 9}))
    assert len(set(encoder.names("both"))) == len(encoder.names("both"))
    assert "<b>" not in encoder._repr_html_()
    for _, figure in pictures.figures(encoder):
        figure.savefig(io.BytesIO())
    found = encoder.encode(pa.table({"my.tags": [labels[:2], labels[2:]]}))
    html = page.render(Definition(encoder, NOBODY), {"item": page.EntitySample(found, np.ones(2), ["<i>one", "two"])})
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "&lt;i&gt;one" in html
    assert "<b>" not in html
    assert "no shares" in page.render(Definition(encoder, NOBODY), {})


def test_differences_name_what_goes_and_what_comes():
    old, new = (Definition(discover({"x": NumberSpec()}, pa.table({"x": np.arange(n) + 0.0})), NOBODY) for n in (8, 4))
    text = "\n".join(comparison.differences(old, new, {("item", index): 0.25 for index in range(5)}))
    assert "goes: 6 or more (25.0% of the items)" in text
    assert "new: 3 or more" in text


def test_the_encoder_works_in_a_scikit_learn_pipeline():
    frame = pd.DataFrame({"tags": ["a|b", "c|d"] * 30, "price": ["$1,250.00", "N/A", "3"] * 20})
    encoder = StereotypeEncoder({"tags": {"type": "labels", "separator": "|"}, "price": {"type": "number"}})
    model = clone(make_pipeline(encoder, LogisticRegression())).fit(frame, [0, 1] * 30)
    assert model.predict(pd.DataFrame({"tags": ["d", "a|new"], "price": [None, 5]})).tolist() == [1, 0]
    assert len(model[0].get_feature_names_out()) == model[1].n_features_in_
    with pytest.raises(InputError, match="'price'"):
        encoder.fit(frame[["tags"]])
    with pytest.raises(InputError, match="'price' has 60 values that cannot be read as a number"):
        encoder.fit(frame.assign(price="12 kg"))


def test_a_callers_columns_are_matched_as_loosely_as_a_sources():
    encoder = StereotypeEncoder({"unit_price": {"type": "number"}}).fit(pd.DataFrame({"unit_price": range(40)}))
    expected = encoder.transform({"unit_price": 3}).toarray().tolist()
    for rows in {"Unit Price": 3}, pd.DataFrame({"Unit Price": [3]}):
        assert encoder.transform(rows).toarray().tolist() == expected
