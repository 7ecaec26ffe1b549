"""A step by metadata and a step by co-visits, in either order, for items that have too few users of their own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import scaled
from stereostore.kernels import pair_dots, top_k, top_k_product
from stereostore.model.sources import covisits
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training
from stereostore.model.sources.content import Similarity


@dataclass(frozen=True)
class Hybrid(Source):
    LABEL = "goes with items that resemble the user's"

    content: Similarity
    neighbours: sp.csr_array
    counts: np.ndarray

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if {"content", "covisits"} & set(training.settings.without):
            return None
        content, neighbours = training.once(Similarity.fit), training.once(covisits.neighbours)
        return cls(content, neighbours, training.counts) if content and neighbours.nnz else None

    def signals(self, queries: Queries) -> dict[str, Signal]:
        content, width = self.content, queries.budget.candidates
        labels = scaled(top_k_product(queries.recent, content.catalogue, width // 2), columns=content.rarity)
        alike = top_k_product(top_k(labels, width // 8), content.postings, width // 6)
        related = top_k_product(top_k_product(queries.recent, self.neighbours, width // 5), content.catalogue, width)
        return {
            "had_with_alike": Product(alike, self.neighbours, 0),
            "like_related": lambda items: pair_dots(related, content.catalogue, items) * (self.counts[items] > 0),
        }
