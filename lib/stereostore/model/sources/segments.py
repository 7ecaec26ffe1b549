"""What users with the same attributes have had."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import column_counts, commonest_columns, compact, from_dense, normalised, scaled
from stereostore.data import Features
from stereostore.kernels import dense_product, pair_dots
from stereostore.model.algebra import gram, inverse
from stereostore.model.content import Content
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

MIN_SEGMENT = 10
"""A segment with fewer users would show what one of them has had."""
USER_COLUMNS, ITEM_COLUMNS, HEAD = 200, 300, 2000
"""The sizes of the small dense regressions."""
PENALTY = 300


@dataclass(frozen=True)
class Segments(Source):
    LABEL = "popular with users of the same attributes"
    COLD = True

    favourites: sp.csr_array
    """(user columns, items): the share of each segment that has had the item."""
    columns: np.ndarray
    lifts: np.ndarray
    """(columns, head + 1): how each attribute changes the chance of each popular item, with a last column of zeros."""
    slots: np.ndarray
    item_columns: np.ndarray
    crosses: np.ndarray
    """(columns, item columns): how each attribute changes the share of each label in a user's items."""
    targets: sp.csr_array

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        history, content = training.history, training.content.matrix
        active = np.flatnonzero(history.lengths)
        users = compact(training.data.users.features.take(active).view(training.settings.features))
        sizes = column_counts(users)
        users = scaled(users, columns=sizes >= MIN_SEGMENT)
        if not users.data.any():
            return None
        visits = scaled(training.matrix[active], history.lengths[active] ** -0.5)
        members = scaled(compact(users.T), 1 / (sizes + 2.0 * MIN_SEGMENT))
        favourites = training.compute.top_k_product("segments", members, visits, 2 * training.budget.neighbours)

        columns, head = commonest_columns(users, USER_COLUMNS), commonest_columns(visits, HEAD)
        item_columns, inputs = commonest_columns(content, ITEM_COLUMNS), users[:, columns]
        means = inputs.sum(axis=0) / len(active)
        solver = inverse(gram(inputs, inputs), PENALTY)

        def regress(targets: sp.csr_array) -> np.ndarray:
            """On the targets less their means, so that a user with no attribute is taken for an average one."""
            return (solver @ ((inputs.T @ targets).toarray() - np.outer(means, targets.sum(axis=0)))).astype(np.float32)

        slots = np.full(history.n_items, len(head), np.int32)
        slots[head] = np.arange(len(head))
        lifts = regress(visits[:, head]) / np.sqrt(visits[:, head].sum(axis=0) / len(active) + 1e-3, dtype=np.float32)
        crosses = regress(normalised(visits) @ content[:, item_columns])
        targets = compact(content[:, item_columns])
        return cls(favourites, columns, np.pad(lifts, [(0, 0), (0, 1)]), slots, item_columns, crosses, targets)

    def for_items(self, features: Features, content: Content) -> Self:
        return replace(self, targets=compact(content.matrix[:, self.item_columns]))

    def signals(self, queries: Queries) -> dict[str, Signal]:
        users = compact(queries.users.features.view(queries.settings.features)).sorted_indices()
        common = compact(users[:, self.columns])

        def crosses(items: np.ndarray) -> np.ndarray:
            return pair_dots(from_dense(dense_product(common, self.crosses)), self.targets, items)

        if queries.new:
            return {"crosses": crosses}
        return {
            "crosses": crosses,
            "chart": Product(normalised(users), self.favourites, ranks=False),
            "lift": lambda items: np.take_along_axis(dense_product(common, self.lifts), self.slots[items], axis=1),
        }
