"""Measures the ranker and the simple models on a fold that neither has seen, and picks one for each tier."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import from_padded, scaled, stacked
from stereostore.data.metrics import CUTOFF, discounts, gains, ideal_dcg, standard_error
from stereostore.data.splits import BANDS, Questions
from stereostore.model.base import Lists
from stereostore.model.compute import Compute
from stereostore.model.content import Content
from stereostore.model.examples import candidates_of
from stereostore.model.retrieval import VOTES, Retriever
from stereostore.model.rules import hidden, varied
from stereostore.model.sources.popularity import HALF_LIVES
from stereostore.model.stage import RANKER, TIERS, Stage

POPULARITY, VARIED, NEIGHBOURS = "popularity", "varied", "covisits.all"
SIMPLE = (VOTES, NEIGHBOURS, "popularity.users", *(f"popularity.{name}" for name in HALF_LIVES))
"""The signals that may order a tier's candidates alone."""
MIN_QUESTIONS = 30
SURE = 2
"""The standard errors by which a simple model must beat the ranker, since the best of several is often just lucky."""
CAUGHT_UP = 0.95
"""A user is warm once plain item neighbours reach this share of the best model's NDCG."""


@dataclass(frozen=True)
class Validation:
    earned: dict[str, sp.csr_array]
    """(questions, items) parts of NDCG@10 under each model, under POPULARITY, and under the first with variety."""
    lengths: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(
        cls,
        retriever: Retriever,
        stage: Stage,
        questions: Questions,
        content: Content,
        offered: set[str],
        compute: Compute,
    ) -> Self:
        parts = list(retriever.blocks(questions.users))
        found = compute.map("validation", _scored, (retriever, stage, questions, content), parts)
        values = {
            name: stacked([part[name] for part in found]) for name in found[0] if name in offered or name not in SIMPLE
        }
        return cls(values, questions.users.history.lengths, questions.users.keys)

    @cached_property
    def ndcg(self) -> dict[str, np.ndarray]:
        return {name: parts.sum(axis=1, dtype=float) for name, parts in self.earned.items()}

    def choose(self, among: np.ndarray, untested: str | None = None) -> str:
        """The best model on these questions. With too few of them, it is `untested`, or else the first."""
        default, *others = (name for name in self.ndcg if name not in (POPULARITY, VARIED))
        if among.sum() < MIN_QUESTIONS:
            return untested or default
        leads = {name: self.earned[name][among] - self.earned[default][among] for name in [default, *others]}
        return max(leads, key=lambda name: leads[name].sum() / among.sum() - SURE * _error(leads[name]))

    def warm_from(self) -> int:
        """The start of the band from which on plain collaborative filtering does as well as anything."""
        start, bands = int(BANDS[-1]), np.digitize(self.lengths, BANDS) - 1
        for band in range(len(BANDS) - 1, 1, -1):
            among = bands == band
            if among.sum() >= MIN_QUESTIONS and NEIGHBOURS in self.ndcg:
                if self.ndcg[NEIGHBOURS][among].mean() <= CAUGHT_UP * self.ndcg[self.choose(among)][among].mean():
                    break
                start = int(BANDS[band])
        return start

    def with_models(self, stage: Stage, warm_from: int) -> tuple[Stage, dict[str, float]]:
        """The stage with the best model for each tier, and the figures of what it serves."""
        tiers = np.digitize(self.lengths, [1, warm_from])
        # Where next to nobody comes without a history, the ranker has not learned to do without one.
        untested = [None if stage.new else VOTES, None, None]
        models = tuple(self.choose(tiers == tier, untested[tier]) for tier in range(len(TIERS)))
        served = np.choose(tiers, [self.ndcg[name] for name in models])
        rival = max(
            (name for name in self.ndcg if name.startswith(POPULARITY)), key=lambda name: self.ndcg[name].mean()
        )
        baseline = self.ndcg[rival]
        found = {"validation_users": float(len(np.unique(self.keys))), "ndcg_at_10_error": standard_error(served)}
        if VARIED in self.ndcg:
            cost = next(iter(self.ndcg.values())) - self.ndcg[VARIED]
            served, found["variety_ndcg_cost"] = served - cost, float(cost.mean())
        if baseline.any():
            lift = served.mean() / baseline.mean()
            own = sum(scaled(self.earned[name], tiers == tier) for tier, name in enumerate(models))
            error = _error(own - lift * self.earned[rival]) / baseline.mean()
            # The lift is a forecast, and the next period will have as much luck of its own as this one had.
            found |= {"lift": lift, "lift_error": np.sqrt(2) * error}
        groups = {"": tiers >= 0} | {f"{name}_": tiers == tier for tier, name in enumerate(TIERS) if not stage.new}
        for group, among in groups.items():
            if among.any():
                found[f"{group}ndcg_at_10"] = served[among].mean()
                found[f"{group}popularity_ndcg_at_10"] = baseline[among].mean()
        prefix = "new_item_" if stage.new else ""
        return replace(stage, models=models), {prefix + name: float(value) for name, value in found.items()}


def _error(parts: sp.csr_array) -> float:
    """The standard error of the mean of the rows' sums.

    Users are not independent: one item that takes off moves them all, and the next period has other such items.
    """
    by_user, by_item = parts.sum(axis=1, dtype=float), parts.sum(axis=0, dtype=float)
    return float(np.hypot(standard_error(by_user), np.linalg.norm(by_item) / len(by_user)))


def _scored(shared: tuple[Retriever, Stage, Questions, Content], rows: np.ndarray) -> dict[str, sp.csr_array]:
    retriever, stage, questions, content = shared
    questions = questions.take(rows)
    candidates = candidates_of(retriever, stage, questions.users)
    simple = [name for name in SIMPLE if name == VOTES or name in candidates.signals]
    lists = {
        model: Lists.ranked(candidates.items, candidates.valid, stage.scores(model, candidates))
        for model in ([RANKER] if stage.ranker else []) + simple
    }
    if variety := retriever.settings.variety:
        lists[VARIED] = varied(next(iter(lists.values())), content, variety, CUTOFF)
    popular = retriever.candidates({}, stage.new, CUTOFF, hidden(questions.users.history, retriever.settings))
    tops = {model: one.items[:, :CUTOFF] for model, one in lists.items()}
    tops[POPULARITY] = np.where(popular.valid, popular.items, -1)
    worth = discounts(CUTOFF) / ideal_dcg(questions.truth)[:, None]
    return {
        model: from_padded(worth, np.where(gains(top, questions.truth) > 0, top, -1), len(content))
        for model, top in tops.items()
    }
