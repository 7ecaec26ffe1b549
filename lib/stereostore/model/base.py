"""The one interface of the served model, the baselines and the research models."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Dataset, Users


@dataclass(frozen=True)
class Lists:
    """A row for each query, best first."""

    items: np.ndarray
    """(queries, n) positions in the catalogue. A short list ends in -1."""
    scores: np.ndarray

    @classmethod
    def empty(cls, size: int, n: int) -> Self:
        return cls(np.full((size, n), -1, np.int32), np.zeros((size, n), np.float32))

    @classmethod
    def ranked(cls, items: np.ndarray, valid: np.ndarray, scores: np.ndarray) -> Self:
        """The valid candidates by score, with ties by position."""
        bits = (np.where(valid, scores, -np.inf).astype(np.float32) + np.float32(0)).view(np.int32).astype(np.int64)
        order = np.argsort(-np.where(bits < 0, -(bits & 2**31 - 1), bits) << 31 | items, axis=1)
        return cls(np.where(valid, items, -1), scores).reordered(order)

    @property
    def lengths(self) -> np.ndarray:
        return (self.items >= 0).sum(axis=1)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.items[rows], self.scores[rows])

    def reordered(self, order: np.ndarray) -> Self:
        return type(self)(*(np.take_along_axis(part, order, axis=1) for part in (self.items, self.scores)))

    def first(self, n: int) -> Self:
        """Each row's first n items, closed up over any gaps, and padded to that length."""
        kept = self.reordered(np.argsort(self.items < 0, axis=1, kind="stable")[:, :n])
        found = self.empty(len(self.items), n)
        found.items[:, : kept.items.shape[1]], found.scores[:, : kept.items.shape[1]] = kept.items, kept.scores
        return found

    def followed_by(self, other: "Lists") -> Self:
        return type(self)(np.hstack([self.items, other.items]), np.hstack([self.scores, other.scores]))

    def put(self, rows: np.ndarray, other: "Lists") -> None:
        self.items[rows], self.scores[rows] = other.items, other.scores


class Recommender(Protocol):
    """A model of what users do next.

    Example:
        >>> from stereostore import synthetic
        >>> from stereostore.model import TwoStage
        >>> data = synthetic.dataset(items=100, users=50, interactions=400)
        >>> TwoStage.fit(data, Model()).recommend(data.users, 3).items.shape
        (50, 3)
    """

    @classmethod
    def fit(cls, data: Dataset, settings: Model) -> Self: ...

    def recommend(self, users: Users, n: int, allowed: np.ndarray | None = None) -> Lists:
        """The best n items of each user, who need not be in the data, among a mask of items if one is given."""
