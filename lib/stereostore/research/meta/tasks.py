"""Each user as a small learning task, with the candidates and the features that the shared sources give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import padded
from stereostore.config.model import Model
from stereostore.data import Dataset, Users
from stereostore.data.metrics import ndcg
from stereostore.model import Lists
from stereostore.model.budget import Budget
from stereostore.model.content import Content
from stereostore.model.retrieval import Candidates, Retriever
from stereostore.model.rules import hidden
from stereostore.model.sources import SOURCES
from stereostore.model.sources.base import Training
from stereostore.research.meta.context import ContextVectors

MAX_SUPPORT = 20
KINDS = SOURCES | {"context": ContextVectors}


@dataclass(frozen=True)
class Tasks:
    """A row a user. A user's support is their latest MAX_SUPPORT items."""

    support: np.ndarray
    """(users, MAX_SUPPORT, features)"""
    shots: np.ndarray
    """The size of each support, past which it is padding."""
    query: np.ndarray
    """(users, candidates, features)"""
    items: np.ndarray
    """(users, candidates), padded with -1."""

    @classmethod
    def of(
        cls, retriever: Retriever, users: Users, names: Sequence[str], width: int, allowed: np.ndarray | None = None
    ) -> "Tasks":
        """For one user or more. Only the signals of `names` are features, and only their sources propose."""
        blocks = retriever.blocks(users, width)
        return cls.joined([_tasks(retriever, users.take(rows), names, width, allowed) for rows in blocks])

    @classmethod
    def joined(cls, parts: Sequence["Tasks"]) -> "Tasks":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: np.ndarray | slice) -> "Tasks":
        return Tasks(*(array[rows] for array in vars(self).values()))

    def ranked(self, scores: np.ndarray) -> Lists:
        return Lists.ranked(self.items.clip(0), self.items >= 0, scores)

    def ndcg_by_shots(self, scores: np.ndarray, truth: sp.csr_array) -> dict[int, float]:
        """An item that was wanted and is no candidate counts as a miss."""
        values = ndcg(self.ranked(scores).items, truth)
        return {int(size): float(values[self.shots == size].mean()) for size in np.unique(self.shots)}


def fit_sources(data: Dataset, settings: Model, horizon: float | None) -> Retriever:
    """The shared sources and the contexts, with every item eligible."""
    items, everything = data.items, np.ones(len(data.items), bool)
    content = Content.of(items.features, items.is_word, settings.features, items.is_group)
    budget = Budget.of(len(data.users), settings)
    return Retriever.fit(Training(data, content, everything, ~everything, horizon, settings, budget), KINDS)


def signal_names(retriever: Retriever, users: Users) -> list[str]:
    return list(retriever.signals(users.take(np.arange(0)), new=False, cold=False))


def _tasks(retriever: Retriever, users: Users, names: Sequence[str], width: int, allowed: np.ndarray | None) -> Tasks:
    signals = {name: one for name, one in retriever.signals(users, new=False, cold=False).items() if name in names}
    found = retriever.candidates(signals, False, width, hidden(users.history, retriever.settings), allowed)
    known = users.history.liked(retriever.settings.liked_from).latest(MAX_SUPPORT)
    support = np.zeros((len(users), MAX_SUPPORT, len(names)), np.float32)
    for half, rows, values in _halves(retriever, replace(users, history=known), names):
        support[rows, half::2] = values
    return Tasks(support, known.lengths, _features(found, names), np.where(found.valid, found.items, -1))


def _halves(retriever: Retriever, users: Users, names: Sequence[str]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The features of every other known item, given the rest. Like a candidate, it must not vouch for itself."""
    for half in 0, 1:
        rows = np.flatnonzero(users.history.lengths > half)
        some = users.take(rows)
        described = some.history.positions % 2 == half
        items, zeros = padded(some.history.where(described).matrix(), MAX_SUPPORT // 2)
        signals = retriever.signals(replace(some, history=some.history.where(~described)), new=False, cold=False)
        yield half, rows, _features(Candidates(items.clip(0), items >= 0, zeros, signals), names)


def _features(candidates: Candidates, names: Sequence[str]) -> np.ndarray:
    """(users, candidates, features). A source that found nothing to say in a small fold gives zeros."""
    signals = dict.fromkeys(names, np.zeros_like) | dict(candidates.signals)
    return np.moveaxis(replace(candidates, signals=signals).values(list(names)), 0, 2)
