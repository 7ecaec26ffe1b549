"""Every model of the cold-start experiments, with the features that it is given and its one tuned setting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from stereostore.evaluation.splits import Split
from stereostore.evaluation.views import View
from stereostore.solvers.base import Solver
from stereostore.solvers.boosted import Boosted
from stereostore.solvers.content import ContentNeighbours, ContentRidge
from stereostore.solvers.linear import Linear
from stereostore.solvers.naive import Naive
from stereostore.solvers.neural import Neural
from stereostore.solvers.svd import SVD, with_ids
from stereostore.solvers.svdpp import SVDPlusPlus

LEVELS = (0, -1, 1)
"""The tuning budget of every model: its default, and one step less and more regularised."""


@dataclass(frozen=True)
class Contender:
    name: str
    task: Literal["lists", "ratings"]
    """A solver for lists learns who has what. One for ratings learns standard scores."""
    make: Callable[[int, Split], Solver]
    """From one of the LEVELS."""
    views: tuple[str, ...]
    ids: Literal["", "users", "both"] = ""
    experiments: tuple[str, ...] = ("new_user", "new_item")
    needs: tuple[str, ...] = ()
    ablation: bool = False
    also_lists: bool = False
    """Whether to rank by predicted rating too, as section 7.2 does."""

    def inputs(self, view: View) -> View:
        users, items = view
        if self.ids == "users":
            return with_ids(users[:, :0]), items
        return (with_ids(users), with_ids(items)) if self.ids else view


def _caution(split: Split) -> float:
    """For new users a model should memorise the items, and for new items it must not."""
    return 1 if split.entity == "item" else 0.01


def _linear_lists(level: int, split: Split) -> Solver:
    return Linear(penalty=5.0**level * _caution(split) * len(split.train_users), tolerance=1e-3, iterations=40)


def _linear_ratings(level: int, split: Split) -> Solver:
    ratings_an_item = len(split.train.items) / len(split.train_items)
    return Linear(penalty=5.0**level * (100 + 10 * _caution(split) * ratings_an_item), tolerance=1e-3, iterations=40)


def _boosted(level: int, split: Split) -> Solver:
    return Boosted(trees=50, rate=(0.2 if split.entity == "item" else 0.5) / 2.0**level, max_cells=200_000)


def _neural(level: int, split: Split, smote: bool = False) -> Solver:
    return Neural(decay=10.0**level * 1e-4, smote=smote)


def _svd(level: int, split: Split, kind: type[SVD] = SVD) -> Solver:
    return kind(factors=20, epochs=10, batches=10, rate=0.01, penalty=0.05 * 4.0**level)


USUAL = ("raw", "stereotypes", "paper")
ALL = (*USUAL, "raw_cut", "both")
NEW_ITEM = ("new_item",)
CONTENDERS = (
    Contender("popularity", "lists", lambda *_: Naive(), ("none",), "both"),
    Contender("item_knn", "lists", lambda level, _: ContentNeighbours(1 - level), ALL, "users", NEW_ITEM),
    Contender("ridge", "lists", lambda level, _: ContentRidge(4 * 3.0**level), ALL, "users", NEW_ITEM),
    Contender("linear", "lists", _linear_lists, ALL[:-1]),
    Contender("xgboost", "lists", _boosted, USUAL[:2]),
    Contender(
        "nnsr",
        "lists",
        partial(_neural, smote=True),
        ("raw", "label_stereotypes", "number_stereotypes", "stereotypes", "paper"),
        needs=("torch", "imblearn"),
    ),
    Contender("nnsr_no_smote", "lists", _neural, ("stereotypes",), needs=("torch",), ablation=True),
    Contender("naive", "ratings", lambda *_: Naive(), ("none",), "both"),
    Contender("linear", "ratings", _linear_ratings, USUAL),
    Contender("neural", "ratings", _neural, USUAL, needs=("torch",)),
    Contender("xgboost", "ratings", _boosted, USUAL, also_lists=True),
    Contender("svd", "ratings", _svd, ("none",), "both"),
    Contender("svd_metadata", "ratings", _svd, ("raw",), "both", also_lists=True),
    Contender("svdpp", "ratings", partial(_svd, kind=SVDPlusPlus), ("raw",), "both", NEW_ITEM, also_lists=True),
)
