"""LightGCN (He et al. 2020), trained on the whole graph at once with a sampled softmax over cosines."""

import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import column_counts, scaled, unit
from stereostore.config.meta import Meta
from stereostore.config.model import Model
from stereostore.data import Dataset, Users
from stereostore.model import Lists
from stereostore.model.rules import hidden
from stereostore.research.dense import top_lists
from stereostore.research.meta.device import best_device, torch

LAYERS = 3
"""As in He et al."""
NEGATIVES, CONTRASTED_USERS = 512, 2**15
"""A step contrasts a sample of items with a sample of users, which bounds its matrix of logits."""
LEARNING_RATE, START_SPREAD = 0.15, 0.1
"""The rate is high beside the first vectors' spread, because there are only a few dozen steps."""
POPULARITY_WEIGHTS = (0.1, 0.14, 0.18, 0.25, 0.45)
"""The grid from which validation picks the weight of log popularity beside a cosine."""
PRIOR_USERS = 0.1
"""Added to each item's count, so that an item with no user has a logarithm."""
WHITENING_FLOOR, WHITENING_POWER = 0.2, 0.75
"""They stop short of full whitening, which would blow up the directions that hold only noise."""


class _SymmetricProduct(torch.autograd.Function):
    """A product with a symmetric sparse matrix. torch's own backward pass would transpose it at every call."""

    @staticmethod
    def forward(ctx: Any, symmetric: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        ctx.symmetric = symmetric
        return symmetric @ dense

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, ctx.symmetric @ gradient


def bipartite(edges: sp.csr_array) -> torch.Tensor:
    """The symmetric matrix over users, then items, of a (users, items) matrix."""
    graph = sp.block_array([[None, edges], [edges.T, None]], format="csr").sorted_indices()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        arrays = torch.from_numpy(graph.indptr), torch.from_numpy(graph.indices), torch.from_numpy(graph.data)
        return torch.sparse_csr_tensor(*arrays, graph.shape, check_invariants=True)


def adjacency(edges: sp.csr_array) -> torch.Tensor:
    return bipartite(scaled(edges, np.diff(edges.indptr).clip(1) ** -0.5, column_counts(edges).clip(1) ** -0.5))


def propagate(graph: torch.Tensor, nodes: torch.Tensor, layers: int = LAYERS) -> torch.Tensor:
    """The mean of the nodes' vectors after 0 to `layers` hops."""
    total = nodes
    for _ in range(layers):
        total = nodes + _SymmetricProduct.apply(graph, total)
    return total / (layers + 1)


def lightgcn(edges: sp.csr_array, config: Meta, seed: int) -> np.ndarray:
    """(items, dimensions) unit vectors from (users, items) ones; zero for an item with no user."""
    embedding = np.zeros((edges.shape[1], config.dimensions), np.float32)
    active = np.flatnonzero(edges.sum(axis=0))
    if not len(active):
        return embedding
    edges = edges[np.diff(edges.indptr) > 0][:, active]
    device, rng, sizes = best_device(), np.random.default_rng(seed), list(edges.shape)
    graph, links = adjacency(edges).to(device), bipartite(edges).to(device)
    degrees = torch.tensor(np.diff(edges.indptr), device=device)
    start = START_SPREAD * rng.standard_normal((sum(sizes), config.dimensions), np.float32)
    nodes = torch.tensor(start, device=device, requires_grad=True)
    optimiser = torch.optim.Adam([nodes], LEARNING_RATE, fused=True)
    for _ in range(config.graph_steps):
        directions = torch.nn.functional.normalize(propagate(graph, nodes))
        users, items = directions.split(sizes)
        # Negatives are drawn by popularity, so a cosine says how much likelier an item is than its popularity implies.
        negatives = items[torch.tensor(rng.choice(edges.indices, NEGATIVES), dtype=torch.long, device=device)]
        attraction = (directions * _SymmetricProduct.apply(links, directions)).sum() / 2 / config.temperature
        rows = torch.tensor(rng.permutation(len(users))[:CONTRASTED_USERS], device=device)
        logits = users[rows] @ (negatives.T / config.temperature)
        repulsion = (degrees[rows] * logits.logsumexp(1)).sum() * len(users) / len(rows)
        optimiser.zero_grad()
        ((repulsion - attraction) / edges.nnz).backward()
        optimiser.step()
    with torch.no_grad():
        embedding[active] = torch.nn.functional.normalize(propagate(graph, nodes))[sizes[0] :].cpu().numpy()
    return embedding


def whitener(embedding: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A matrix that damps the directions which most interactions share, as a least-squares fold-in would."""
    values, vectors = np.linalg.eigh((embedding.T * counts) @ embedding / max(counts.sum(), 1))
    return ((vectors * (values * len(values) + WHITENING_FLOOR) ** -WHITENING_POWER) @ vectors.T).astype(np.float32)


@dataclass(frozen=True)
class LightGcn:
    """A `Recommender` that folds a user in as the sum of their items' vectors, and adds log popularity."""

    embedding: np.ndarray
    counts: np.ndarray
    settings: Model
    mixer: np.ndarray
    popularity_weight: float = POPULARITY_WEIGHTS[2]

    @classmethod
    def fit(cls, data: Dataset, settings: Model, seed: int = 0) -> Self:
        edges = data.users.history.liked(settings.liked_from).matrix()
        embedding, counts = lightgcn(edges, settings.meta or Meta(), seed), column_counts(edges)
        return cls(embedding, counts, settings, whitener(embedding, counts))

    def variants(self) -> list[Self]:
        """With whitened or plain fold-in, at each weight of popularity."""
        grid = product((self.mixer, np.eye(len(self.mixer), dtype=np.float32)), POPULARITY_WEIGHTS)
        return [replace(self, mixer=mixer, popularity_weight=weight) for mixer, weight in grid]

    def recommend(self, users: Users, n: int, allowed: np.ndarray | None = None) -> Lists:
        tastes = unit(users.history.liked(self.settings.liked_from).matrix() @ self.embedding @ self.mixer)
        prior = self.popularity_weight * np.log(self.counts + PRIOR_USERS, dtype=np.float32)
        vectors, prior = (part if allowed is None else part[allowed] for part in (self.embedding, prior))
        return top_lists(
            lambda rows: tastes[rows] @ vectors.T + prior, hidden(users.history, self.settings), n, allowed
        )
