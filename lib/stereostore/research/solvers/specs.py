"""Every model of the paper's experiments, with the features that it is given and its one tuned setting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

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
STEPS = {"ridge": 3.0, "linear": 5.0, "boosted": 2.0, "neural": 10.0, "svd": 4.0}
"""The factor by which one level scales a solver's penalty or rate, so that three fits span its useful range."""
NEW_USER_CAUTION = 0.01
"""For new users a model should memorise the items, and so gets this share of the penalty that new items need."""
RATING_PENALTY, RATING_PENALTY_A_USER = 100, 10
"""The linear model's penalty on ratings. It grows with an item's users, who all repeat that item's own noise."""
LINEAR = partial(Linear, tolerance=1e-3, iterations=40)
BOOSTED = partial(Boosted, trees=50, max_cells=200_000)
SVD_BUDGET: dict[str, Any] = {"factors": 20, "epochs": 10, "batches": 10, "rate": 0.01}
"""These three are cheaper than the solvers' defaults, since a full run fits each solver many times."""
NEW_ITEM_RATE, NEW_USER_RATE, SVD_PENALTY = 0.2, 0.5, 0.05
"""The trees' learning rates and the factors' penalty, at level 0."""


class Tuning(NamedTuple):
    """What a solver's settings may depend on."""

    level: int
    new_items: bool
    users: int
    users_an_item: float

    @property
    def caution(self) -> float:
        return 1 if self.new_items else NEW_USER_CAUTION

    def step(self, solver: str) -> float:
        return STEPS[solver] ** self.level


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


def _ridge(one: Tuning) -> Solver:
    return ContentRidge(one.step("ridge") * ContentRidge.penalty)


def _linear_lists(one: Tuning) -> Solver:
    return LINEAR(one.step("linear") * one.caution * one.users)


def _linear_ratings(one: Tuning) -> Solver:
    return LINEAR(one.step("linear") * (RATING_PENALTY + RATING_PENALTY_A_USER * one.caution * one.users_an_item))


def _boosted(one: Tuning) -> Solver:
    return BOOSTED(rate=(NEW_ITEM_RATE if one.new_items else NEW_USER_RATE) / one.step("boosted"))


def _neural(one: Tuning, smote: bool = False) -> Solver:
    return Neural(decay=one.step("neural") * Neural.decay, smote=smote)


def _svd(one: Tuning, kind: type[SVD] = SVD) -> Solver:
    return kind(penalty=SVD_PENALTY * one.step("svd"), **SVD_BUDGET)


USUAL = ("raw", "stereotypes", "paper")
ALL = (*USUAL, "raw_cut", "both")
BY_TYPE = ("raw", "label_stereotypes", "number_stereotypes", "stereotypes", "paper")
MODELS = (
    ModelSpec("popularity", "lists", lambda _: Naive(), ("none",), "both"),
    ModelSpec("item_knn", "lists", lambda one: ContentNeighbours(1 - one.level), ALL, "users", ("item",)),
    ModelSpec("ridge", "lists", _ridge, ALL, "users", ("item",)),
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
