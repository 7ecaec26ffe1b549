"""The interface of every solver: CSR features in, arrays out."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import scipy.sparse as sp

from stereostore.data import History


@dataclass(frozen=True)
class Pairs:
    """Observed interactions, as rows of the user and item feature matrices."""

    users: np.ndarray
    items: np.ndarray
    targets: np.ndarray | None = None
    """Ratings. Without them a solver learns to tell these pairs from all the others."""


class Solver(Protocol):
    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        """Learn from features of shape (users, user columns) and (items, item columns)."""

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        """One score for each pair. The users and items need not be those of `fit`."""

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        """(users, items) scores. The caller bounds the memory by passing a block of users."""


def standard_scores(history: History) -> np.ndarray:
    """Each rating in standard deviations from its user's mean (section 6.1.2); 0 if all of a user's are equal."""
    rows, rated = history.rows, ~np.isnan(history.ratings)

    def user_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(rows, np.where(rated, values, 0)) / np.maximum(np.bincount(rows, rated), 1))[rows]

    centred = history.ratings - user_mean(history.ratings)
    spread = np.sqrt(user_mean(centred**2))
    return centred / np.where(spread > 1e-6, spread, np.inf)
