"""What every source in SOURCES must do. A new source needs only an entry in PATTERNS."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp

from model.shops import DAY, GROUPS, START, alone, arrays_in, built, labelled, towns, visitors
from stereostore.arrays import from_padded
from stereostore.config.model import Model
from stereostore.model import serialise
from stereostore.model.budget import Budget
from stereostore.model.content import Content
from stereostore.model.sources import SOURCES
from stereostore.model.sources.base import Product, Queries, RatingScale, Training

SETTINGS = Model(repeats=True)
DATA = towns()
ITEMS, SOLD = np.arange(len(DATA.items)), DATA.counts > 0
USERS = DATA.users.take(np.arange(80))
SEEN = USERS.history.matrix().toarray() > 0
STEPS_FROM_HOME = (ITEMS - np.arange(len(USERS))[:, None]) % GROUPS
POPULAR = ITEMS < 3 * GROUPS


def own_town(among):
    """Without friends, whose own items would give the town away whatever was fitted."""
    return replace(USERS, friends=None), (STEPS_FROM_HOME == 0) & among & ~SEEN, (STEPS_FROM_HOME > 0) & among


def best_sellers():
    return USERS, POPULAR, SOLD & ~POPULAR


def buyers_of_best_sellers():
    return visitors(DATA, ITEMS[SOLD, None]), POPULAR[SOLD, None], ~POPULAR[SOLD, None]


def own_recent_items():
    recent = USERS.history.matrix(USERS.history.times > START + 50 * DAY).toarray() > 0
    return USERS, recent, SEEN & ~recent


def items_of_like_minded_friends():
    """One friend at home and one in the next town. The user shares no item with them, so only tastes can tell."""
    links = from_padded(np.ones((len(USERS), 2)), np.arange(len(USERS))[:, None] + [80, 81], len(DATA.users))
    graph = replace(USERS.friends, links=links)
    friends = (links @ graph.items).toarray()
    history = USERS.history.where(friends[USERS.history.rows, USERS.history.items] == 0)
    once = (friends == 1) & (history.lengths > 0)[:, None]
    return replace(USERS, history=history, friends=graph), once & (STEPS_FROM_HOME == 0), once & (STEPS_FROM_HOME > 0)


PATTERNS = {
    "user": buyers_of_best_sellers(),
    "popularity": best_sellers(),
    "repeats": own_recent_items(),
    "friends": items_of_like_minded_friends(),
    **dict.fromkeys(
        ["covisits", "sequence", "regression", "slim", "factors", "hybrid", "segments"], own_town(SOLD & (ITEMS < 150))
    ),
    **dict.fromkeys(["content", "affinity", "ridge", "places"], own_town(~SOLD)),
}
"""Some users, and the (users, items) cells that the source must put above and below each other."""


@pytest.fixture(params=SOURCES)
def name(request):
    return request.param


def training(data, settings=SETTINGS):
    content, everything = Content.of(data.items.features, data.items.is_word, "both"), data.items.available
    budget = Budget.of(len(data.users), settings)
    return Training(data, content, everything, data.counts == 0, data.now and 10 * DAY, settings, budget)


@cache
def fitted(name, junk=False):
    return SOURCES[name].fit(training(towns(junk=junk)))


def signals(source, users, new=False):
    return source.signals(Queries(users, new, RatingScale(4, 1), SETTINGS, Budget.of(1, SETTINGS)))


def values(source, users, new=False, items=ITEMS):
    """Each signal for every user and item."""
    cells = np.tile(items, (len(users), 1))
    return {key: np.broadcast_to(signal(cells), cells.shape) for key, signal in signals(source, users, new).items()}


def best_auc(source, users, above, below):
    """Of its signals: the chance that a cell of the first mask scores more than one of the second."""

    def auc(scores):
        high, low = scores[np.broadcast_to(above, scores.shape)], np.sort(scores[np.broadcast_to(below, scores.shape)])
        return np.mean([np.searchsorted(low, high, side) for side in ("left", "right")]) / len(low)

    return max(map(auc, values(source, users).values()))


def test_it_recovers_its_pattern_and_not_when_fitted_on_junk(name):
    assert best_auc(fitted(name), *PATTERNS[name]) > 0.85
    assert best_auc(fitted(name, junk=True), *PATTERNS[name]) < 0.7


@pytest.mark.parametrize("new", [False, True])
def test_a_batch_of_one_equals_the_batch_to_the_last_bit(name, new):
    users = DATA.users.take(np.arange(len(DATA.users))[-80:])
    history = users.history
    users = replace(users, history=history.where(history.positions <= history.rows % 10))
    everyone = values(fitted(name), users, new)
    for row in [*range(23), 60, 79]:
        np.testing.assert_equal(
            values(fitted(name), alone(users, row), new), {k: v[[row]] for k, v in everyone.items()}
        )


@pytest.mark.parametrize("histories", [[], [[]], [[], [ITEMS[-1]], ITEMS]], ids=["nobody", "unknown", "odd"])
def test_any_users_get_the_same_signals_with_finite_values(name, histories):
    for new in False, True:
        found = values(fitted(name), visitors(DATA, histories, time=np.nan), new)
        assert list(found) == list(signals(fitted(name), USERS, new))
        assert all(np.isfinite(one).all() for one in found.values())


@pytest.mark.parametrize("events", [0, 1])
def test_it_can_be_fitted_on_next_to_nothing(name, events):
    for data in (
        DATA.where(np.arange(len(DATA.events.items)) < events),
        built(len(ITEMS), 3, [0] * events, [0] * events),
    ):
        source = SOURCES[name].fit(training(data))
        assert source is None or all(np.isfinite(one).all() for one in values(source, data.users).values())


def test_it_says_the_same_after_a_round_trip(name, tmp_path):
    serialise.write(tmp_path, fitted(name))
    np.testing.assert_equal(values(serialise.read(tmp_path), USERS), values(fitted(name), USERS))


def test_it_holds_no_row_for_a_user(name):
    sizes = {len(DATA.users), len(DATA.users) + 1, np.count_nonzero(DATA.users.history.lengths)}
    assert not [one for one in arrays_in(fitted(name)) if sizes & set(one.shape) or one.dtype == np.uint64]


def test_its_tables_have_short_rows_where_everything_meets_everything(name):
    size, random = 400, np.random.default_rng(0)
    same = labelled(np.zeros(size, int), points=np.tile([1.0, 0, 0], (size, 1)))
    cells = random.integers(size - 10, size=(2, 20_000))
    data = built(size, size, *cells, same, same, cells[:, :size], time=START + random.random(20_000) * 100 * DAY)
    source = SOURCES[name].fit(training(data, Model(repeats=True, ranked_rows=1)))
    assert source is not None
    assert all(np.diff(one.indptr).max() < size / 2 for one in arrays_in(source) if sp.issparse(one))


def test_an_item_that_nobody_has_had_gets_zeros_or_what_its_metadata_alone_would(name):
    source, unsold = fitted(name), np.flatnonzero(~SOLD)
    stored = values(source, USERS, True, unsold)
    if not source.COLD:
        assert not any(one.any() for one in stored.values())
        return
    features = DATA.items.features.take(unsold)
    noon = source.for_items(features, Content.of(features, DATA.items.is_word, "both"))
    for key, signal in signals(noon, USERS, True).items():
        if not isinstance(signal, Product) or signal.ranks:
            found = signal(np.tile(np.arange(len(unsold)), (len(USERS), 1)))
            np.testing.assert_array_equal(np.broadcast_to(found, stored[key].shape), stored[key], key)
