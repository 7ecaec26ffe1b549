"""The row-wise operations and the compiled kernels against plain NumPy and SciPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stereostore import arrays as rows
from stereostore import kernels
from stereostore.model import Lists
from stereostore.model.algebra import conjugate_gradients, gram, inverse, orthonormal

MATRICES = arrays(np.float32, st.tuples(st.integers(1, 6), st.integers(1, 30)), elements=st.integers(-2, 6))
"""Of whole numbers, so that every sum is exact and ties are common."""
SEEDS = st.integers(0, 1000)


def sparse(matrix):
    """With each row's entries out of order, as a history's are."""
    found = rows.compact(sp.csr_array(matrix[:, ::-1]))
    return rows.from_rows(found.data, matrix.shape[1] - 1 - found.indices, found.indptr, matrix.shape[1])


def columns_of(matrix):
    return [row.tolist() for row in np.split(matrix.indices, matrix.indptr[1:-1])]


def sorted_rows(matrix, n):
    return [[column for column in np.argsort(-row, kind="stable")[:n] if row[column] > 0] for row in matrix]


@given(MATRICES, st.integers(1, 35))
def test_top_k_is_a_full_sort_with_ties_by_column(matrix, n):
    assert (
        columns_of(kernels.top_k(matrix, n)) == columns_of(kernels.top_k(sparse(matrix), n)) == sorted_rows(matrix, n)
    )


@given(MATRICES, st.integers(1, 35), SEEDS)
def test_top_k_of_a_product_leaves_out_what_is_barred_or_not_allowed(matrix, n, seed):
    random, product = np.random.default_rng(seed), matrix.T @ matrix
    barred, allowed = random.random(product.shape) < 0.3, random.random(len(product)) < 0.7
    found = kernels.top_k_product(sparse(matrix.T), sparse(matrix), n, sparse(barred), allowed)
    assert columns_of(found) == sorted_rows(product * ~barred * allowed, n)
    assert (found.data == product[rows.row_numbers(found), found.indices]).all()
    assert not any(part.any() for part in kernels.scratch(0))


@given(MATRICES, st.integers(1, 9), SEEDS)
def test_lookups_and_products_match_dense_ones(matrix, n, seed):
    random, product = np.random.default_rng(seed), matrix @ matrix.T
    columns, others = (random.integers(size, size=(len(matrix), n)) for size in matrix.shape[::-1])
    for left in matrix, sparse(matrix):
        assert (kernels.lookup(left, columns) == np.take_along_axis(matrix, columns, 1)).all()
    assert (kernels.pair_dots(sparse(matrix), sparse(matrix), others) == np.take_along_axis(product, others, 1)).all()
    assert (
        kernels.product_at(sparse(matrix), sparse(matrix.T), others) == np.take_along_axis(product, others, 1)
    ).all()
    assert (kernels.dense_product(sparse(matrix), matrix.T) == product).all()
    assert (gram(sparse(matrix.T), sparse(matrix.T)) == product).all()
    assert not any(part.any() for part in kernels.scratch(0))


@pytest.mark.parametrize("k", [0, 1, 250, 260, 590, 700])
def test_top_k_of_long_rows_is_a_full_sort_too(k):
    matrix = np.random.default_rng(k).integers(1, 200, (3, 600)).astype(np.float32)
    assert (
        kernels.top_k(matrix, k).indices.tolist() == np.argsort(-matrix, axis=1, kind="stable")[:, :k].ravel().tolist()
    )


def test_threads_do_not_share_their_scratch_arrays():
    matrix = rows.compact(sp.random_array((400, 400), density=0.1, format="csr", rng=0))
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: kernels.top_k_product(matrix, matrix, 5), range(8))
    assert columns_of(first) == sorted_rows((matrix @ matrix).toarray(), 5)
    assert all((other != first).nnz == 0 for other in others)


@given(MATRICES, SEEDS)
def test_quantised_vectors_keep_their_values_and_their_products(matrix, seed):
    coded, others = (
        kernels.Quantised.of(matrix),
        np.random.default_rng(seed).integers(len(matrix), size=(len(matrix), 4)),
    )
    values, weights = coded.values(), matrix @ matrix.T
    assert (np.abs(values - matrix) <= np.abs(matrix).max(axis=1, keepdims=True) / 250).all()
    np.testing.assert_allclose(coded.dots(coded, others), np.take_along_axis(values @ values.T, others, 1), atol=1e-3)
    np.testing.assert_allclose(coded.combine(sparse(weights)), weights @ values, rtol=1e-4, atol=0.01)


@given(MATRICES)
def test_row_wise_operations_match_dense_ones(matrix):
    stored, (height, width) = sparse(matrix), matrix.shape
    by_row, by_column = np.arange(height) + 1, np.arange(width) + 2
    assert (rows.where(stored, stored.data > 1).toarray() == matrix * (matrix > 1)).all()
    assert (rows.scaled(stored, by_row, by_column).toarray() == matrix * by_row[:, None] * by_column).all()
    for power in 1, 2:
        lengths = np.linalg.norm(matrix, power, axis=1, keepdims=True).clip(1e-9)
        np.testing.assert_allclose(rows.normalised(stored, power).toarray(), matrix / lengths, rtol=1e-5)
    assert (rows.from_padded(*rows.padded(stored, width)[::-1], width).toarray() == matrix).all()
    kept = np.diff(rows.subsampled(stored, 4).indptr)
    assert (np.diff(stored.indptr).clip(max=2) <= kept).all()
    assert kept.max() <= 4


@given(arrays(int, st.integers(0, 30), elements=st.integers(0, 20)), st.integers(1, 50))
def test_blocks_cover_every_row_once_within_the_limit(costs, limit):
    parts = list(rows.blocks(costs, limit))
    assert np.concatenate([np.arange(len(costs))[part] for part in parts]).tolist() == list(range(len(costs)))
    assert all(costs[part][1:].sum() <= limit for part in parts)


@pytest.mark.parametrize(("size", "index"), [(2**31 - 1, np.int32), (2**31 + 5, np.int64)])
def test_offsets_do_not_wrap_at_two_to_the_31(size, index, tmp_path):
    """The arrays are mapped from files that are all holes, and only their last page is touched."""
    values, columns = (np.memmap(tmp_path / kind.__name__, kind, "w+", shape=size) for kind in (np.float32, index))
    values[-2:], columns[-2:] = [1, 2], [3, 4]
    matrix = rows.from_rows(values, columns, rows.indptr_of(np.array([size - 2, 2], np.uint32)), 5)
    assert matrix.indptr.tolist() == [0, size - 2, size]
    assert columns_of(kernels.top_k_product(sparse(np.array([[0, 1]])), matrix, 3)) == [[4, 3]]
    for path in tmp_path.iterdir():
        path.unlink()


@given(MATRICES, SEEDS)
def test_ranked_is_a_full_sort_with_ties_by_position(scores, seed):
    items = np.broadcast_to(np.arange(scores.shape[1])[::-1], scores.shape)
    valid = np.random.default_rng(seed).random(scores.shape) < 0.8
    expected = np.take_along_axis(np.where(valid, items, -1), np.lexsort([items, -scores, ~valid]), 1)
    assert (Lists.ranked(items, valid, scores).items == expected).all()


def test_the_solvers_match_numpy():
    vectors = np.random.default_rng(0).normal(size=(30, 12)).astype(np.float32)
    system = vectors.T @ vectors + 2 * np.eye(12, dtype=np.float32)
    np.testing.assert_allclose(inverse(vectors.T @ vectors, 2), np.linalg.inv(system), atol=1e-4)
    found = conjugate_gradients(system.__matmul__, vectors.T.copy(), system.diagonal(), 20)
    np.testing.assert_allclose(found, np.linalg.solve(system, vectors.T), atol=1e-4)
    basis = orthonormal(vectors)
    np.testing.assert_allclose(basis @ basis.T, vectors @ np.linalg.pinv(vectors), atol=1e-4)
