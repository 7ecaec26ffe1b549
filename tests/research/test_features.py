from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

from stereostore.config.model import Model
from stereostore.research.meta.episodes import episodes
from stereostore.research.meta.geography import SCALES_KM, geographic_vectors
from stereostore.research.meta.tasks import Tasks, fit_sources, signal_names


def points(*places):
    lat, lon = np.radians(places).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]).astype(np.float32)


@pytest.fixture(scope="module")
def retriever(dataset, small):
    return fit_sources(dataset, Model(meta=small), None)


@pytest.mark.parametrize(
    ("a", "b", "km"),
    [
        ((0, 179.999), (0, -179.999), 0.2224),
        ((0, -0.001), (0, 0.001), 0.2224),
        ((89.98, 0), (89.98, 180), 4.448),
        ((0, 179), (0, -179), 222.4),
        ((0, 0), (0, 180), 12742),
    ],
)
def test_geographic_products_fall_with_distance_wherever_the_places_are(a, b, km):
    products = [geographic_vectors(points(a, b), seed).prod(axis=0).reshape(4, -1).sum(axis=1) for seed in range(100)]
    np.testing.assert_allclose(np.mean(products, axis=0), np.exp(-((km / np.array(SCALES_KM)) ** 2) / 2), atol=0.07)


def test_a_missing_place_is_near_nothing():
    places = np.vstack([points((0, 179.9), (0, -179.9)), np.zeros(3, np.float32)])
    assert geographic_vectors(places, 0).any(axis=1).tolist() == [True, True, False]


def test_friends_lead_a_user_with_no_interaction_to_their_city(dataset, retriever):
    history, friends = dataset.users.history, dataset.users.friends
    users = replace(dataset.users, history=history.where(history.positions < 0))
    befriended = friends.links @ np.diff(friends.items.indptr) > 0
    assert np.array_equal(retriever.sources["context"].user_vectors(retriever, users)["social"].any(axis=1), befriended)
    rows, city = np.flatnonzero(befriended & (history.lengths > 0)), dataset.items.ids.to_numpy() % 5
    everything = np.tile(np.arange(len(city)), (len(rows), 1))
    first = retriever.signals(users.take(rows), False, False)["context.friends_taste"](everything).argmax(axis=1)
    assert np.array_equal(city[first], city[history.items[history.indptr[rows]]])


def test_candidates_are_distinct_and_unseen_even_past_the_support(dataset, retriever):
    users = dataset.users.take(np.arange(40))
    tasks = Tasks.of(retriever, users, signal_names(retriever, users), 400)
    assert users.history.lengths.max() > tasks.shots.max()
    assert np.isfinite(tasks.query).all()
    for items, seen in zip(tasks.items, users.history.matrix().toarray(), strict=True):
        assert sorted(items[items >= 0]) == np.flatnonzero(seen == 0).tolist()


def test_a_known_item_has_the_features_that_it_would_have_as_a_candidate(dataset, retriever):
    names, pair = (
        signal_names(retriever, dataset.users),
        episodes(dataset, dataset, np.arange(9), Model(), 1, [2]).users,
    )
    alone = Tasks.of(retriever, replace(pair, history=pair.history.where(pair.history.positions == 0)), names, 300)
    second = alone.query[alone.items == pair.history.items[1]][0]
    np.testing.assert_array_equal(Tasks.of(retriever, pair, names, 30).support[0, 1], second)


def test_episodes_divide_each_history_and_keep_to_their_number(dataset):
    asked = episodes(dataset, dataset, np.arange(len(dataset.users)), Model(), 50, (0, 3, 99))
    assert asked.users.history.lengths.tolist() == [0] * 50 + [3] * 50
    whole = dataset.users.history.matrix()[np.searchsorted(dataset.users.keys, asked.users.keys)]
    assert (asked.users.history.matrix() + asked.truth != whole).nnz == 0
