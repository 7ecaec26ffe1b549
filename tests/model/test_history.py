"""How events add up to histories, and that a fold's answers reach nothing that is fitted on it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.shops import DAY, START, as_bytes, built, towns, with_items
from stereostore.config.model import Model
from stereostore.data.splits import forward, held_out
from stereostore.model.budget import Budget
from stereostore.model.content import Content
from stereostore.model.retrieval import Retriever
from stereostore.model.sources import SOURCES
from stereostore.model.sources.base import Training

COLUMNS = "user", "item", "time", "undoes", "rating", "weight", "hides"
EVENTS = st.lists(
    st.tuples(
        *(st.integers(0, last) for last in (1, 2, 4)),
        st.sampled_from([False, False, False, True]),
        st.sampled_from([-np.inf, 1, 5]),
        st.sampled_from([0.1, 0.7, 3]),
        st.booleans(),
    ),
    max_size=30,
)
"""In the order of COLUMNS. A rating of minus infinity stands for none, so that the events can be sorted."""
SETTINGS = Model(repeats=True, liked_from=4)


def data_of(events):
    log = dict(zip(COLUMNS, np.array(events, float).reshape(-1, len(COLUMNS)).T, strict=True))
    return built(3, 2, **log | {"rating": np.where(log["rating"] < 0, np.nan, log["rating"])})


def plain_history(events):
    """(user, item) -> latest time, first time, distinct times, latest rating, hides, weight."""
    found = {}
    for pair in {event[:2] for event in events}:
        own = [dict(zip(COLUMNS, event, strict=True)) for event in events if event[:2] == pair]
        own.sort(key=lambda event: [event[name] for name in ("time", "undoes", "rating", "hides", "weight")])
        done, standing = [event for event in own if not event["undoes"]], []
        heaviest = [event for event in done if event["weight"] == max(other["weight"] for other in done)]
        purchases = [event for event in done if event["hides"]] or heaviest
        for event in own:
            if not event["undoes"]:
                standing.append(event)
            elif earlier := [at for at, other in enumerate(standing) if other in purchases]:
                del standing[earlier[-1]]
        if standing:
            times, ratings, hides, weights = (
                [e[name] for e in standing] for name in ("time", "rating", "hides", "weight")
            )
            rating = [0, *(rating for rating in ratings if rating > 0)][-1]
            found[pair] = pytest.approx((times[-1], times[0], len(set(times)), rating, any(hides), sum(weights)))
    return found


@given(EVENTS)
def test_a_history_is_that_of_a_plain_reference(events):
    history = data_of(events).users.history
    columns = history.times, history.first_times, history.counts, np.nan_to_num(history.ratings), history.hides
    figures = zip(*(column.tolist() for column in (*columns, history.weights)), strict=True)
    assert dict(zip(zip(history.rows, history.items, strict=True), figures, strict=True)) == plain_history(events)
    assert (np.diff(history.times + 10 * history.rows) >= 0).all()


@given(EVENTS, st.randoms())
def test_the_order_of_the_rows_does_not_matter(events, random):
    ours, theirs = data_of(events), data_of(random.sample(events, len(events)))
    np.testing.assert_equal(vars(ours.events), vars(theirs.events))


def test_a_return_counts_only_from_its_own_time():
    data = built(1, 1, [0, 0], [0, 0], time=[10.0, 20.0], undoes=[False, True])
    assert [len(data.as_of(moment).users.history.items) for moment in (10, 11, 20, 21)] == [0, 1, 1, 0]


def test_a_folds_answers_are_what_each_user_went_on_to_do():
    data, cut = towns(), START + 60 * DAY
    hide = np.arange(len(data.items)) % 9 == 0
    fold = forward(data, cut, cut + 20 * DAY, Model(), hide)
    ahead = data.events.where((data.events.times >= cut) & (data.events.times < cut + 20 * DAY)).matrix().toarray()
    for questions, among in (fold.questions, fold.eligible), (fold.new_questions, fold.new):
        rows = np.searchsorted(data.users.keys, questions.users.keys)
        assert rows.tolist() == np.flatnonzero(ahead @ among).tolist()
        assert (questions.truth.toarray() == ahead[rows] * among).all()
    assert not fold.past.counts[fold.new].any()
    assert data.as_of(cut).counts[fold.new].any()


def scrambled(data, doomed, items):
    """The doomed events become twice as many others of the same users, among these items, with some returns."""
    random, events = np.random.default_rng(1), data.events
    user, time, size = np.tile(events.rows[doomed], 2), np.tile(events.times[doomed], 2), 2 * doomed.sum()
    log = {
        "user": (events.rows, user),
        "item": (events.items, random.choice(items, size)),
        "time": (events.times, time + random.random(size) * DAY),
        "rating": (events.ratings, random.integers(1, 6, size)),
        "undoes": (events.undoes, random.random(size) < 0.2),
    }
    other = built(len(data.items), len(data.users), **{k: np.append(a[~doomed], b) for k, (a, b) in log.items()})
    return type(data).of(data.items, data.users.keys, data.users.features, other.events, data.users.friends.links, True)


def fitted(fold, horizon, folder):
    """The sources as they are stored, and all that they say to the fold's users."""
    items, users = fold.past.items, fold.past.users.take(np.arange(60))
    content, budget = Content.of(items.features, items.is_word, "both"), Budget.of(len(users), SETTINGS)
    retriever = Retriever.fit(Training(fold.past, content, fold.eligible, fold.new, horizon, SETTINGS, budget), SOURCES)
    assert set(retriever.sources) == set(SOURCES)
    everything = np.tile(np.arange(len(items)), (len(users), 1))
    said = [{name: one(everything) for name, one in retriever.signals(users, new, False).items()} for new in (0, 1)]
    return as_bytes([retriever, said], folder)


def test_nothing_after_a_cut_reaches_a_source(tmp_path):
    cut, data = START + 60 * DAY, towns()
    data = with_items(data, listed_at=np.where(data.counts > 0, START - 99 * DAY, cut - DAY))
    other = scrambled(data, data.events.times >= cut, np.arange(len(data.items)))
    folds = [forward(one, cut, cut + 20 * DAY, SETTINGS) for one in (data, other)]
    assert folds[0].questions.truth.nnz != folds[1].questions.truth.nnz
    assert fitted(folds[0], 20 * DAY, tmp_path) == fitted(folds[1], 20 * DAY, tmp_path)
    earlier = scrambled(data, data.events.times >= cut - DAY, np.arange(len(data.items)))
    assert fitted(forward(earlier, cut, cut + 20 * DAY, SETTINGS), 20 * DAY, tmp_path) != fitted(
        folds[0], 20 * DAY, tmp_path
    )


def test_held_out_answers_reach_no_source(tmp_path):
    data = towns()
    users, items = np.arange(len(data.users)) % 5 == 0, np.arange(len(data.items)) % 7 == 0
    other = scrambled(data, users[data.events.rows], np.arange(len(items)))
    other = scrambled(other, items[other.events.items], np.flatnonzero(items))
    folds = [held_out(replace(one, now=None), users, items, SETTINGS) for one in (data, other)]
    assert fitted(folds[0], None, tmp_path) == fitted(folds[1], None, tmp_path)
    for questions in folds[0].questions, folds[0].new_questions:
        assert len(questions) > 50
        assert questions.truth.multiply(questions.users.history.matrix()).nnz == 0
        assert not items[questions.users.friends.items.indices].any()
    assert not folds[0].questions.users.friends.history.lengths[users].any()
