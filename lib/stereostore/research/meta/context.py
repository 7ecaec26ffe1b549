"""The article's three contexts, as a source: LightGCN embeddings, geographic vectors and social vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, unit
from stereostore.config.meta import Meta
from stereostore.data import Users
from stereostore.kernels import Quantised, dense_product
from stereostore.model.retrieval import Retriever
from stereostore.model.sources.base import Queries, Signal, Source, Training
from stereostore.research.meta.geography import SCALES_KM, geographic_vectors
from stereostore.research.meta.lightgcn import lightgcn, whitener

SEED = 0
ANCHORS = 20
"""The number of a user's latest items with which a candidate is compared one by one."""
SHARPNESS = 4
"""A known item's weight falls by e to this power as its cosine with the candidate falls from 1 to 0."""


@dataclass(frozen=True)
class ContextVectors(Source):
    """Its signals are dot products, so what a learner makes of them carries over to vectors that are fitted anew."""

    LABEL = "the contexts of the meta-learners"

    embedding: Quantised
    whitener: np.ndarray
    geographic: list[Quantised]
    """A block for each of SCALES_KM, or none where the items have no places."""
    social: bool

    @classmethod
    def fit(cls, training: Training) -> Self:
        settings, points = training.settings, training.data.items.features.points
        embedding = lightgcn(training.liked.matrix(), settings.meta or Meta(), SEED)
        blocks = [] if points is None else np.hsplit(geographic_vectors(points, SEED), len(SCALES_KM))
        social = training.data.users.friends is not None and "friends" not in settings.without
        mixer = whitener(embedding, training.counts)
        return cls(Quantised.of(embedding), mixer, [Quantised.of(block) for block in blocks], social)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        def dots(vectors: np.ndarray, table: Quantised) -> Signal:
            return lambda items: Quantised.of(vectors).dots(table, items)

        history, embedding, own = queries.history.latest(ANCHORS), self.embedding, queries.profile

        def cosines(items: np.ndarray) -> np.ndarray:
            """(ANCHORS, users, candidates), with -1 for padding."""
            found = np.full((ANCHORS, *items.shape), -1, np.float32)
            found[history.positions, history.rows] = embedding.take(history.items).dots(embedding, items[history.rows])
            return found

        found: dict[str, Signal] = {
            "mean": dots(embedding.combine(own), embedding),
            "recent": dots(embedding.combine(queries.recent), embedding),
            "fold_in": dots(self._fold_in(own), embedding),
            "closest": lambda items: cosines(items).max(axis=0),
            "close": lambda items: sum(np.exp(SHARPNESS * (cosines(items) - 1))) / history.lengths.clip(1)[:, None],
            "coherence": lambda _: np.linalg.norm(embedding.combine(own), axis=1, keepdims=True),
        }
        places = {f"places_{km:g}": block for km, block in zip(SCALES_KM, self.geographic, strict=False)}
        found |= {name: dots(block.combine(own), block) for name, block in places.items()}
        if self.social:
            tables = {"taste": embedding, **places}.items()
            found |= {f"friends_{name}": dots(table.combine(queries.friends_profile), table) for name, table in tables}
        return found

    def item_vectors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of `item_context`."""
        blocks = [np.zeros((len(rows), 0), np.float32), *(block.take(rows).values() for block in self.geographic)]
        return {"embedding": unit(self.embedding.take(rows).values()), "geographic": np.hstack(blocks)}

    def user_vectors(self, retriever: Retriever, users: Users) -> dict[str, np.ndarray]:
        """The columns of `user_context`. The social vector is a weighted mean of the vectors of friends' items."""
        queries = Queries(users, False, retriever.ratings, retriever.settings, retriever.budget)
        theirs = queries.friends_profile if self.social else compact(sp.csr_array(queries.profile.shape))
        social = np.hstack([table.combine(theirs) for table in (self.embedding, *self.geographic)])
        return {"embedding": self._fold_in(queries.profile), "social": social}

    def _fold_in(self, profile: sp.csr_array) -> np.ndarray:
        """The sparse product sums each row in one order, whatever the batch."""
        return unit(dense_product(compact(sp.csr_array(self.embedding.combine(profile))), self.whitener))
