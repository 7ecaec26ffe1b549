"""Every model of the paper's experiments, with the features that it is given and its one tuned setting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_padded, normalised
from stereostore.config.model import Model
from stereostore.data import Dataset, Users
from stereostore.model import Lists
from stereostore.model.rules import hidden
from stereostore.research.dense import top_lists
from stereostore.research.solvers.base import Pairs, Solver, standard_scores
from stereostore.research.solvers.boosted import Boosted
from stereostore.research.solvers.cells import distinct
from stereostore.research.solvers.content import ContentNeighbours, ContentRidge
from stereostore.research.solvers.linear import Linear
from stereostore.research.solvers.naive import Naive
from stereostore.research.solvers.neural import Neural
from stereostore.research.solvers.svd import SVD, SVDPlusPlus, with_ids

LEVELS = (0, -1, 1)
"""The tuning budget of every model: its default, and one step less and more regularised."""


class Tuning(NamedTuple):
    """What a solver's settings may depend on."""

    level: int
    new_items: bool
    users: int
    users_an_item: float

    @property
    def caution(self) -> float:
        """For new users a model should memorise the items, and for new items it must not."""
        return 1 if self.new_items else 0.01


@dataclass(frozen=True)
class ModelSpec:
    name: str
    task: Literal["lists", "ratings"]
    """A solver for lists learns who has what. One for ratings learns standard scores."""
    make: Callable[[Tuning], Solver]
    views: tuple[str, ...]
    """The sets of features with which the experiments try it."""
    ids: Literal["", "users", "both"] = ""
    """Who gets a column of their own. With `users`, that is all that the model knows of a user."""
    entities: tuple[str, ...] = ("user", "item")
    """Whether it is tried on new users, on new items, or on both."""
    needs: str | None = None
    ablation: bool = False
    also_lists: bool = False
    """Whether to rank by predicted rating too, as section 7.2 does."""

    def fit(self, data: Dataset, settings: Model, level: int = 0, new_items: bool = False) -> "SolverRecommender":
        """On the features that `settings` names. The solver gets only the rows that have an interaction."""
        history, items = data.users.history, data.items.features.view(settings.features)
        active, had = np.flatnonzero(history.lengths), np.flatnonzero(data.counts)
        solver = self.make(Tuning(level, new_items, len(active), len(history.items) / max(len(had), 1)))
        items = with_ids(items) if self.ids == "both" else items
        model = SolverRecommender(solver, self.ids, data.users.keys, items, settings)
        targets = standard_scores(history) if self.task == "ratings" else None
        pairs = Pairs(active.searchsorted(history.rows), had.searchsorted(history.items), targets)
        solver.fit(model.rows_of(data.users)[active], model.items[had], pairs)
        return model


@dataclass(frozen=True)
class SolverRecommender:
    """A fitted solver as a `Recommender`."""

    solver: Solver
    ids: str
    keys: np.ndarray
    """Of the training users, so that a model with ids finds their columns again. Such a model is never served."""
    items: sp.csr_array
    settings: Model

    def rows_of(self, users: Users) -> sp.csr_array:
        """The users as the solver reads them."""
        features = users.features.view(self.settings.features)
        if not self.ids:
            return features
        columns = np.where(np.isin(users.keys, self.keys), self.keys.searchsorted(users.keys), -1)[:, None]
        features = normalised(features if self.ids == "both" else features[:, :0], 2)
        return compact(sp.hstack([from_padded(np.ones(columns.shape), columns, len(self.keys)), features]))

    def recommend(self, users: Users, n: int, allowed: np.ndarray | None = None) -> Lists:
        """Users who differ in nothing that matters to a list are scored once."""
        rows, barred = self.rows_of(users), hidden(users.history, self.settings)
        first, group = distinct(compact(sp.hstack([rows, barred if allowed is None else barred[:, allowed]])))
        rows, items = rows[first], self.items if allowed is None else self.items[allowed]
        return top_lists(lambda block: self.solver.scores(rows[block], items), barred[first], n, allowed).take(group)


# Each level scales a penalty or a rate by a step, so that three fits span its useful range.
def _linear_lists(one: Tuning) -> Solver:
    return Linear(penalty=5.0**one.level * one.caution * one.users, tolerance=1e-3, iterations=40)


def _linear_ratings(one: Tuning) -> Solver:
    return Linear(penalty=5.0**one.level * (100 + 10 * one.caution * one.users_an_item), tolerance=1e-3, iterations=40)


def _boosted(one: Tuning) -> Solver:
    return Boosted(trees=50, rate=(0.2 if one.new_items else 0.5) / 2.0**one.level, max_cells=200_000)


def _neural(one: Tuning, smote: bool = False) -> Solver:
    return Neural(decay=10.0**one.level * 1e-4, smote=smote)


def _svd(one: Tuning, kind: type[SVD] = SVD) -> Solver:
    return kind(factors=20, epochs=10, batches=10, rate=0.01, penalty=0.05 * 4.0**one.level)


USUAL = ("raw", "stereotypes", "paper")
ALL = (*USUAL, "raw_cut", "both")
BY_TYPE = ("raw", "label_stereotypes", "number_stereotypes", "stereotypes", "paper")
MODELS = (
    ModelSpec("popularity", "lists", lambda _: Naive(), ("none",), "both"),
    ModelSpec("item_knn", "lists", lambda one: ContentNeighbours(1 - one.level), ALL, "users", ("item",)),
    ModelSpec("ridge", "lists", lambda one: ContentRidge(4 * 3.0**one.level), ALL, "users", ("item",)),
    ModelSpec("linear", "lists", _linear_lists, ALL[:-1]),
    ModelSpec("xgboost", "lists", _boosted, USUAL[:2]),
    ModelSpec("nnsr", "lists", partial(_neural, smote=True), BY_TYPE, needs="imblearn"),
    ModelSpec("nnsr_no_smote", "lists", _neural, ("stereotypes",), ablation=True),
    ModelSpec("naive", "ratings", lambda _: Naive(), ("none",), "both"),
    ModelSpec("linear", "ratings", _linear_ratings, USUAL),
    ModelSpec("neural", "ratings", _neural, USUAL),
    ModelSpec("xgboost", "ratings", _boosted, USUAL, also_lists=True),
    ModelSpec("svd", "ratings", _svd, ("none",), "both"),
    ModelSpec("svd_metadata", "ratings", _svd, ("raw",), "both", also_lists=True),
    ModelSpec("svdpp", "ratings", partial(_svd, kind=SVDPlusPlus), ("raw",), "both", ("item",), also_lists=True),
)
