import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereostore import SetupError
from stereostore.config.features import LabelsSpec
from stereostore.stereotypes import Definition, discover

PAIRS = [["ski", "snow"]] * 40 + [["ice", "skate"]] * 40 + [["ski", "snow", "ice", "skate"]] * 22
ROWS = pa.table({"tags": PAIRS + [["surf", "wave"]] * 100 + [["tea"]] * 100 + [[]] * 100})


def described(rows=ROWS, **options):
    return discover({"tags": LabelsSpec(**options)}, rows).describe().to_pylist()


def finest(**options):
    return {frozenset(one["labels"]) for one in described(**options) if one["level"] == 0}


def test_related_groups_share_a_parent_that_their_rows_have_too():
    encoder = discover({"a": LabelsSpec(), "tags": LabelsSpec()}, ROWS.append_column("a", ROWS["tags"]))
    found = {one["name"]: one for one in encoder.describe().to_pylist()}
    parent = found["tags: ice / ski / 2 more"]
    assert (parent["level"], parent["parent"], parent["labels"]) == (1, None, ["ice", "skate", "ski", "snow"])
    assert found["tags: ski + snow"]["parent"] == found["tags: ice + skate"]["parent"] == parent["index"]
    assert found["tags: tea"]["parent"] is None
    row = encoder.encode(pa.table({"a": [["new"]], "tags": [["snow"]]})).stereotypes
    assert row.indices.tolist() == [found["tags: ski + snow"]["index"], parent["index"]]


def test_an_encoder_groups_labels_that_never_occur_together(encoder_folder, themes):
    rows = pa.table({"tags": [[label] for theme in themes for label in theme] * 3})
    assert all(len(group) == 1 for group in finest(rows=rows))
    assert finest(rows=rows, encoder=str(encoder_folder)) == set(map(frozenset, themes))


@pytest.mark.parametrize("meaning", [False, True])
@given(st.permutations(["ski", "snow", "ice", "skate", "surf", "wave", "tea"]))
def test_together_and_apart_hold_at_every_level(encoder_folder, meaning, labels):
    together, apart = labels[:3], labels[2:5]
    found = described(together=[together], apart=[apart], encoder=str(encoder_folder) if meaning else "none")
    assert sorted(label for one in found if one["level"] == 0 for label in one["labels"]) == sorted(labels)
    for one in found:
        assert len({*together} & {*one["labels"]}) in (0, 3)
        assert len({*apart} & {*one["labels"]}) < 2
        assert one["parent"] is None or {*one["labels"]} < {*found[one["parent"]]["labels"]}


def test_rules_that_contradict_each_other_are_refused():
    with pytest.raises(SetupError, match="`together` joins 'tea' and 'ski'"):
        described(together=[["ski", "surf"], ["surf", "tea"]], apart=[["tea", "ski"]])


def test_a_stereotype_is_renamed_by_its_name_or_by_a_label():
    rename = {"SNOW": "Slopes", "ice / ski / 2 more": "Winter", "skii": "Nothing"}
    encoder = discover({"tags": LabelsSpec(rename=rename)}, ROWS)
    assert {"tags: Slopes", "tags: Winter", "tags: ice + skate"} < set(encoder.names())
    assert encoder.features["tags"].unmatched() == ["skii"]


def test_a_stored_definition_keeps_its_id_its_pools_and_its_config():
    spec = {"column_share": 0.24, "type": "labels"}
    feature = json.dumps({"groups": [[0], [1, 2], [0, 1, 2]], "pools": 2, "spec": spec, "vocabulary": list("abc")})
    stored = Definition.from_json(text := f'{{"item":{{"tags":{feature}}},"user":{{}}}}'.replace(" ", ""))
    assert stored.json == text
    assert stored.item.specs["tags"] == LabelsSpec(**spec) == LabelsSpec()
    assert stored.item.names() == ["tags: a", "tags: (rare) b / c", "tags: (any label)"]
    found = stored.item.encode(pa.table({"tags": [["a", "b", "c"]]})).stereotypes.toarray()[0]
    assert found == pytest.approx([1, 0.4 * np.log2(3), 0.8])


def test_seventy_thousand_labels_keep_their_raw_columns():
    labels = pa.array(np.tile(np.arange(70_000), 2)).cast(pa.string())
    rows = pa.table({"tags": pa.ListArray.from_arrays(np.arange(0, 140_001, 2, np.int32), labels)})
    found = discover({"tags": LabelsSpec()}, rows).encode(rows)
    assert (found.raw.shape[1], found.raw.nnz) == (70_000, 140_000)
