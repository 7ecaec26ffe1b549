"""Similar items, embeddings, audiences, and items that arrive after the night."""

import numpy as np
import pytest

from model.shops import DAY, GROUPS, UNSOLD, alone, assert_same, served, shop, towns, trained, visitors, with_items
from stereostore.config.model import Model
from stereostore.model import TwoStage
from stereostore.model.related import item_embeddings, similar, user_embeddings

DATA = towns()
ITEMS = np.arange(len(DATA.items))
NEW = ITEMS[-UNSOLD:]


@pytest.fixture(scope="module")
def model():
    return trained("towns")[1]


def at_home(found, owners):
    """The share of the items or users in each row that are of its owner's town."""
    return np.mean(found % GROUPS == owners[:, None] % GROUPS)


def test_similar_items_are_other_items_of_the_same_town(model):
    lists = similar(model, ITEMS)
    assert (lists.lengths == 10).all()
    assert (lists.items != ITEMS[:, None]).all()
    assert at_home(lists.items, ITEMS) > 0.95
    assert at_home(similar(model, DATA.items.features.take(NEW)).items, NEW) > 0.95
    assert_same(similar(model, ITEMS[[7]]), lists.take([7]))
    assert_same(similar(model, ITEMS[-9:], 200).first(10), lists.take(ITEMS[-9:]))


def test_similar_items_obey_filters_availability_and_variants(model):
    data = with_items(DATA, available=ITEMS % 3 > 0, variants=ITEMS // 2)
    lists = similar(TwoStage.fit(data, Model(), reuse=model), ITEMS[:30], 10, allowed=ITEMS % GROUPS < 2)
    assert ((lists.items % 3 > 0) & (lists.items % GROUPS < 2)).all()
    assert (np.diff(np.sort(np.column_stack([lists.items, ITEMS[:30]]) // 2)) > 0).all()


def test_every_item_has_an_embedding_among_those_of_its_town(model):
    """Of the unsold items, some are new, some are long in stock, and some are not available."""
    listed_at = np.where(ITEMS % 3, np.nan, DATA.now - 999 * DAY)
    model = TwoStage.fit(with_items(DATA, listed_at=listed_at, available=ITEMS % 5 > 0), Model(), reuse=model)
    vectors = item_embeddings(model, ITEMS)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)
    assert at_home(np.argsort(-vectors @ vectors[:-UNSOLD].T)[:, :10], ITEMS) > 0.95
    np.testing.assert_allclose(item_embeddings(model, DATA.items.features.take(NEW)), vectors[NEW], atol=0.01)


def test_every_user_has_an_embedding_among_the_items_of_their_town(model):
    vectors, users = user_embeddings(model, DATA.users), np.arange(len(DATA.users))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)
    nearest = np.argsort(-vectors @ item_embeddings(model, ITEMS).T)[:, :10]
    assert at_home(nearest[:-UNSOLD], users[:-UNSOLD]) > 0.95
    assert at_home(nearest[-UNSOLD:], users[-UNSOLD:]) > 0.7
    for row in users[::50]:
        np.testing.assert_array_equal(user_embeddings(model, alone(DATA.users, row))[0], vectors[row])


def test_an_item_that_arrives_at_noon_scores_as_it_would_have_at_night(model):
    scores = model.score_new(DATA.users, DATA.items.features.take(NEW))
    np.testing.assert_array_equal(scores, model.score_new(DATA.users, np.tile(NEW, (len(scores), 1))))
    np.testing.assert_array_equal(scores[:, [3]], model.score_new(DATA.users, DATA.items.features.take(NEW[[3]])))
    assert at_home(np.argsort(-scores.T)[:, :20], NEW) > 0.9
    assert at_home(NEW[np.argsort(-scores[:-UNSOLD])[:, :3]], np.arange(len(scores) - UNSOLD)) > 0.9
    assert np.isfinite(model.score_new(visitors(DATA, [[]]), DATA.items.features.take(NEW))).all()


def test_an_audience_is_of_the_items_town_likeliest_first(model):
    audiences = served(model, DATA.users)[2]
    assert audiences.lengths.tolist() == [10] * UNSOLD
    assert (np.diff(audiences.scores) <= 0).all()
    assert (np.diff(np.sort(audiences.items)) > 0).all()
    assert at_home(audiences.items, NEW) > 0.9


def test_every_new_item_gets_an_audience_when_they_outnumber_the_users():
    data = shop(1500, 60, 300)
    audiences = served(TwoStage.fit(data, Model(ranked_rows=1)), data.users)[2]
    assert np.count_nonzero(audiences.lengths) == np.count_nonzero(data.counts == 0) > 1000
