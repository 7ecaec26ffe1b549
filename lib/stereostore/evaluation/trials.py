"""One model on one split: tuning, fitting, and its figures on the held-out data."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stereostore.data import History
from stereostore.evaluation import metrics
from stereostore.evaluation.contenders import LEVELS, Contender
from stereostore.evaluation.splits import Split
from stereostore.evaluation.views import View
from stereostore.solvers.base import Pairs, Solver, standard_scores
from stereostore.solvers.cells import distinct

CUTOFFS = (10, 20, 30)
LONGEST = 100
PRIOR_RATINGS = 2
BINS = 2048

Figures = dict[str, float | np.ndarray]
"""By metric: a number, or one for each test user."""


@dataclass(frozen=True)
class Fitted:
    solver: Solver
    users: sp.csr_array
    items: sp.csr_array
    seconds: float


@dataclass(frozen=True)
class Trial:
    split: Split
    labels: sp.csr_array | None = None
    """The items' labels, for serendipity."""

    def tune(self, contender: Contender, view: View) -> int:
        """The level that does best on this split, which the caller cuts from its own training data."""

        def loss(level: int) -> float:
            fitted = self.fit(contender, view, level)
            if contender.task == "ratings":
                return float((self._errors(fitted) ** 2).sum())
            return -self.ndcg(fitted).mean()

        return min(LEVELS, key=loss)

    def fit(self, contender: Contender, view: View, level: int = 0) -> Fitted:
        """The solver gets only the rows that have a training interaction."""
        split, (users, items) = self.split, contender.inputs(view)
        pairs = self._ratings if contender.task == "ratings" else self._pairs
        solver, start = contender.make(level, split), time.process_time()
        solver.fit(users[split.train_users], items[split.train_items], pairs)
        return Fitted(solver, users, items, time.process_time() - start)

    def rating_figures(self, fitted: Fitted) -> tuple[Figures, np.ndarray]:
        """Errors in the ratings' own units, and each user's squared error."""
        errors = self._errors(fitted)
        if not len(errors):
            return {}, errors
        by_user = np.bincount(self._rated.rows, errors**2)[np.flatnonzero(self._rated.lengths)]
        return {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}, by_user

    def ndcg(self, fitted: Fitted) -> np.ndarray:
        return metrics.list_metrics(self._lists(fitted, 10), self._truth, [10])["ndcg_at_10"]

    def list_figures(self, fitted: Fitted) -> Figures:
        lists = self._lists(fitted, LONGEST)
        figures: Figures = {**metrics.list_metrics(lists, self._truth, CUTOFFS)}
        figures[f"precision_at_{LONGEST}"] = (metrics.gains(lists, self._truth) > 0).mean(axis=1)
        figures["half_life_utility"] = metrics.half_life_utility(lists[:, :30], self._utility)
        figures["coverage_at_10"] = metrics.coverage(lists[:, :10], len(self.split.candidates))
        if self.labels is not None:
            figures["serendipity_at_10"] = metrics.serendipity(lists[:, :10], self.labels[self.split.candidates])
        return figures

    def histograms(self, fitted: Fitted) -> np.ndarray:
        """(2, BINS): the probabilities of all the test pairs that were not consumed, and of those that were."""
        users, items = fitted.users[self.split.test_users], fitted.items[self.split.candidates]

        def count(probabilities: np.ndarray) -> np.ndarray:
            return np.bincount(np.minimum(probabilities * BINS, BINS - 1).astype(int).ravel(), minlength=BINS)

        alike, cell = distinct(users)
        consumed, every = np.zeros((2, BINS), int)
        found = sp.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell))))) @ self._truth
        for row, size in enumerate(np.bincount(cell)):
            scores, hits = fitted.solver.scores(alike[[row]], items)[0], found[[row]]
            every += size * count(scores)
            consumed += count(np.repeat(scores[hits.indices], hits.data.astype(int)))
        return np.array([every - consumed, consumed])

    def _lists(self, fitted: Fitted, length: int) -> np.ndarray:
        """No candidate has been seen by a test user, so users with equal features share one list."""
        (users, cell), items = distinct(fitted.users[self.split.test_users]), fitted.items[self.split.candidates]
        shape = users.shape[0], items.shape[0]
        return metrics.top_lists(lambda rows: fitted.solver.scores(users[rows], items), shape, length)[cell]

    def _errors(self, fitted: Fitted) -> np.ndarray:
        test, known = self._rated, self._known_ratings
        if not len(test.items) or not len(known):
            return np.empty(0)
        scores = fitted.solver.predict(fitted.users, fitted.items, Pairs(test.rows, test.items))
        mean, spread = self.scales
        return (mean[test.rows] + spread[test.rows] * scores).clip(known.min(), known.max()) - test.ratings

    @cached_property
    def _pairs(self) -> Pairs:
        split = self.split
        return Pairs(
            split.train_users.searchsorted(split.train.rows), split.train_items.searchsorted(split.train.items)
        )

    @cached_property
    def _ratings(self) -> Pairs:
        return Pairs(self._pairs.users, self._pairs.items, standard_scores(self.split.train))

    @cached_property
    def _known_ratings(self) -> pd.Series:
        return pd.Series(self.split.train.ratings, self.split.train.rows).dropna()

    @cached_property
    def scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's mean and spread in training, shrunk to everyone's. A new user has everyone's."""
        by_user, users = self._known_ratings.groupby(level=0), range(len(self.split.data.users))
        sizes = by_user.size().reindex(users, fill_value=0).to_numpy()

        def shrunk(values: pd.Series) -> np.ndarray:
            totals = sizes * values.reindex(users, fill_value=0).to_numpy()
            return (totals + PRIOR_RATINGS * totals.sum() / sizes.sum()) / (sizes + PRIOR_RATINGS)

        return shrunk(by_user.mean()), shrunk(by_user.std(ddof=0))

    @cached_property
    def _rated(self) -> History:
        return self.split.test.where(~np.isnan(self.split.test.ratings))

    @cached_property
    def _truth(self) -> sp.csr_array:
        return self._held_out(None)

    @cached_property
    def _utility(self) -> sp.csr_array:
        """A rating less the middle of the scale, or 1 where there are no ratings."""
        known = self._known_ratings
        if known.nunique() < 2:
            return self._truth
        return self._held_out(np.nan_to_num(self.split.test.ratings - (known.min() + known.max()) / 2))

    def _held_out(self, values: np.ndarray | None) -> sp.csr_array:
        return self.split.test.matrix(values)[self.split.test_users][:, self.split.candidates].sorted_indices()
