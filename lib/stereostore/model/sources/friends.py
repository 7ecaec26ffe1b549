"""What the user's friends have had. Friends count more who resemble the user, or the user's other friends."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import normalised, row_numbers, with_values
from stereostore.kernels import Quantised, pair_dots
from stereostore.model.sources import factors
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

SHARPNESS = 6
"""A friend's weight falls by e to this power as the cosine of their taste with the user's falls from 1 to 0."""


@dataclass(frozen=True)
class FriendsItems(Source):
    LABEL = "had by the user's friends"

    vectors: Quantised

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if training.data.users.friends is None or not (embeddings := training.once(factors.embeddings)):
            return None
        return cls(embeddings.views["broad"])

    def signals(self, queries: Queries) -> dict[str, Signal]:
        links, theirs = queries.friends.links, queries.friends.items
        owners, friends = row_numbers(links), links.indices[:, None]
        damping = np.diff(theirs.indptr)[links.indices].clip(1) ** -0.5
        tastes = factors.taste(theirs, self.vectors)

        def votes(weights: np.ndarray, proposes: float = 0) -> Product:
            # Friends come in any order, so the weights are rounded until their sum is exact.
            return Product(with_values(links, np.rint(weights * 2**16) / 2**16), theirs, proposes)

        def agreement(profile: sp.csr_array) -> np.ndarray:
            cosines = factors.taste(profile, self.vectors).take(owners).dots(tastes, friends)[:, 0]
            return np.exp(SHARPNESS * (cosines - 1))

        overlap = pair_dots(normalised(queries.profile, 2)[owners], theirs, friends)[:, 0] * damping
        found: dict[str, Signal] = {
            "count": votes(np.ones(links.nnz), 1),
            "share": votes(damping / np.sqrt(np.diff(links.indptr))[owners], 1),
            "same_items": votes(overlap, 1),
            "alike": votes(agreement(queries.profile) * damping, 1),
            "typical": votes(agreement(queries.friends_profile) * damping),
        }
        return found
