"""One model on one split: tuning, fitting, and its metrics on the held-out data."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stereostore.config.model import Model
from stereostore.data import History, Users
from stereostore.data.metrics import CUTOFF, coverage, gains, list_metrics, ndcg
from stereostore.model import TwoStage
from stereostore.research.evaluation import metrics
from stereostore.research.evaluation.splits import ColdSplit
from stereostore.research.evaluation.views import View
from stereostore.research.solvers.base import Pairs
from stereostore.research.solvers.cells import distinct
from stereostore.research.solvers.specs import LEVELS, ModelSpec

CUTOFFS = (10, 20, 30)
LONGEST = 100
PRIOR_RATINGS = 2
"""A user's mean and spread are shrunk as if they had so many more ratings that were like everyone's."""
BINS = 2048
"""Probabilities are counted in bins, since there is one for every pair of a test user and an item."""

Metrics = dict[str, float | np.ndarray]
"""By name: a number, or one for each test user."""


class Fitted(NamedTuple):
    model: Any
    """A `SolverRecommender`, or the served model."""
    users: Users
    """All of them, with the features that the model reads."""
    seconds: float


@dataclass(frozen=True)
class Trial:
    split: ColdSplit
    labels: sp.csr_array | None = None
    """The items' labels, for serendipity."""

    def tune(self, spec: ModelSpec, view: View) -> int:
        """The level that does best on this split, which the caller cuts from its own training data."""

        def loss(level: int) -> float:
            fitted = self.fit(spec, view, level)
            return float((self._errors(fitted) ** 2).sum()) if spec.task == "ratings" else -self.ndcg(fitted).mean()

        return min(LEVELS, key=loss)

    def fit(self, spec: ModelSpec, view: View, level: int = 0) -> Fitted:
        data, start = view.apply(self.split.past), time.process_time()
        model = spec.fit(data, Model(features="raw"), level, self.split.entity == "item")
        return Fitted(model, data.users, time.process_time() - start)

    def fit_served(self, view: View, settings: Model) -> Fitted:
        """The model that a night would train. The meta-learners have an experiment of their own."""
        data, start = view.apply(self.split.past), time.process_time()
        model = TwoStage.fit(data, settings.model_copy(update={"meta": None}))
        return Fitted(model, data.users, time.process_time() - start)

    def rating_metrics(self, fitted: Fitted) -> tuple[Metrics, np.ndarray]:
        """Errors in the ratings' own units, and each user's squared error."""
        if not len(errors := self._errors(fitted)):
            return {}, errors
        by_user = np.bincount(self._rated.rows, errors**2)[np.flatnonzero(self._rated.lengths)]
        return {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}, by_user

    def ndcg(self, fitted: Fitted) -> np.ndarray:
        return ndcg(self._lists(fitted, CUTOFF), self._truth)

    def list_metrics(self, fitted: Fitted) -> Metrics:
        lists = self._lists(fitted, LONGEST)
        found: Metrics = {**list_metrics(lists, self._truth, CUTOFFS)}
        found[f"precision_at_{LONGEST}"] = (gains(lists, self._truth) > 0).sum(axis=1) / LONGEST
        found["half_life_utility"] = metrics.half_life_utility(lists[:, : CUTOFFS[-1]], self._utility)
        found["coverage_at_10"] = coverage(lists[:, :CUTOFF], int(self.split.candidates.sum()))
        if self.labels is not None:
            found["serendipity_at_10"] = metrics.serendipity(lists[:, :CUTOFF], self.labels)
        return found

    def histograms(self, fitted: Fitted) -> np.ndarray:
        """(2, BINS): the probabilities of all the test pairs that were not consumed, and of those that were."""
        model, candidates = fitted.model, self.split.candidates
        users, items = model.rows_of(fitted.users)[self.split.test_users], model.items[candidates]

        def count(probabilities: np.ndarray) -> np.ndarray:
            return np.bincount(np.minimum(probabilities * BINS, BINS - 1).astype(int).ravel(), minlength=BINS)

        (first, group), (consumed, every) = distinct(users), np.zeros((2, BINS), int)
        found = sp.csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ self._truth[:, candidates]
        for row, size in enumerate(np.bincount(group)):
            scores, hits = model.solver.scores(users[first[[row]]], items)[0], found[[row]]
            every += size * count(scores)
            consumed += count(np.repeat(scores[hits.indices], hits.data.astype(int)))
        return np.array([every - consumed, consumed])

    @cached_property
    def scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's mean and spread in training, shrunk to everyone's. A new user has everyone's."""
        by_user, users = self._known_ratings.groupby(level=0), range(len(self.split.past.users))
        sizes = by_user.size().reindex(users, fill_value=0).to_numpy()

        def shrunk(values: pd.Series) -> np.ndarray:
            totals = sizes * values.reindex(users, fill_value=0).to_numpy()
            return (totals + PRIOR_RATINGS * totals.sum() / sizes.sum()) / (sizes + PRIOR_RATINGS)

        return shrunk(by_user.mean()), shrunk(by_user.std(ddof=0))

    def _lists(self, fitted: Fitted, n: int) -> np.ndarray:
        options = {"new": self.split.entity == "item"} if isinstance(fitted.model, TwoStage) else {}
        users = fitted.users.take(self.split.test_users)
        return fitted.model.recommend(users, n, self.split.candidates, **options).items

    def _errors(self, fitted: Fitted) -> np.ndarray:
        test, known, model = self._rated, self._known_ratings, fitted.model
        if not len(test.items) or not len(known):
            return np.empty(0)
        scores = model.solver.predict(model.rows_of(fitted.users), model.items, Pairs(test.rows, test.items))
        mean, spread = self.scales
        return (mean[test.rows] + spread[test.rows] * scores).clip(known.min(), known.max()) - test.ratings

    @cached_property
    def _known_ratings(self) -> pd.Series:
        history = self.split.past.users.history
        return pd.Series(history.ratings, history.rows, float).dropna()

    @cached_property
    def _rated(self) -> History:
        return self.split.test.where(~np.isnan(self.split.test.ratings))

    @cached_property
    def _truth(self) -> sp.csr_array:
        return self.split.test.matrix()[self.split.test_users]

    @cached_property
    def _utility(self) -> sp.csr_array:
        """A rating less the middle of the scale, or 1 where there are no ratings."""
        known, test = self._known_ratings, self.split.test
        if known.nunique() < 2:
            return self._truth
        return test.matrix(np.nan_to_num(test.ratings - (known.min() + known.max()) / 2))[self.split.test_users]
