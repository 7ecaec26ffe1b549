"""The model that orders candidates: a logistic regression, and a few small networks that correct it.

The regression needs few examples, so a small shop gets a sound order. The networks learn how far to trust each signal
for which user, and earn more of the score as the examples grow. They order better than boosted trees, in less time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from stereostore.arrays import indptr_of, positions_in_rows
from stereostore.model.compute import in_threads
from stereostore.model.network import LARGEST_VALUE, Batch, Network

HIDDEN_UNITS, EPOCHS, BATCH_QUERIES = (48, 24), 5, 48
NOISE, NEW_ITEM_NOISE = 0.25, 0.4
"""In standard deviations, added to the networks' inputs in training, so that they cannot learn items by heart."""
ITEM_FIGURES = "ridge.appeal"
"""New items are so few that these signals tell them apart, so only the regression reads them."""
FORWARD_CAUTION = 4
"""A factor on both penalties for forward cuts."""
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
SHAPLEY_ORDERS = 32
CACHED_ROWS = 2048
"""So many candidates are scored at once, so that the networks' layers stay in the processor's cache."""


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

    def derivatives(self, margins: np.ndarray, steps: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """After moving the intercepts some steps of Newton's method."""
        for step in range(steps + 1):
            chances = 0.5 + 0.5 * np.tanh((margins + np.repeat(self.intercepts, self.sizes)) / 2)
            slopes, curvatures = (chances - self.labels) * self.weights, chances * (1 - chances) * self.weights
            if step < steps:
                self.intercepts -= (self.total(slopes) / (self.total(curvatures) + 1e-2)).clip(-2, 2)
        return slopes, curvatures

    def centre(self, margins: np.ndarray) -> None:
        """Moves new intercepts close to the best for these margins."""
        top = margins.max()
        self.intercepts -= np.log(self.total(np.exp(margins - top)) / self.sizes + 1e-30).astype(np.float32) + top

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1)


@dataclass(frozen=True)
class Ranker:
    names: list[str]
    knees: np.ndarray
    slopes: np.ndarray
    """(bands, names)"""
    means: np.ndarray
    spreads: np.ndarray
    """They standardise the networks' inputs."""
    networks: list[Network]

    @classmethod
    def fit(cls, examples: Examples, networks: int, comparable: bool, forward: bool = False) -> Self:
        """With `comparable`, scores mean the same for all users, so that audiences can compare them.

        That is for new items. `forward` cuts share a few best sellers, and get a more cautious fit. They are also a
        fair sample of tomorrow's users, so each counts as it will in NDCG; held-out users are not, and count alike.
        """
        varying = np.flatnonzero((np.ptp(examples.values, axis=1) > 0) | (np.array(examples.names) == LENGTH))
        names, values = [examples.names[row] for row in varying], examples.values[varying]
        sample = np.abs(values[:, :: len(examples.labels) // 20_000 + 1])
        knees = np.array([_knee(row[row > 0], NEW_ITEM_KNEE if comparable else KNEE) for row in sample], np.float32)
        weights = examples.weights / examples.weights.mean() if forward else np.ones(len(examples.sizes))
        examples, inputs = replace(examples, names=names, values=values, weights=weights), _bent(values, knees)
        slopes = _slopes(examples, inputs, comparable, forward)
        spreads = inputs.std(axis=1) + np.float32(1e-4)
        spreads[[comparable and name.startswith(ITEM_FIGURES) for name in names]] = np.inf
        ranker = cls(names, knees, slopes, inputs.mean(axis=1), spreads, [])
        margins, inputs = ranker._linear(values, inputs), np.ascontiguousarray(ranker._standard(inputs))
        train = partial(_network, examples, inputs, margins, comparable)
        return replace(ranker, networks=in_threads(train, range(networks)))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From (names, …) values."""
        flat, scores = values.reshape(len(values), -1), np.empty(values[0].size, np.float32)
        for start in range(0, len(scores), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            inputs = _bent(flat[:, rows], self.knees)
            scores[rows], inputs = self._linear(flat[:, rows], inputs), self._standard(inputs)
            for network in self.networks:
                scores[rows] += network.outputs(inputs) / np.float32(len(self.networks))
        return scores.reshape(values.shape[1:])

    def contributions(self, values: np.ndarray, typical: np.ndarray) -> dict[str, float]:
        """What each signal adds to one candidate's score, beside a typical candidate of the same user.

        These are Shapley values, from a sample of the orders in which one's values can replace the other's.
        """
        turns = np.random.default_rng(0).permuted(np.tile(np.arange(len(values)), (SHAPLEY_ORDERS, 1)), axis=1)
        replaced = turns.T[:, :, None] < np.arange(len(values) + 1)
        steps = np.diff(self.scores(np.where(replaced, values[:, None, None], typical[:, None, None])))
        return dict(zip(self.names, np.take_along_axis(steps, turns, axis=1).mean(axis=0).tolist(), strict=True))

    def _linear(self, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Summed a signal at a time, since BLAS would pick its order by the size of the batch."""
        total, bands = np.zeros(values.shape[1], np.float32), np.digitize(values[self.names.index(LENGTH)], BANDS)
        for row, slopes in zip(inputs, self.slopes.T, strict=True):
            total += slopes.take(bands) * row
        return total

    def _standard(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self.means[:, None]) / self.spreads[:, None]).clip(-LARGEST_VALUE, LARGEST_VALUE).T


def _bent(values: np.ndarray, knees: np.ndarray) -> np.ndarray:
    return np.arcsinh(values / knees[:, None])


def _network(examples: Examples, inputs: np.ndarray, margins: np.ndarray, comparable: bool, seed: int) -> Network:
    """For `comparable` scores each query keeps the regression's intercept, so the network cannot favour a user."""
    random, starts, whole = (
        np.random.default_rng(seed),
        indptr_of(examples.sizes),
        _Loss(examples.labels, examples.sizes, examples.weights),
    )
    whole.centre(margins)
    whole.derivatives(margins, steps=3)
    count = -(-len(examples.sizes) // BATCH_QUERIES)
    noise = random.standard_normal((2 * BATCH_QUERIES * examples.sizes.max(), inputs.shape[1]), np.float32)
    noise *= NEW_ITEM_NOISE if comparable else NOISE

    def gradient(queries: np.ndarray, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        loss = _Loss(examples.labels[rows], examples.sizes[queries], examples.weights[queries])
        scores = margins[rows] + outputs
        if comparable:
            loss.intercepts = whole.intercepts[queries]
        else:
            loss.centre(scores)
        return loss.derivatives(scores, steps=0 if comparable else 2)[0]

    def batches() -> Iterator[Batch]:
        for _ in range(EPOCHS):
            for queries in np.array_split(random.permutation(len(examples.sizes)), count):
                sizes, offset = examples.sizes[queries], random.integers(len(noise) // 2)
                rows = np.repeat(starts[queries], sizes) + positions_in_rows(sizes)
                noisy = inputs.take(rows, axis=0)
                noisy += noise[offset : offset + len(rows)]
                yield noisy, partial(gradient, queries, rows)

    return Network.fit([inputs.shape[1], *HIDDEN_UNITS], batches(), EPOCHS * count, random)


def _knee(sizes: np.ndarray, quantile: float) -> float:
    return max(np.quantile(sizes, quantile), sizes.mean() * LOWEST_KNEE) if len(sizes) else 1


def _slopes(examples: Examples, inputs: np.ndarray, comparable: bool, forward: bool) -> np.ndarray:
    """(bands, names). Scores that are to be compared between users have the same slopes in every band."""
    labels, sizes, starts = examples.labels, examples.sizes, indptr_of(examples.sizes)[:-1]
    inputs = inputs - np.repeat(np.add.reduceat(inputs, starts, axis=1) / sizes.astype(np.float32), sizes, axis=1)
    spreads = inputs.std(axis=1)
    spreads[spreads < 1e-4] = np.inf  # a signal of the user alone cannot order their candidates
    inputs /= spreads[:, None]
    least, zeros = 0 if comparable else -np.inf, np.zeros(len(inputs), np.float32)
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
