import pandas as pd
import pyarrow as pa
import pytest

from stereostore import InputError
from stereostore.config.features import CategorySpec, LocationSpec, NumberSpec
from stereostore.values import typed
from stereostore.values.records import metadata

SPECS = {
    "age": NumberSpec(),
    "club": CategorySpec(),
    "maker": CategorySpec(column="details.brand"),
    "size1": NumberSpec(),
    "place": LocationSpec(columns=("latitude", "longitude")),
}


@pytest.mark.parametrize("shape", [dict, lambda row: pd.DataFrame([row]), lambda row: pa.Table.from_pylist([row])])
@pytest.mark.parametrize(
    ("name", "meant"),
    [("clubb", "club"), ("Culb", "club"), ("ag", "age"), ("lattitude", "latitude"), ("maker", "details.brand")],
)
def test_a_near_miss_of_an_absent_column_is_refused(shape, name, meant):
    with pytest.raises(InputError, match=f"No feature reads '{name}'. Did you mean '{meant}'"):
        metadata(SPECS, shape({name: "x"}))
    assert len(metadata(SPECS, shape({name: "x", meant: None}))) == 1


def test_other_columns_are_welcome_and_rows_may_spell_a_name_differently():
    rows = [{"Club": "a", "page": 1, "size2": 3, "user_id": object(), 7: 7}, {"club": "b", "club_id": 1}, {}]
    assert typed(SPECS, metadata(SPECS, rows))["club"].to_pylist() == ["a", "b", None]
