import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

torch = pytest.importorskip("torch")

from stereostore.research.meta.lightgcn import adjacency, lightgcn, propagate  # noqa: E402


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)), st.integers(0, 3))
def test_propagation_and_its_gradient_match_dense_matrix_powers(edges, layers):
    users, items = edges.shape
    dense = np.block([[np.zeros((users, users)), edges], [edges.T, np.zeros((items, items))]])
    roots = np.sqrt(dense.sum(axis=1).clip(1))
    powers = np.mean([np.linalg.matrix_power(dense / np.outer(roots, roots), n) for n in range(layers + 1)], axis=0)
    start, pull = np.random.default_rng(0).normal(size=(2, users + items, 3))
    nodes = torch.tensor(start, requires_grad=True)

    result = propagate(adjacency(sp.csr_array(edges.astype(float))).double(), nodes, layers)
    result.backward(torch.tensor(pull))

    np.testing.assert_allclose(result.detach(), powers @ start, atol=1e-6)
    np.testing.assert_allclose(nodes.grad, powers.T @ pull, atol=1e-6)


def test_embeddings_are_seeded_and_find_planted_groups(dataset, small):
    edges, city = dataset.users.history.matrix(), dataset.items.ids.to_numpy() % 5
    embedding = lightgcn(edges, small, 0)
    cosines, same = embedding @ embedding.T, city[:, None] == city
    assert cosines[same].mean() > cosines[~same].mean() + 0.5
    assert np.array_equal(embedding, lightgcn(edges, small, 0))
    assert not np.array_equal(embedding, lightgcn(edges, small, 1))


def test_an_item_with_no_user_has_no_embedding(small):
    edges = sp.csr_array(np.array([[1, 0, 1], [0, 0, 0]], np.float32))
    np.testing.assert_allclose(np.linalg.norm(lightgcn(edges, small, 0), axis=1), [1, 0, 1], atol=1e-6)
    assert not lightgcn(edges[1:], small, 0).any()
