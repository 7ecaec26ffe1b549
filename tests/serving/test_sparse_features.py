import numpy as np
import pandas as pd
import pytest

from stereostore import Reader


@pytest.fixture(scope="module")
def reader(restocked):
    return Reader(restocked.config)


def frame(reader, *arguments, **options):
    return reader.sparse_features(*arguments, **options).to_frame()


@pytest.mark.parametrize("entity", ["item", "user"])
def test_each_block_has_unit_length_and_no_signed_column(reader, entity):
    found = frame(reader, entity)
    assert found.columns.is_unique
    assert (found >= 0).all(axis=None)
    assert not found.filter(like="(scaled value)").size
    blocks = found.columns.str.extract(r"^(similar to|taste for|\w+ =)")[0].fillna("stereotypes").to_numpy()
    lengths = (found**2).T.groupby(blocks).sum().round(4)
    assert len(lengths) == len(reader.definition.encoders[entity].features) + 2
    assert lengths.isin([0, 1]).all(axis=None)
    assert (lengths.max(axis=1) == 1).all()


@pytest.mark.parametrize("entity", ["item", "user"])
def test_a_row_does_not_depend_on_the_others_that_are_asked_for(reader, entity):
    whole = frame(reader, entity)
    ids = np.random.default_rng(0).choice(whole.index, 30).tolist()
    pd.testing.assert_frame_equal(frame(reader, entity, ids), whole.loc[ids])
    pd.testing.assert_frame_equal(frame(reader, entity, learned=False), whole.filter(regex="^(?!similar to|taste for)"))
    assert frame(reader, entity, []).shape == (0, whole.shape[1])


def test_an_item_has_the_columns_of_its_similar_items(reader):
    found = frame(reader, "item", ["item-7", "arrival"]).filter(like="similar to")
    scores = reader.table("similar_items", ["item-7"]).set_index("similar_item_id").score.clip(0)
    assert np.allclose(found.loc["item-7", "similar to " + scores.index], scores / np.linalg.norm(scores))
    assert not found.loc["arrival"].any()


def test_a_user_has_some_of_the_stereotypes_of_their_items(reader):
    activity, names = reader.table("user_activity"), reader.definition.item.names()
    found = frame(reader, "user", activity.user_id).filter(like="taste for")
    for indices, (_, row) in zip(activity.taste_indices, found.iterrows(), strict=True):
        assert set(row.index[row > 0]) <= {f"taste for {names[index]}" for index in indices}
        assert (row > 0).sum() == min(len(indices), 10)
