import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from stereostore.data import Events
from stereostore.research.dense import top_lists
from stereostore.research.solvers.base import Pairs, standard_scores
from stereostore.research.solvers.boosted import Boosted
from stereostore.research.solvers.linear import Linear


def dense_solve(users, items, rows, columns, targets, weights, penalty):
    users, items = (np.column_stack([np.ones(len(side)), side]) for side in (users, items))
    joined = np.einsum("pu,pi->pui", users[rows], items[columns]).reshape(len(rows), -1)
    gram = joined.T @ (weights[:, None] * joined) + penalty * np.eye(joined.shape[1])
    return users @ np.linalg.solve(gram, joined.T @ (weights * targets)).reshape(users.shape[1], -1) @ items.T


@given(st.integers(0, 10**6), st.integers(0, 7), st.integers(0, 7), st.sampled_from([5, 200]), st.booleans())
def test_least_squares_equals_a_dense_solve(seed, user_width, item_width, size, rated):
    random = np.random.default_rng(seed)
    users, items = (random.integers(3, size=shape) / 2 for shape in [(25, user_width), (20, item_width)])
    rows, columns = np.divmod(random.choice(500, size, replace=False), 20)
    targets, weights = random.normal(size=size), np.ones(size)
    if rated:
        expected = dense_solve(users, items, rows, columns, targets, weights, 2)
    else:
        observed = sp.csr_array((weights, (rows, columns)), shape=(25, 20)).toarray().ravel()
        expected = dense_solve(users, items, *np.divmod(np.arange(500), 20), observed, np.ones(500), 2)
    features, pairs = (
        (sp.csr_array(users), sp.csr_array(items)),
        Pairs(rows, columns, targets if rated else None),
    )
    model = Linear(penalty=2, tolerance=1e-10, iterations=500).fit(*features, pairs)
    np.testing.assert_allclose(model.scores(*features), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict(*features, pairs), expected[rows, columns], atol=1e-6)


@given(
    st.integers(0, 10**6),
    st.integers(0, 900) | st.integers(4000, 9000),
    st.integers(1, 12),
    st.sampled_from([1, 3, 10**6]),
)
def test_top_lists_equals_a_full_sort(seed, width, n, levels):
    scores = np.random.default_rng(seed).integers(levels, size=(7, width)).astype(np.float32)
    scores -= levels / 2
    found = top_lists(scores.__getitem__, sp.csr_array(scores.shape), n).items[:, :width]
    assert found.tolist() == np.argsort(-scores, kind="stable")[:, :n].tolist()


def test_all_pairs_by_iteration_equal_the_exact_solve(monkeypatch):
    users, items = (sp.random_array((40, width), density=0.3, format="csr", rng=width) for width in (5, 9))
    pairs = Pairs(np.arange(40), np.arange(40) // 2)
    exact = Linear(1).fit(users, items, pairs).weights
    monkeypatch.setattr("stereostore.research.solvers.linear.MAX_EXACT", 0)
    np.testing.assert_allclose(Linear(1, tolerance=1e-10).fit(users, items, pairs).weights, exact, atol=1e-8)


def test_xgboost_gives_one_score_to_a_row_however_it_is_stored():
    random = np.random.default_rng(0)
    users, item = random.integers(3, size=(300, 3)).astype(np.float32), sp.csr_array((1, 0))
    pairs = Pairs(np.arange(300), np.zeros(300, int), (users[:, 1] == 0) + users[:, 2])
    model = Boosted(trees=30).fit(sp.csr_array(users), item, pairs)
    plain, stored_zero = sp.csr_array([[1.0, 0, 2]]), sp.csr_array(([1.0, 0, 2], [0, 1, 2], [0, 3]))
    assert model.scores(plain, item) == model.scores(stored_zero, item) == pytest.approx(3, abs=0.1)


def test_standard_scores_keep_a_user_whose_ratings_are_all_equal():
    ratings = np.array([4, 4, 1, 5, np.nan])
    history = Events.in_order(np.array([0, 2, 5]), np.arange(5), {"rating": pa.array(ratings)}, 5).history()
    np.testing.assert_array_equal(standard_scores(history), [0, 0, -1, 1, np.nan])
