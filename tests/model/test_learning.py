"""What the model must learn under its defaults, each on a log in which it is planted."""

from dataclasses import replace

import numpy as np
import pytest

from model.shops import DAY, GROUPS, HOUR, START, WEEK, built, had, labelled, trained, visitors, with_items
from stereostore.config.model import Model
from stereostore.data.metrics import ndcg
from stereostore.data.splits import is_new
from stereostore.model import TwoStage
from stereostore.model.sources.base import Product

STAPLES, LAUNCHES = 60, 40


def fashions(period):
    """Staples sell steadily. After them come launches, one each period, which sell hard and soon fade.

    The last has sold little so far, but will outsell every staple over the next ten periods.
    """
    random, size = np.random.default_rng(0), 4000
    times, births = random.random(size) * (LAUNCHES - 0.4), np.arange(LAUNCHES)
    ages = times[:, None] - births
    steady = np.tile(1 / (np.arange(STAPLES) + 8), (size, 1))
    demand = np.column_stack([steady, (ages > 0) * np.exp(-np.abs(ages) / 2)])
    items = (demand / random.exponential(size=demand.shape)).argmax(axis=1)
    data = built(STAPLES + LAUNCHES, 800, random.integers(800, size=size), items, time=START + times * period)
    return with_items(data, listed_at=START + np.append(np.full(STAPLES, -999), births) * period)


@pytest.mark.parametrize(("period", "dated"), [(HOUR, False), (WEEK, True)], ids=["hours", "weeks"])
def test_a_launch_that_sells_rises_and_a_faded_one_falls_at_any_time_scale(period, dated):
    data = fashions(period)
    data = data if dated else with_items(data, listed_at=np.full(len(data.items), np.nan))
    model = TwoStage.fit(data, Model())
    assert period < model.horizon < 20 * period
    shares = np.bincount(model.recommend(data.users).items.ravel(), minlength=len(data.items)) / len(data.users)
    faded = np.arange(STAPLES, STAPLES + LAUNCHES - 10)
    rising = len(data.items) - 1
    assert data.counts[rising] < data.counts[faded].min() / 2
    assert shares[rising] > 0.7
    assert shares[faded].max() < 0.1
    assert rising in model.recommend(visitors(data, [[]])).items


def test_an_item_with_a_date_is_new_by_its_age_whatever_it_has_sold():
    data = built(5, 2, [0, 1, 0], [0, 1, 3], time=START)
    data = with_items(data, listed_at=START - np.array([5, 400, 400, np.nan, np.nan]) * DAY)
    assert is_new(data, Model()).tolist() == [True, False, False, False, True]
    assert is_new(data, Model(new_item_days=3)).tolist() == [False, False, False, False, True]
    assert not is_new(replace(data, today=START + 30 * DAY), Model())[0]
    lists = TwoStage.fit(data, Model()).recommend(data.users, new=True)
    assert [set(items) - {-1} for items in lists.items] == [{4}, {0, 4}]


def test_repeats_beat_the_users_own_items_by_frequency():
    """Each user buys from a basket that slowly changes, so what they bought most often is what they have given up."""
    random, users, weeks = np.random.default_rng(0), 150, 25
    user, week = (side.ravel() for side in np.indices((users, weeks, 2))[:2])
    baskets = np.argsort(random.random((users, 200)), axis=1)
    item = baskets[user, (week + user % 7) // 7 * 4 + random.integers(4, size=len(user))]
    data = built(200, users, user, item, time=START + (week + random.random(len(user))) * WEEK)
    past = data.as_of(START + (weeks - 2) * WEEK)
    truth = data.where(data.events.times >= past.now).users.history.matrix()
    by_frequency = np.argsort(-past.users.history.matrix(past.users.history.counts).toarray(), kind="stable")
    ours = TwoStage.fit(past, Model(repeats=True)).recommend(past.users).items
    assert ndcg(ours, truth).mean() > 1.2 * ndcg(by_frequency, truth).mean()


def test_the_next_item_of_a_series_comes_before_the_previous_one():
    random = np.random.default_rng(0)
    user, step = (side.ravel() for side in np.indices((600, 4)))
    times = START + (random.random(600)[user] * 100 + 5 * step) * DAY
    data = built(100, 600, user, (random.integers(100, size=600)[user] + step) % 100, time=times)
    model = TwoStage.fit(data.as_of(START + 100 * DAY), Model())
    first = model.recommend(visitors(data, [[n, n + 1] for n in range(98)]), 1).items[:, 0]
    assert np.mean(first == np.arange(98) + 2) > 0.7


def test_a_visitor_about_whom_nothing_is_known_does_no_worse_than_with_the_best_sellers():
    """Every user of the log has an attribute, so the ranker has seen nobody like this visitor."""
    random, users, items = np.random.default_rng(0), 700, 120
    club = random.integers(3, size=users)
    demand = (1 + 3 * (np.arange(items) % 3 == np.arange(3)[:, None])) / (np.arange(items) + 3)
    user = random.integers(users, size=2500)
    item = (demand[club[user]] / random.exponential(size=(len(user), items))).argmax(axis=1)
    times = START + random.random(len(user)) * 100 * DAY
    data = built(items, users, user, item, labelled(np.arange(items) % 3), labelled(club), time=times)
    ours = TwoStage.fit(data, Model()).recommend(visitors(data, [[]])).items[0]
    gains = demand.sum(axis=0)[[ours, np.argsort(-data.counts)[:10]]] @ (1 / np.log2(np.arange(10) + 2))
    assert gains[0] > 0.95 * gains[1]


def test_half_a_star_and_five_stars_give_different_lists():
    data, model = trained("towns")
    users = visitors(data, [[1, 2], [1, 2]], rating=[5, 0.5, 0.5, 5])
    towns = model.recommend(users).items % GROUPS
    assert np.mean(towns == [[1], [2]]) > 0.7


def test_a_view_is_a_weak_sign_and_does_not_hide_the_item():
    data, model = trained("towns")
    users = visitors(data, [[1, 2], [1, 2]], weight=[1, 0.05, 0.05, 1], hides=[True, False, False, True])
    assert np.mean(model.recommend(users).items % GROUPS == [[1], [2]]) > 0.6
    everything = model.recommend(users, len(data.items)).items
    assert [sorted({1, 2} & set(items)) for items in everything] == [[2], [1]]


def test_views_count_for_less_than_purchases_in_popularity():
    data = built(9, 40, range(40), [0] * 30 + [1] * 10, weight=[0.05] * 30 + [1] * 10, hides=[False] * 30 + [True] * 10)
    assert TwoStage.fit(data, Model()).recommend(visitors(data, [[]])).items[0, :2].tolist() == [1, 0]


@pytest.mark.parametrize("hides", [True, False])
def test_a_return_undoes_a_purchase(hides):
    data, model = trained("towns")
    returned = visitors(data, [[1, 2, 2]], undoes=[False, False, True], hides=[True, hides, True])
    assert (model.recommend(returned).items == model.recommend(visitors(data, [[1]])).items).all()
    assert not had(returned, model.recommend(returned, 999)).any()


def test_a_one_star_review_is_seen_but_is_no_praise():
    """Twenty users hate item 0, and five like item 1. User 30 hates item 2, whose other users like item 3."""
    rows = [(user, 0, 1) for user in range(20)] + [(user, 1, 5) for user in range(20, 25)]
    rows += [(user, item, 5) for user in range(25, 29) for item in (2, 3)] + [(30, 2, 1)]
    user, item, rating = np.array(rows).T
    data = built(12, 32, user, item, rating=rating)

    def listed(**settings):
        """For user 30, and for a stranger."""
        return TwoStage.fit(data, Model(**settings)).recommend(data.users).items[30:]

    assert listed()[1, 0] == 0
    assert listed(liked_from=4)[:, 0].tolist() == [1, 1]
    assert 2 not in listed(liked_from=4, repeats=True)[0]


def test_an_interaction_of_no_weight_says_nothing_of_taste():
    data, model = trained("towns")
    users, items = visitors(data, [[1], [1]], weight=[0, 1]), np.tile(np.arange(len(data.items)), (2, 1))
    signals = model.retriever.signals(users, False, False)
    walks = [one(items) for name, one in signals.items() if "covisits" in name and isinstance(one, Product)]
    assert np.any(walks, axis=(0, 2)).tolist() == [False, True]
