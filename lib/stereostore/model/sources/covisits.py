"""Random walks from the user's items, through the users who had them, to their other items (Paudel et al. 2016)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import (
    compact,
    from_rows,
    normalised,
    positions_in_rows,
    row_numbers,
    scaled,
    where,
    with_values,
)
from stereostore.kernels import pair_dots, top_k, top_k_product
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

PRIOR_COUNT = 3.0
"""Added to the size of a user or an item, so that one chance meeting is weak evidence."""
FROM_ITEM, THROUGH_USER, TO_ITEM = 0.7, 0.5, 0.3
"""The powers of the three sizes that divide a walk's weight."""
POWERS = {"strong": 2, "broad": 0.5}
FOCUS = 10
"""The share of an item's walks that end at its first so many neighbours tells a niche item from a general one."""
HALF_LIFE = 1.0
"""In horizons, of the walks over a decayed log."""


def walks(training: Training, visits: sp.csr_array, to_item: float = TO_ITEM) -> sp.csr_array:
    """(items, items): each item's strongest neighbours, where the second step is weighted by `visits`."""
    sizes = training.counts + PRIOR_COUNT
    outward = scaled(training.once(visitors), sizes**-FROM_ITEM)
    onward = scaled(visits, (training.history.lengths + PRIOR_COUNT) ** -THROUGH_USER, sizes**-to_item)
    table = training.compute.top_k_product("co-visits", outward, onward, training.budget.neighbours + 1)
    return where(table, table.indices != row_numbers(table))


def neighbours(training: Training) -> sp.csr_array:
    return walks(training, training.matrix)


def visitors(training: Training) -> sp.csr_array:
    return compact(training.matrix.T)


@dataclass(frozen=True)
class CoVisits(Source):
    LABEL = "had by the users who had the same items"

    table: sp.csr_array
    powers: dict[str, sp.csr_array]
    """The same squared, so that one strong link counts most, and rooted, so that many weak ones do."""
    lately: sp.csr_array | None
    """The same, with recent visits to the neighbour counting most."""
    figures: dict[str, np.ndarray]
    """Of each item's place in the graph. A hub is near everything, so to be near it says little."""
    sizes: np.ndarray
    social: bool

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        table, lately = training.once(neighbours), None
        powers = {
            name: from_rows(table.data**p, table.indices, table.indptr, table.shape[1]) for name, p in POWERS.items()
        }
        if training.horizon:
            decay = np.exp2(-(training.ages(training.history.times) / HALF_LIFE).clip(max=30))
            lately = walks(training, with_values(training.matrix, training.matrix.data * decay), TO_ITEM / 2)
        if not table.nnz:
            return None
        outward = table.sum(axis=1)
        figures = {"outward": outward, "inward": table.sum(axis=0)}
        figures["focus"] = top_k(table, FOCUS).sum(axis=1) / outward.clip(1e-9)
        figures["neighbours_size"] = table @ np.log1p(training.counts) / outward.clip(1e-9)
        return cls(table, powers, lately, figures, training.counts, training.data.users.friends is not None)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        onward = queries.budget.candidates // 5
        reached = top_k_product(queries.profile, self.table, 3 * queries.budget.candidates)
        near = where(reached, positions_in_rows(np.diff(reached.indptr)) < onward)
        found: dict[str, Signal] = {"all": Product(queries.profile, self.table), "two_steps": Product(near, self.table)}
        found |= {name: Product(queries.profile, table, 0) for name, table in self.powers.items()}
        found |= {name: values.take for name, values in self.figures.items()}
        found["back"] = lambda items: pair_dots(queries.profile, self.table, items)
        found["shared"] = lambda items: pair_dots(reached, self.table, items)
        unseen = top_k_product(queries.profile, self.table, onward, barred=queries.profile)
        found["two_steps_unseen"] = Product(unseen, self.table, 0)
        # A step through popular neighbours finds the best sellers of the user's own corner of a large shop.
        hubs = top_k(scaled(top_k_product(near, self.table, 2 * onward), columns=self.sizes), onward // 2)
        found["through_hubs"] = Product(normalised(hubs), self.table)
        if self.lately is not None:
            found["lately"] = Product(queries.profile, self.lately, 2)
            found["lately_recent"] = Product(queries.recent, self.lately, 0)
        if self.social:
            found["friends"] = Product(top_k_product(queries.friends.links, _shares(queries), onward), self.table)
        return found


def _shares(queries: Queries) -> sp.csr_array:
    theirs = queries.friends.items
    return scaled(theirs, np.diff(theirs.indptr).clip(1) ** -0.5)
