"""Linear models that predict each item from the user's others, and so do not count the same evidence twice."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_rows, normalised, padded, positions_in_rows, scaled, stacked, where
from stereostore.kernels import dense_product, top_k, top_k_product
from stereostore.model import local_ridge
from stereostore.model.algebra import gram, inverse
from stereostore.model.content import Content
from stereostore.model.sources import covisits
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

HEAD = 2000
MIN_SHARE = 0.5
"""Where the head has less than this share of the interactions, it says too little to be worth its time."""
SHOTS = 8
"""The number of a user's items that dropout leaves."""
PENALTY = 0.25
SLIM_USERS = 80
"""How many of an item's users its regression reads."""
SLIM_ITEM_POWER, SLIM_USER_POWER = 0.2, 0.25
"""A popular neighbour, and a user with many items, are discounted by these powers of their sizes."""


@dataclass(frozen=True)
class Ease(Source):
    """EASE (Steck 2019) over the most popular items, which is a small dense model beside the local ones.

    It is fitted with dropout: it regresses each user's other items on a random few of theirs, as a short history needs.
    """

    LABEL = "predicted from the user's items"

    head: np.ndarray
    slots: np.ndarray
    """Each item's place in the head; for the other items, the place after the last."""
    weights: np.ndarray
    """(head, head + 1), with a last column of zeros."""

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        counts = training.counts
        head = np.sort(np.argsort(-counts, kind="stable")[: min(HEAD, np.count_nonzero(counts))])
        if counts[head].sum() <= MIN_SHARE * counts.sum():
            return None
        slots = np.full(len(counts), len(head), np.int32)
        slots[head] = np.arange(len(head))
        visits, profiles = (_in_head(one, slots, len(head)) for one in (training.matrix, normalised(training.matrix)))
        shown = np.minimum(SHOTS / training.history.lengths.clip(1), 0.5)
        noise = scaled(profiles.power(2), (1 - shown) / shown).sum(axis=0)
        solver = inverse(gram(profiles, profiles), noise + PENALTY)
        target = gram(profiles, visits)
        np.fill_diagonal(target, 0)
        weights = solver @ target
        # An item is never scored for a user who has it, so its own input must not stand in for the others.
        weights -= solver * (weights.diagonal() / solver.diagonal())
        return cls(head, slots, np.pad(weights, [(0, 0), (0, 1)]))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        scores = dense_product(_in_head(queries.profile, self.slots, len(self.head)), self.weights)
        size = len(self.head)
        items = from_rows(np.ones(size), self.head, np.arange(size + 1), len(self.slots))
        return {
            "all": lambda candidates: np.take_along_axis(scores, self.slots[candidates], axis=1),
            "chart": Product(top_k(scores[:, :-1], 2 * queries.budget.candidates), items, ranks=False),
        }


@dataclass(frozen=True)
class Slim(Source):
    """Each item regressed on its nearest co-visited items alone, as in fsSLIM (Ning and Karypis 2011)."""

    LABEL = Ease.LABEL

    table: sp.csr_array
    proposes: bool
    """Whether it votes for candidates. With real times it does not, since it knows nothing of time and adds no gain."""

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        neighbours, size = training.once(covisits.neighbours), training.budget.candidates // 3
        if not neighbours.nnz:
            return None
        item_weights = (training.counts + covisits.PRIOR_COUNT) ** -SLIM_ITEM_POWER
        user_weights = (training.history.lengths + covisits.PRIOR_COUNT) ** -SLIM_USER_POWER
        near, _ = padded(top_k(scaled(neighbours, columns=item_weights), size), size)
        users = scaled(training.once(covisits.visitors), columns=user_weights)
        # The users are in order of hash, so the first of each item are a sample that related items share.
        users = where(users, positions_in_rows(np.diff(users.indptr)) < SLIM_USERS)
        content = Content.plain(scaled(users, (users.power(2).sum(axis=1) + 1) ** -0.5))
        parts = training.compute.map("regressions", _regressed, (content, near), local_ridge.parts_of(len(near), size))
        return cls(top_k(compact(stacked(parts).T), training.budget.neighbours), not training.horizon)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        near = top_k_product(queries.profile, self.table, queries.budget.candidates)
        votes = int(self.proposes)
        return {"all": Product(queries.profile, self.table, 2 * votes), "two_steps": Product(near, self.table, votes)}


def _regressed(shared: tuple[Content, np.ndarray], rows: slice) -> sp.csr_array:
    content, near = shared[0], shared[1][rows]
    return local_ridge.solve(content.take(rows), content.take(near.clip(0).ravel()), near, len(content))


def _in_head(matrix: sp.csr_array, slots: np.ndarray, size: int) -> sp.csr_array:
    kept = where(matrix, slots[matrix.indices] < size)
    return compact(from_rows(kept.data, slots[kept.indices], kept.indptr, size))
