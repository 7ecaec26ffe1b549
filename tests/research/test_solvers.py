"""One suite for every solver."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge

from stereostore.research.solvers.base import Pairs
from stereostore.research.solvers.boosted import Boosted
from stereostore.research.solvers.content import ContentNeighbours, ContentRidge
from stereostore.research.solvers.linear import Linear
from stereostore.research.solvers.naive import Naive
from stereostore.research.solvers.neural import Neural
from stereostore.research.solvers.svd import SVD, SVDPlusPlus, with_ids

SOLVERS = {
    "naive": Naive,
    "linear": Linear,
    "boosted": partial(Boosted, trees=20),
    "neural": partial(Neural, steps=100, batch=128, rate=0.01),
    "neural with SMOTE": partial(Neural, steps=100, batch=128, rate=0.01, smote=True),
    "svd": partial(SVD, factors=8, rate=0.05, batches=5),
    "svd++": partial(SVDPlusPlus, factors=8, rate=0.05, batches=5),
    "neighbours": ContentNeighbours,
    "ridge": ContentRidge,
}
USER_KINDS, ITEM_KINDS = np.arange(60) % 3, np.arange(45) % 3
ALIKE = USER_KINDS[:, None] == ITEM_KINDS
USERS, ITEMS = (with_ids(sp.csr_array(np.eye(3)[kinds])) for kinds in (USER_KINDS, ITEM_KINDS))
KNOWN_ITEMS = 36


@pytest.fixture(params=SOLVERS)
def make(request):
    if "neural" in request.param:
        pytest.importorskip("imblearn")
    return SOLVERS[request.param]


def planted(rated):
    """Users rate the items of their own kind higher, or have mostly those."""
    draws = np.random.default_rng(0).random(ALIKE.shape)[:, :KNOWN_ITEMS]
    users, items = np.nonzero(draws < (0.6 if rated else np.where(ALIKE[:, :KNOWN_ITEMS], 0.7, 0.05)))
    return Pairs(users, items, ALIKE[users, items] - 0.3 if rated else None)


@pytest.mark.parametrize("rated", [True, False])
def test_finds_a_planted_taste_in_new_items_and_repeats_itself(make, rated):
    solver, again = (make().fit(USERS, ITEMS[:KNOWN_ITEMS], planted(rated)) for _ in range(2))
    scores = solver.scores(USERS, ITEMS)
    np.testing.assert_array_equal(scores, again.scores(USERS, ITEMS))
    everything = Pairs(*np.indices(scores.shape).reshape(2, -1))
    np.testing.assert_allclose(solver.predict(USERS, ITEMS, everything), scores.ravel(), atol=1e-4)
    np.testing.assert_allclose(solver.scores(USERS[[7]], ITEMS[[40, 2]]), scores[[7]][:, [40, 2]], atol=1e-4)
    if make is not Naive:
        assert (ITEM_KINDS[KNOWN_ITEMS + scores[:, KNOWN_ITEMS:].argmax(axis=1)] == USER_KINDS).mean() > 0.9


def test_scores_unknown_and_blank_rows_and_ignores_missing_ratings(make):
    pairs = planted(rated=True)
    kept = pairs.users < 50
    targets = np.where(pairs.items == 0, np.nan, pairs.targets)[kept]
    solver = make().fit(USERS[:50], ITEMS[:KNOWN_ITEMS], Pairs(pairs.users[kept], pairs.items[kept], targets))
    assert np.isfinite(solver.scores(USERS, ITEMS)).all()
    assert np.isfinite(solver.scores(USERS * 0, ITEMS * 0)).all()
    assert solver.scores(USERS[:0], ITEMS).shape == (0, 45)
    assert solver.predict(USERS, ITEMS, Pairs(pairs.users[:0], pairs.items[:0])).shape == (0,)


@pytest.mark.parametrize("rated", [True, False])
def test_items_need_no_columns(make, rated):
    scores = make().fit(USERS, ITEMS[:, :0], planted(rated)).scores(USERS, ITEMS[:, :0])
    np.testing.assert_allclose(scores, np.repeat(scores[:, :1], 45, axis=1), atol=1e-6, equal_nan=False)


def test_naive_falls_back_from_item_to_user_to_everyone():
    ids, users, items = with_ids(sp.csr_array((3, 0))), np.array([0, 0, 1]), np.array([0, 1, 0])
    scores = Naive().fit(ids, ids, Pairs(users, items, np.array([5.0, 3, 1]))).scores(ids, ids)
    assert scores.tolist() == [[3, 3, 4], [3, 3, 1], [3, 3, 3]]
    assert Naive().fit(ids, ids, Pairs(users, items)).scores(ids, ids)[2].tolist() == [2, 1, 0]


@pytest.mark.parametrize("columns", [5, 50])
def test_ridge_agrees_with_scikit_learn(columns):
    items, pairs = np.random.default_rng(0).random((KNOWN_ITEMS, columns)), planted(rated=False)
    had = sp.csr_array((np.ones(len(pairs.users)), (pairs.users, pairs.items))).toarray()
    expected = Ridge((items**2).sum(axis=1).mean(), fit_intercept=False).fit(items, had.T).predict(items).T
    ids, items = with_ids(USERS[:, :0]), sp.csr_array(items)
    np.testing.assert_allclose(ContentRidge(1).fit(ids, items, pairs).scores(ids, items), expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("ours", "theirs"), [(SVD, "SVD"), (SVDPlusPlus, "SVDpp")])
def test_within_one_percent_of_surprise(public_data, ours, theirs):
    surprise = pytest.importorskip("surprise")
    log = pd.read_csv(public_data / "raw/ml-100k/u.data", sep="\t", names=["user", "item", "rating"], usecols=range(3))
    known = np.random.default_rng(0).random(len(log)) < 0.8
    train, test = log[known], log[~known]
    reference = getattr(surprise, theirs)(random_state=0)
    reference.fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
    expected = surprise.accuracy.rmse(reference.test(test.itertuples(index=False)), verbose=False)
    users, items = (with_ids(sp.csr_array((log[name].max() + 1, 0))) for name in ("user", "item"))
    solver = ours().fit(users, items, Pairs(*train.to_numpy().T))
    errors = solver.predict(users, items, Pairs(*test.to_numpy().T[:2])).clip(1, 5) - test.rating
    assert np.sqrt((errors**2).mean()) == pytest.approx(expected, rel=0.01)
