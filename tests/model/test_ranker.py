import numpy as np
import pytest

from stereostore.model.ranker import LENGTH, Examples, Ranker

NAMES, CANDIDATES = [LENGTH, "user.kind", "a.signal", "b.signal"], 20


def examples(seed, queries=1500):
    """Users of one kind follow the first signal, and the others the second. No sum of the two can tell them apart."""
    random = np.random.default_rng(seed)
    kind, signals = random.integers(2, size=(queries, 1)), random.random((2, queries, CANDIDATES))
    chances = np.where(kind, signals[0], signals[1]) ** 4
    values = np.stack(np.broadcast_arrays(3, kind, *signals)).astype(np.float32).reshape(len(NAMES), -1)
    labels = (random.random(chances.shape) < chances).ravel()
    return Examples(NAMES, values, labels, np.full(queries, CANDIDATES), np.ones(queries))


def precision(ranker, test):
    best = ranker.scores(test.values).reshape(-1, CANDIDATES).argmax(axis=1)
    return test.labels.reshape(-1, CANDIDATES)[np.arange(len(best)), best].mean()


@pytest.mark.parametrize("comparable", [False, True])
def test_the_networks_learn_which_signal_to_trust_for_which_user(comparable):
    linear, whole = (Ranker.fit(examples(0), networks, comparable) for networks in (0, 2))
    assert precision(whole, examples(1)) > precision(linear, examples(1)) + 0.1


def test_a_score_is_the_same_to_the_last_bit_in_any_batch():
    ranker, values = Ranker.fit(examples(0, 300), 2, comparable=False), examples(1, 300).values * 50
    scores = ranker.scores(values)
    for rows in slice(0, 1), slice(5, 12), slice(3, 3000), slice(None, None, 7):
        np.testing.assert_array_equal(ranker.scores(values[:, rows]), scores[rows])
