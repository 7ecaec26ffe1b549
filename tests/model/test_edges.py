"""Degenerate and skewed inputs."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from model.shops import DAY, START, built, labelled, served, shop, visitors, with_items
from stereostore.config.model import Model
from stereostore.data.splits import horizon_of
from stereostore.model import TwoStage, related
from stereostore.model.budget import Budget
from stereostore.model.explanation import explain
from stereostore.pipeline.lists import _notes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TIMES = {
    "equal": lambda size: np.full(size, START),
    "absent": lambda size: np.full(size, np.nan),
    "half absent": lambda size: np.where(np.arange(size) % 2, np.nan, START + np.arange(size) * DAY),
    "two moments": lambda size: START + np.arange(size) % 2,
    "one in 2099": lambda size: np.where(np.arange(size), START + np.arange(size) * DAY, 4.08e9),
}


def assert_sound(data, model):
    """Lists are as long as the eligible items allow, and every call that the night or the reader makes is finite."""
    main, new, audiences = served(model, data.users)
    unseen, available = data.users.history.matrix().toarray() == 0, data.items.available
    for lists, pool in (main, available), (new, available & (data.counts == 0)):
        for items, eligible in zip(lists.items, unseen & pool, strict=True):
            assert len(set(items) - {-1}) == np.count_nonzero(items >= 0) == min(10, eligible.sum())
            assert eligible[items[items >= 0]].all()
    some = np.arange(min(len(data.items), 3))
    features, user = data.items.features.take(some), visitors(data, [some[:1]])
    alike = related.similar(model, some), related.similar(model, features)
    values = [one.scores[one.items >= 0] for one in (main, new, audiences, *alike)]
    values += [related.item_embeddings(model, some), model.score_new(user, features)]
    values += [[share for _, share in explain(model, user, item, new=bool(item)).shares] for item in some[:2]]
    assert all(np.isfinite(one).all() for one in [*values, list(model.stages.validation.values())])


@settings(max_examples=25)
@given(st.integers(0, 14), st.integers(0, 8), st.integers(0, 12), st.booleans(), st.data())
def test_a_list_is_as_long_as_the_eligible_items_allow(items, users, slots, labels, drawn):
    cells = [(user, item) for user in range(users) for item in range(items)]
    pairs = np.array(drawn.draw(st.lists(st.sampled_from(cells))) if cells else []).reshape(-1, 2)
    available = np.array(drawn.draw(st.lists(st.booleans(), min_size=items, max_size=items)), bool)
    data = built(items, users, *pairs.T, labelled(np.arange(items) % 3) if labels else None, rating=3.0)
    data = with_items(data, available=available)
    assert_sound(data, TwoStage.fit(data, Model(new_item_slots=slots)))


@settings(max_examples=12, phases=[Phase.generate])
@given(st.integers(2, 150), st.integers(1, 90), st.integers(1, 500), st.sampled_from([1, 10**9]), st.integers(0, 9))
def test_any_small_shop_gets_finite_scores(items, users, interactions, rows, liked_from):
    data = shop(items, users, interactions)
    assert_sound(data, TwoStage.fit(data, Model(ranked_rows=rows, liked_from=liked_from, variety=0.2)))


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("items", [1, 40])
def test_odd_times_in_a_log_with_enough_users_for_a_ranker(items, times):
    random = np.random.default_rng(0)
    user, item = random.integers(120, size=300), random.integers(max(items - 5, 1), size=300)
    data = built(items, 125, user, item, labelled(np.arange(items) % 3), time=TIMES[times](300))
    assert_sound(data, TwoStage.fit(data, Model(ranked_rows=1)))


@pytest.mark.parametrize("size", [20, 100, 5000])
def test_one_row_dated_2099_does_not_age_the_others(size):
    times = np.append(START + np.linspace(0, 100, size) * DAY, 4.08e9)
    data = built(1, 1, [0] * len(times), [0] * len(times), time=times)
    assert START + 90 * DAY < data.now <= START + 100 * DAY
    assert DAY < horizon_of(data) < 50 * DAY


def test_a_catalogue_of_which_nothing_is_available():
    data = with_items(shop(60, 150, 500), available=np.zeros(60, bool))
    assert_sound(data, TwoStage.fit(data, Model(ranked_rows=1, new_item_slots=2)))


def test_users_who_have_seen_nine_or_all_of_twelve_items():
    data = built(12, 3, [0] * 9 + [1] * 12, [*range(9), *range(12)])
    assert TwoStage.fit(data, Model()).recommend(data.users).lengths.tolist() == [3, 0, 10]


def test_ties_break_by_hash_and_not_by_id():
    data = built(500, 1)
    found = TwoStage.fit(data, Model()).recommend(data.users).items[0]
    assert found.tolist() == list(range(10))
    assert 100 < data.items.ids.to_numpy()[found].mean() < 400


def test_an_item_with_thousands_of_labels_is_capped():
    data = shop(100, 50, 300)
    labels = sp.csr_array((np.ones(5000, np.float32), (np.zeros(5000, int), np.arange(5000))), shape=(100, 5000))
    features = replace(data.items.features, raw=sp.hstack([data.items.features.raw, labels], format="csr"))
    data = with_items(data, features=features, is_word=np.zeros(features.raw.shape[1], bool))
    assert 50 < np.diff(TwoStage.fit(data, Model()).content.matrix.indptr).max() < 1000


def test_all_of_a_huge_history_is_barred_though_the_sources_read_only_its_end():
    data = built(20_020, 50, [0] * 20_000 + [*range(1, 50)], [*range(20_000)] + [0] * 49)
    model = TwoStage.fit(data, Model())
    lists = model.recommend(data.users.take(np.arange(2)))
    assert any(note.endswith("users with more: 1.") for note in _notes(model, data))
    assert lists.lengths.tolist() == [10, 10]
    assert (lists.items[0] >= 20_000).all()


@pytest.mark.parametrize(
    ("length", "users", "candidates"), [(5, 99, 100), (15, 99, 150), (500, 99, 200), (20, 2e6, 60)]
)
def test_a_longer_list_gets_more_candidates_where_ranked_rows_affords_them(length, users, candidates):
    assert Budget.of(int(users), Model(list_length=length)).candidates == candidates
