"""The fast paths against plain references."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from stereostore.ranking.algebra import inverse
from stereostore.ranking.rules import ranked

from stereostore.arrays import MAX_ROWS, WIDE, best, best_of_product, compact, lookup, pair_dots, product, unit, whole

MATRICES = arrays(np.float32, st.tuples(st.integers(1, 6), st.integers(1, 30)), elements=st.integers(-2, 6))


def sparse(matrix):
    return compact(sp.csr_array(matrix))


def rows_of(matrix):
    return [row.tolist() for row in np.split(matrix.indices, matrix.indptr[1:-1])]


def sorted_rows(matrix, n):
    return [[column for column in np.argsort(-row, kind="stable")[:n] if row[column] > 0] for row in matrix]


@given(MATRICES, st.integers(1, 35))
def test_best_is_a_full_sort_with_ties_by_column(matrix, n):
    assert rows_of(best(matrix, n)) == rows_of(best(sparse(matrix), n)) == sorted_rows(matrix, n)
    assert rows_of(best_of_product(sparse(matrix.T), sparse(matrix), n)) == sorted_rows(matrix.T @ matrix, n)


def test_best_of_more_rows_than_a_key_holds():
    matrix = np.random.default_rng(0).integers(5, size=(MAX_ROWS + 9, 4)).astype(np.float32)
    assert rows_of(best(sparse(matrix), 2)) == sorted_rows(matrix, 2)


@given(MATRICES, st.integers(1, 9), st.sampled_from([0, 3000]))
def test_lookups_and_pair_dots_match_dense_products(matrix, n, padding):
    matrix, random = np.pad(matrix, ((0, 0), (0, padding))), np.random.default_rng(n)
    columns, rows = (random.integers(size, size=(len(matrix), n)) for size in (matrix.shape[1] - padding, len(matrix)))
    for left in matrix, sparse(matrix):
        assert (lookup(left, columns) == np.take_along_axis(matrix, columns, 1)).all()
        assert (pair_dots(left, sparse(matrix), rows) == np.take_along_axis(matrix @ matrix.T, rows, 1)).all()


def test_many_lookups_in_long_rows_that_do_not_fit_one_dense_array():
    random = np.random.default_rng(0)
    matrix = compact(sp.random_array((50, 100_000), density=0.01, format="csr", rng=0))
    columns = random.integers(100_000, size=(50, 2000))
    assert (lookup(matrix, columns) == np.take_along_axis(matrix.toarray(), columns, 1)).all()


@given(MATRICES)
def test_a_product_with_a_wide_table_is_scipys_to_the_last_bit(matrix):
    left, narrow = sparse(matrix / 7), sparse(matrix.T / 3)
    right = sp.csr_array((narrow.data, narrow.indices * 1000, narrow.indptr), shape=(narrow.shape[0], WIDE))
    found, expected = product(left, right), left @ right
    assert (found.shape, rows_of(found)) == (expected.shape, rows_of(expected))
    assert found.data.tolist() == expected.data.tolist()


@given(MATRICES)
def test_ranked_is_a_full_sort_with_ties_by_position(scores):
    items = np.broadcast_to(np.arange(scores.shape[1])[::-1], scores.shape)
    expected = np.take_along_axis(items, np.lexsort([items, -scores]), 1)
    assert (ranked(items, np.ones(scores.shape, bool), scores)[0] == expected).all()


def test_products_of_whole_vectors_are_exact():
    vectors = whole(unit(np.random.default_rng(0).random((50, 160))))
    assert (vectors @ vectors.T == vectors.astype(np.int64) @ vectors.astype(np.int64).T).all()


def test_inverse_matches_numpy():
    rows = np.random.default_rng(0).normal(size=(30, 12))
    np.testing.assert_allclose(inverse(rows.T @ rows, 2), np.linalg.inv(rows.T @ rows + 2 * np.eye(12)), atol=1e-4)
