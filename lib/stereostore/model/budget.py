"""How much work each user gets. It is fixed at training, so that the reader does what the batch did."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stereostore.config.model import Model

FEWEST_CANDIDATES, USUAL_CANDIDATES, MOST_CANDIDATES = 20, 100, 200
"""Past the most, more candidates add under a percent of NDCG@20."""
CANDIDATES_PER_PLACE = 10
"""A list that is longer than usual gets so many for each place, up to the most."""
FEWEST_QUERIES, MOST_QUERIES = 1000, 45_000
HELD_OUT_INTERACTIONS = 1_350_000
"""With the usual number of candidates."""


def wanted_candidates(settings: Model) -> int:
    """For each user, where `ranked_rows` does not bind."""
    return int(np.clip(CANDIDATES_PER_PLACE * settings.list_length, USUAL_CANDIDATES, MOST_CANDIDATES))


@dataclass(frozen=True)
class Budget:
    """The sizes follow the candidates that `ranked_rows` affords, so no count of users is a cliff."""

    candidates: int
    queries: int
    """The most that a ranker trains on."""
    population: int

    @classmethod
    def of(cls, users: int, settings: Model) -> Self:
        affordable = settings.ranked_rows // (2 * max(users, 1))  # every user gets two lists
        queries = np.clip(settings.ranked_rows // USUAL_CANDIDATES, FEWEST_QUERIES, MOST_QUERIES)
        candidates = np.clip(affordable, FEWEST_CANDIDATES, wanted_candidates(settings))
        return cls(int(candidates), int(queries), max(users, 1))

    @property
    def neighbours(self) -> int:
        """The length of a row in the sources' tables."""
        return self.candidates * 3 // 2

    @property
    def history(self) -> int:
        """How many of a user's latest items the sources read."""
        return self.candidates * 3

    @property
    def dimensions(self) -> int:
        """Of an embedding, in whole groups of 16."""
        return min(self.candidates, USUAL_CANDIDATES) // 12 * 16 + 16

    @property
    def networks(self) -> int:
        return 1 + min(self.candidates, USUAL_CANDIDATES) // 40

    @property
    def held_out_interactions(self) -> int:
        """The sources are fitted for as many held-out folds as add up to about this many, and for at least one."""
        return HELD_OUT_INTERACTIONS * self.candidates // USUAL_CANDIDATES
