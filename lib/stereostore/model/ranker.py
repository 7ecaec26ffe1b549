"""The model that orders candidates: a logistic regression, and boosted trees that correct it.

The regression needs few examples, so a small shop gets a sound order. The trees learn how far to trust each signal for
which user, and earn more of the score as the examples grow.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from stereostore.arrays import indptr_of

if TYPE_CHECKING:
    import xgboost

TREES = {"max_depth": 5, "eta": 0.15, "lambda": 100, "min_child_weight": 20, "colsample_bytree": 0.5, "max_bin": 64}
PENALTY = 30.0
NEWTON_STEPS = 5
KNEE = 0.3
"""A signal is linear up to this quantile of its sizes, and logarithmic beyond."""


@dataclass(frozen=True)
class Examples:
    """The candidates of queries, a column each."""

    names: list[str]
    values: np.ndarray
    """(names, examples)"""
    labels: np.ndarray
    sizes: np.ndarray
    """The number of examples of each query. They are adjacent."""
    weights: np.ndarray
    """Of each query."""

    @classmethod
    def joined(cls, parts: list["Examples"], offered: set[str]) -> "Examples":
        """With the signals that all the parts have, and that will be on offer when the ranker serves."""
        names = [name for name in parts[0].names if name in offered and all(name in part.names for part in parts)]
        values = np.hstack([part.values[[part.names.index(name) for name in names]] for part in parts])
        rest = ((part.labels, part.sizes, part.weights) for part in parts)
        return cls(names, values, *map(np.concatenate, zip(*rest, strict=True)))


class _Loss:
    """The logistic loss. With `free`, each query has an intercept, so that nothing is spent on telling users apart."""

    def __init__(self, examples: Examples, free: bool) -> None:
        self.labels = examples.labels.astype(np.float32)
        self.weights = np.repeat(examples.weights / examples.weights.mean(), examples.sizes).astype(np.float32)
        self.sizes = examples.sizes if free else np.array([len(self.labels)])
        self.starts = indptr_of(self.sizes)[:-1]
        hits = np.add.reduceat(self.labels, self.starts)
        self.intercepts = np.log((hits + 0.1) / (self.sizes - hits + 0.1)).astype(np.float32)

    def derivatives(self, margins: np.ndarray, _: object = None) -> tuple[np.ndarray, np.ndarray]:
        for step in range(3):
            chances = 0.5 + 0.5 * np.tanh((margins + np.repeat(self.intercepts, self.sizes)) / 2)
            slopes, curvatures = (chances - self.labels) * self.weights, chances * (1 - chances) * self.weights
            if step < 2:
                self.intercepts -= (self.total(slopes) / (self.total(curvatures) + 1e-2)).clip(-2, 2)
        return slopes, curvatures

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1)


@dataclass(frozen=True)
class Ranker:
    names: list[str]
    knees: np.ndarray
    slopes: np.ndarray
    trees: np.ndarray
    """The bytes of XGBoost's own format, which holds no code."""

    @classmethod
    def fit(cls, examples: Examples, trees: int, comparable: bool) -> Self:
        """With `comparable`, scores are log-odds that can be compared between users, and rise with every signal."""
        import xgboost

        varying = np.flatnonzero(np.ptp(examples.values, axis=1) > 0)
        names, values = [examples.names[row] for row in varying], examples.values[varying]
        sample = np.abs(values[:, :: len(examples.labels) // 20_000 + 1])
        knees = np.array([np.quantile(row[row > 0], KNEE) if row.any() else 1 for row in sample], np.float32)
        loss = _Loss(examples, free=not comparable)
        slopes, margins = _regress(np.arcsinh(values / knees[:, None]), loss)
        parameters = TREES | {"base_score": 0, "nthread": 1, "seed": 0}
        if comparable:  # there are few items to learn from, and free trees would learn them by heart
            parameters["monotone_constraints"] = tuple(int(not name.startswith("user.")) for name in names)
        data = xgboost.QuantileDMatrix(values.T, base_margin=margins, max_bin=int(TREES["max_bin"]), nthread=1)
        booster = xgboost.train(parameters, data, trees, obj=loss.derivatives)
        return cls(names, knees, slopes, np.frombuffer(booster.save_raw("ubj"), np.uint8))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From (names, …) values."""
        flat = values.reshape(len(values), -1)
        scores = self._booster.inplace_predict(flat.T, predict_type="margin")
        for row, knee, slope in zip(flat, self.knees, self.slopes, strict=True):  # BLAS sums in an order of its own
            scores += slope * np.arcsinh(row / knee)
        return scores.reshape(values.shape[1:])

    def contributions(self, values: np.ndarray, typical: np.ndarray) -> dict[str, float]:
        """What each signal adds to one candidate's score, beside a typical candidate: SHAP values, for the trees."""
        import xgboost

        shares = self._booster.predict(xgboost.DMatrix(values[None]), pred_contribs=True)[0, :-1]
        shares += self.slopes * (np.arcsinh(values / self.knees) - np.arcsinh(typical / self.knees))
        return dict(zip(self.names, shares.tolist(), strict=True))

    @cached_property
    def _booster(self) -> "xgboost.Booster":
        import xgboost  # it takes a second, which a reader that only looks up coordinates should not pay

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.trees.tobytes()))


def _regress(values: np.ndarray, loss: _Loss) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method, with the intercepts solved out of each step. Returns the slopes and the margins."""
    spreads = values.std(axis=1).clip(1e-6)
    values -= values.mean(axis=1, keepdims=True)
    values /= spreads[:, None]
    slopes, margins = np.zeros(len(values), np.float32), np.zeros(values.shape[1], np.float32)
    for _ in range(NEWTON_STEPS):
        gradients, curvatures = loss.derivatives(margins)
        weighted = values * curvatures
        sums = loss.total(weighted)
        hessian = weighted @ values.T - (sums / (loss.total(curvatures) + 1e-6)) @ sums.T
        step = np.linalg.solve(hessian + PENALTY * np.eye(len(values)), values @ gradients + PENALTY * slopes)
        change = step.astype(np.float32) @ values
        damping = np.float32(1 / max(change.std(), 1))  # a full first step can overshoot on rare signals
        slopes, margins = slopes - damping * step.astype(np.float32), margins - damping * change
    return slopes / spreads, margins
