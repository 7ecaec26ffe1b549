"""The meta-learners as one more source of the served model, and as recommenders on their own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from stereostore.arrays import from_padded, from_rows
from stereostore.config.meta import Meta
from stereostore.config.model import Model
from stereostore.data import Dataset, Users, draw
from stereostore.data.splits import period_of
from stereostore.errors import InputError
from stereostore.model import Lists
from stereostore.model.retrieval import Retriever
from stereostore.model.sources import SOURCES, Source
from stereostore.model.sources.base import Product, Queries, Signal, Training
from stereostore.model.training import VALIDATION_SEED, VALIDATION_SHARE
from stereostore.research.meta.context import SEED
from stereostore.research.meta.episodes import episodes, without_users
from stereostore.research.meta.learners import EXCLUDED, learners_of
from stereostore.research.meta.tasks import KINDS, Tasks, fit_sources, signal_names
from stereostore.research.meta.training import LabelledTasks, TrainedLearner, train, training_folds

MIN_USERS = 100
VOTES = 3
"""A learner's weight in the rank fusion. It has weighed the other sources already, so it outvotes any one."""
CHECK_SHARE, CHECK_USERS, CHECK_SEED = 0.1, 1000, 9001
"""Of the users on whom the learners' checkpoints are chosen."""


def train_learners(data: Dataset, settings: Model, progress: Callable[[str], None]) -> dict[str, TrainedLearner]:
    """Both learners, or none where there are too few users.

    They are trained once, and serve in every fold of the ranker. So that its validation stays honest, they see neither
    the last period of the log nor the users on whom a ranker is validated when the log cannot be cut.
    """
    if np.count_nonzero(data.users.history.lengths) < MIN_USERS:
        return {}
    config, horizon = settings.meta or Meta(), period_of(data, settings)
    if horizon and data.now is not None:
        data = data.as_of(data.now - horizon)
    data = without_users(data, draw(data.users.keys, VALIDATION_SEED) < VALIDATION_SHARE, settings)
    checked = draw(data.users.keys, CHECK_SEED) < CHECK_SHARE
    past = without_users(data, checked, settings)
    progress("Fitting LightGCN and the sources for the meta-learners")
    checks = episodes(data, past, np.flatnonzero(checked), settings, CHECK_USERS)
    if not len(checks) or not (folds := training_folds(past, settings, horizon, SEED)):
        return {}
    names = signal_names(retriever := folds[0][0], data.users)
    training, validation = (LabelledTasks.of(part, names, config.candidates) for part in (folds, [(retriever, checks)]))
    return {
        name: train(learner, training, validation, config, SEED, partial(_say, progress, name))
        for name, learner in learners_of(config).items()
    }


def sources_with(learners: dict[str, TrainedLearner]) -> dict[str, Any]:
    """The `sources` of `TwoStage.fit`, with these learners as one more."""
    return SOURCES | {"meta": SimpleNamespace(COLD=False, fit=partial(MetaLearners.fit, learners=learners))}


@dataclass(frozen=True)
class MetaLearners(Source):
    """Each learner's softmax over its candidates is a signal. It does not score new items."""

    LABEL = "the meta-learners, adapted to the user's first items"

    retriever: Retriever
    """The served model's own sources, and the contexts."""
    learners: dict[str, TrainedLearner]

    @classmethod
    def fit(cls, training: Training, learners: dict[str, TrainedLearner] | None = None) -> Self | None:
        """Given trained learners, a fit costs only LightGCN: the other sources are shared."""
        if learners is None:
            learners = train_learners(training.data, training.settings, lambda _: None)
        return cls(Retriever.fit(training, KINDS), learners) if learners else None

    def signals(self, queries: Queries) -> dict[str, Signal]:
        if queries.new:
            return {}
        if not (size := len(queries)):
            return dict.fromkeys(self.learners, np.zeros_like)
        names, config = next(iter(self.learners.values())).names, queries.settings.meta or Meta()
        tasks = Tasks.of(self.retriever, queries.users, names, config.candidates)
        identity, found = from_rows(np.ones(size), np.arange(size), np.arange(size + 1), size), dict[str, Signal]()
        for name, learner in self.learners.items():
            chances = softmax(learner.scores(tasks).clip(EXCLUDED), axis=1)
            found[name] = Product(identity, from_padded(chances, tasks.items, queries.history.n_items), VOTES)
        return found


@dataclass(frozen=True)
class MetaRecommender:
    """One learner as a `Recommender`. A list is no longer than `meta.candidates`."""

    retriever: Retriever
    learner: TrainedLearner

    @classmethod
    def fit(cls, data: Dataset, settings: Model, name: str = "maml") -> Self:
        """`name` is `maml` or `prototypical`."""
        if not (learners := train_learners(data, settings, lambda _: None)):
            raise InputError(f"The meta-learners need {MIN_USERS} users with interactions.")
        return cls(fit_sources(data, settings, period_of(data, settings)), learners[name])

    def recommend(self, users: Users, n: int, allowed: np.ndarray | None = None) -> Lists:
        if not len(users):
            return Lists.empty(0, n)
        width = (self.retriever.settings.meta or Meta()).candidates
        tasks = Tasks.of(self.retriever, users, self.learner.names, width, allowed)
        return tasks.ranked(self.learner.scores(tasks)).first(n)


def _say(progress: Callable[[str], None], name: str, text: str) -> None:
    progress(f"Training {name}: {text}")
