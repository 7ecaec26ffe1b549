"""How much work each user gets. It is fixed at training, so that the reader does what the batch did."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Dataset

FEWEST_CANDIDATES, MOST_CANDIDATES = 24, 120
MAX_EXACT_ITEMS = 100_000
CELLS_PER_ROW = 20
"""Scoring this many cells of a dense product costs less than ranking one row."""


@dataclass(frozen=True)
class Budget:
    exact: bool
    """Whether signals may score the whole catalogue for each user."""
    candidates: int
    neighbours: int
    """The length of a row in the tables that propose candidates."""
    history: int
    """How many of a user's latest items the signals read."""
    episodes: int
    trees: int
    depth: int
    population: int

    @classmethod
    def of(cls, data: Dataset, settings: Model) -> Self:
        size, population = len(data.items), max(data.population, 1)
        affordable = settings.ranked_rows // (2 * population)  # every user gets two lists
        candidates = int(np.clip(min(affordable, size // 30), FEWEST_CANDIDATES, MOST_CANDIDATES))
        episodes = int(np.clip(len(data.users.history.items) // 8, 1000, 24_000))
        exact = size <= MAX_EXACT_ITEMS and size * population <= CELLS_PER_ROW * settings.ranked_rows
        if affordable < MOST_CANDIDATES:
            return cls(False, candidates, candidates, candidates, episodes, max(50, candidates), 4, population)
        trees = int(np.clip(episodes // 50, 30, 200))
        return cls(exact, candidates, 300 if exact else 50, 500 if exact else 50, episodes, trees, 6, population)
