"""Degenerate and skewed inputs."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from stereostore.ranking import train

from ranking.shops import bare, by_user, shop, with_items
from stereostore.config.model import Model

PATHS = st.sampled_from([1, 10**9])


@given(st.integers(0, 14), st.integers(0, 8), PATHS, st.integers(0, 12), st.data())
def test_a_list_is_as_long_as_the_eligible_items_allow(items, users, rows, slots, drawn):
    cells = [(user, item) for user in range(users) for item in range(items)]
    pairs = drawn.draw(st.lists(st.sampled_from(cells), unique=True)) if cells else []
    available = np.array(drawn.draw(st.lists(st.booleans(), min_size=items, max_size=items)), bool)
    data = with_items(bare(items, users, pairs, rating=np.full(len(pairs), 3.0)), available=available)
    tables = train(data, Model(ranked_rows=rows, new_item_slots=slots)).lists(data.users)
    unseen = data.users.history.matrix().toarray() == 0
    for name, pool in (
        ("recommendations", available),
        ("new_item_recommendations", available & (data.items.counts == 0)),
    ):
        for listed, eligible in zip(by_user(tables[name], data.users), unseen & pool, strict=True):
            assert len(set(listed)) == len(listed) == min(10, eligible.sum())
            assert eligible[listed].all()


@given(st.integers(2, 150), st.integers(1, 90), st.integers(1, 500), PATHS, st.sampled_from([None, 4, 9]))
def test_any_small_shop_gets_finite_scores(items, users, interactions, rows, liked_from):
    data = shop(items, users, interactions)
    model = train(data, Model(ranked_rows=rows, liked_from=liked_from, variety=0.2))
    tables = model.lists(data.users)
    assert all(np.isfinite(lists.scores).all() for lists in tables.values())
    assert np.isfinite(list(model.validation.values())).all()
    assert len(tables["recommendations"]) == (items - data.users.history.lengths).clip(max=10).sum()


def test_users_who_have_seen_nine_or_all_of_twelve_items():
    data = bare(12, 3, [(0, item) for item in range(9)] + [(1, item) for item in range(12)])
    assert sorted(map(len, by_user(train(data, Model()).recommend(data.users), data.users))) == [0, 3, 10]


def test_ties_break_by_hash_and_not_by_id():
    data = bare(500, 1, [])
    found = train(data, Model()).recommend(data.users)
    assert found.items.tolist() == list(range(10))
    assert 100 < data.items.ids.to_numpy()[found.items].mean() < 400


def test_popularity_counts_the_users_outside_the_sample():
    data = bare(50, 5, [(0, 1), (1, 1)])
    data = replace(with_items(data, counts=data.items.counts + 1000 * (np.arange(50) == 40)), population=5000)
    strangers = data.users.take(np.flatnonzero(data.users.history.lengths == 0)[:1])
    assert train(data, Model()).recommend(strangers).items[0] == 40


def test_every_new_item_gets_an_audience_when_they_outnumber_the_users():
    data = shop(3000, 60, 300)
    audiences = train(data, Model(ranked_rows=1)).lists(data.users)["item_audiences"]
    assert set(audiences.items) == set(np.flatnonzero(data.items.counts == 0))


def test_an_item_with_thousands_of_labels_is_capped_and_reported():
    data = shop(2000, 50, 300)
    labels = sp.csr_array((np.ones(5000, np.float32), (np.zeros(5000, int), np.arange(5000))), shape=(2000, 5000))
    features = replace(data.items.features, raw=sp.hstack([data.items.features.raw, labels], format="csr"))
    model = train(with_items(data, features=features), Model())
    assert 100 < np.diff(model.known.retriever.content.indptr).max() <= 200
    assert any("labels and values; items with more: 1." in note for note in model.notes)


@pytest.mark.parametrize("rows", [1, 10**9])
def test_a_huge_history_and_a_huge_item_are_capped_and_reported(rows):
    pairs = [(0, item) for item in range(100_000)] + [(user, 0) for user in range(1, 3000)]
    data = bare(100_020, 3000, pairs)
    model = train(data, Model(ranked_rows=rows))
    found = model.recommend(data.users.take(np.argsort(-data.users.history.lengths)[:2]))
    assert len(found) == 20
    assert (data.items.ids.to_numpy()[found.items[:10]] >= 100_000).all()
    assert any("users with more: 1." in note for note in model.notes)
