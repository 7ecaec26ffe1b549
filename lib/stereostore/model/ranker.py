"""The model that orders candidates: a logistic regression, and boosted trees that correct it.

The regression needs few examples, so a small shop gets a sound order. The trees learn how far to trust each signal for
which user, and earn more of the score as the examples grow.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from stereostore.arrays import indptr_of

if TYPE_CHECKING:
    import xgboost

TREES = {"max_depth": 5, "eta": 0.15, "lambda": 100, "min_child_weight": 20, "colsample_bytree": 0.5, "max_bin": 64}
FORWARD_TREES, FORWARD_CAUTION = {"subsample": 0.5, "colsample_bytree": 0.3}, 4
"""What changes for forward cuts: the trees' samples, and a factor on both penalties."""
PENALTY, BAND_PENALTY = 30.0, 100.0
"""They draw the slopes towards zero, and those of a band towards the slopes of all users."""
LENGTH, BANDS = "user.interactions", (1, 4, 16)
"""Each band of history lengths has slopes of its own."""
FIRST_SCREEN, FIRST_SCREEN_PENALTY = {"popularity.newcomers": 0.3, "popularity.short": 0.2, "blend.votes": 0.2}, 2000.0
"""Users with no history all get much the same list, so a cut tells little. They start from recent popularity."""
LONGEST_STEP = 0.8
"""In standard deviations of the scores. A full first step of Newton's method can overshoot on a rare signal."""
NEWTON_STEPS, BAND_STEPS = 4, 2
KNEE, NEW_ITEM_KNEE, LOWEST_KNEE = 0.3, 0.85, 0.02
"""A signal is linear up to this quantile of its sizes, or this share of their mean, and logarithmic beyond."""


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
        """With the signals that will be on offer. One that a fold lacks, having too little data, is zero there."""
        names = [name for name in dict.fromkeys(name for part in parts for name in part.names) if name in offered]
        values = np.zeros((len(names), sum(len(part.labels) for part in parts)), np.float32)
        for part, start in zip(parts, indptr_of(np.array([len(part.labels) for part in parts])), strict=False):
            for name in set(part.names) & set(names):
                values[names.index(name), start : start + len(part.labels)] = part.values[part.names.index(name)]
        rest = ((part.labels, part.sizes, part.weights) for part in parts)
        return cls(names, values, *map(np.concatenate, zip(*rest, strict=True)))


class _Loss:
    """The logistic loss with a free intercept for each query, so that nothing is spent on telling users apart."""

    def __init__(self, labels: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> None:
        self.labels, self.weights = labels.astype(np.float32), np.repeat(weights, sizes).astype(np.float32)
        self.sizes, self.starts = sizes, indptr_of(sizes)[:-1]
        hits = self.total(self.labels)
        self.intercepts = np.log((hits + 0.1) / (self.sizes - hits + 0.1)).astype(np.float32)

    def derivatives(self, margins: np.ndarray, _: object = None, steps: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """After moving the intercepts some steps of Newton's method."""
        for step in range(steps + 1):
            chances = 0.5 + 0.5 * np.tanh((margins + np.repeat(self.intercepts, self.sizes)) / 2)
            slopes, curvatures = (chances - self.labels) * self.weights, chances * (1 - chances) * self.weights
            if step < steps:
                self.intercepts -= (self.total(slopes) / (self.total(curvatures) + 1e-2)).clip(-2, 2)
        return slopes, curvatures

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1)


@dataclass(frozen=True)
class Ranker:
    names: list[str]
    knees: np.ndarray
    slopes: np.ndarray
    """(bands, names)"""
    trees: np.ndarray | None = None
    """The bytes of XGBoost's own format, which holds no code."""

    @classmethod
    def fit(cls, examples: Examples, trees: int, comparable: bool, forward: bool = False) -> Self:
        """With `comparable`, one regression with no negative slope scores for all users, so audiences can compare them.

        That is for new items, which are so few that trees would learn them by heart. So would they the few best
        sellers that `forward` cuts share, and such examples get a more cautious fit. They are also a fair sample of
        tomorrow's users, so each counts as it will in NDCG; held-out users are not, and count alike.
        """
        varying = np.flatnonzero((np.ptp(examples.values, axis=1) > 0) | (np.array(examples.names) == LENGTH))
        names, values = [examples.names[row] for row in varying], examples.values[varying]
        sample = np.abs(values[:, :: len(examples.labels) // 20_000 + 1])
        knees = np.array([_knee(row[row > 0], NEW_ITEM_KNEE if comparable else KNEE) for row in sample], np.float32)
        weights = examples.weights / examples.weights.mean() if forward else np.ones(len(examples.sizes))
        examples = replace(examples, names=names, values=values, weights=weights)
        slopes = _slopes(examples, knees, comparable, forward)
        if comparable:
            used = np.flatnonzero(slopes.any(axis=0) | (np.array(names) == LENGTH))
            return cls([names[row] for row in used], knees[used], slopes[:, used])
        import xgboost

        linear = cls(names, knees, slopes)
        margins, loss = linear._linear(values), _Loss(examples.labels, examples.sizes, examples.weights)
        loss.intercepts -= loss.total(margins) / loss.sizes
        loss.derivatives(margins, steps=4)
        parameters = TREES | (FORWARD_TREES if forward else {}) | {"base_score": 0, "nthread": 1, "seed": 0}
        data = xgboost.QuantileDMatrix(values.T, base_margin=margins, max_bin=int(TREES["max_bin"]), nthread=1)
        booster = xgboost.train(parameters, data, trees // 2 if forward else trees, obj=loss.derivatives)
        return replace(linear, trees=np.frombuffer(booster.save_raw("ubj"), np.uint8))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From (names, …) values."""
        flat = values.reshape(len(values), -1)
        scores = self._linear(flat)
        if self.trees is not None:
            scores += self._booster.inplace_predict(flat.T, predict_type="margin")
        return scores.reshape(values.shape[1:])

    def contributions(self, values: np.ndarray, typical: np.ndarray) -> dict[str, float]:
        """What each signal adds to one candidate's score, beside a typical candidate: SHAP values, for the trees."""
        import xgboost

        shares = self.slopes[self._bands(values)] * (np.arcsinh(values / self.knees) - np.arcsinh(typical / self.knees))
        if self.trees is not None:
            shares += self._booster.predict(xgboost.DMatrix(values[None]), pred_contribs=True)[0, :-1]
        return dict(zip(self.names, shares.tolist(), strict=True))

    def _bands(self, values: np.ndarray) -> np.ndarray:
        return np.digitize(values[self.names.index(LENGTH)], BANDS)

    def _linear(self, values: np.ndarray) -> np.ndarray:
        """Summed a signal at a time, since BLAS would pick its order by the size of the batch."""
        total, bands = np.zeros(values.shape[1], np.float32), self._bands(values)
        for row, knee, slopes in zip(values, self.knees, self.slopes.T, strict=True):
            if slopes.any():
                total += slopes.take(bands) * np.arcsinh(row / knee)
        return total

    @cached_property
    def _booster(self) -> "xgboost.Booster":
        import xgboost  # it takes a second, which a reader that only looks up coordinates should not pay

        assert self.trees is not None
        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.trees.tobytes()))


def _knee(sizes: np.ndarray, quantile: float) -> float:
    return max(np.quantile(sizes, quantile), sizes.mean() * LOWEST_KNEE) if len(sizes) else 1


def _slopes(examples: Examples, knees: np.ndarray, comparable: bool, forward: bool) -> np.ndarray:
    """(bands, names). Scores that are to be compared between users have the same slopes in every band."""
    labels, sizes, starts = examples.labels, examples.sizes, indptr_of(examples.sizes)[:-1]
    inputs = np.arcsinh(examples.values / knees[:, None])
    inputs -= np.repeat(np.add.reduceat(inputs, starts, axis=1) / sizes.astype(np.float32), sizes, axis=1)
    spreads = inputs.std(axis=1)
    spreads[spreads < 1e-4] = np.inf  # a signal of the user alone cannot order their candidates
    inputs /= spreads[:, None]
    least, zeros = 0 if comparable else -np.inf, np.zeros(len(knees), np.float32)
    caution = FORWARD_CAUTION if forward else 1
    pooled = _regress(inputs, _Loss(labels, sizes, examples.weights), zeros, least, PENALTY * caution, NEWTON_STEPS)
    slopes = np.tile(pooled, (len(BANDS) + 1, 1))
    bands = np.digitize(examples.values[examples.names.index(LENGTH), starts], BANDS)
    for band in () if comparable else np.unique(bands):
        own, rows = bands == band, np.repeat(bands == band, sizes)
        loss = _Loss(labels[rows], sizes[own], examples.weights[own])
        prior, penalty = pooled, BAND_PENALTY * caution
        if forward and band == 0:
            prior = np.array([FIRST_SCREEN.get(name, 0) for name in examples.names], np.float32)
            penalty = FIRST_SCREEN_PENALTY
        slopes[band] = _regress(inputs[:, rows], loss, prior, least, penalty, BAND_STEPS)
    return slopes / spreads


def _regress(
    inputs: np.ndarray, loss: _Loss, prior: np.ndarray, least: float, penalty: float, steps: int
) -> np.ndarray:
    """Newton's method from the prior slopes, with the intercepts solved out of each step. `least` bounds a slope."""
    from scipy.optimize import lsq_linear

    slopes = prior
    for _ in range(steps):
        gradients, curvatures = loss.derivatives(slopes @ inputs, steps=3)
        weighted = inputs * curvatures
        sums = loss.total(weighted)
        hessian = (weighted @ inputs.T - (sums / (loss.total(curvatures) + 1e-6)) @ sums.T).astype(float)
        root = np.linalg.cholesky(hessian + penalty * np.eye(len(prior))).T
        target = np.linalg.solve(root.T, hessian @ slopes - inputs @ gradients + penalty * prior)
        step = lsq_linear(root, target, (least, np.inf), "bvls").x.astype(np.float32) - slopes
        slopes = slopes + step / np.float32(max((step @ inputs).std() / LONGEST_STEP, 1))
    return slopes
