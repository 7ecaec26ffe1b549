"""What is known of an item whoever asks: how many have had it, when, and what kind of user they were."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.kernels import top_k
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training, strengths

HALF_LIVES = {"moment": 1 / 24, "short": 1 / 5, "medium": 1, "long": 4}
"""In horizons."""
YOUNGEST = 0.03
"""In horizons. It is added to every age, so that one early sale does not look like a fast pace."""
LENGTH_POWER = 0.7
"""Among light users and newcomers, a user counts as one over this power of their number of items."""
PRIOR_USERS = 2
"""An item's means are drawn towards the overall ones, as if it had this many more users."""


def decayed_counts(training: Training) -> dict[str, np.ndarray]:
    """Each item's users at each half-life, by the time at which they last had it. Empty without real times."""
    if not training.horizon:
        return {}
    history = training.liked
    ages, weights = training.ages(history.times), strengths(history).clip(max=1)
    return {
        name: np.bincount(history.items, weights * np.exp2(-(ages / half_life).clip(max=60)), history.n_items)
        for name, half_life in HALF_LIVES.items()
    }


@dataclass(frozen=True)
class Popularity(Source):
    LABEL = "popularity"

    figures: dict[str, np.ndarray]
    """One value an item in each."""
    charts: dict[str, sp.csr_array]
    """The leading items by some of the figures, as one row."""

    @classmethod
    def fit(cls, training: Training) -> Self:
        history, counts = training.liked, training.counts
        lengths, weights = np.repeat(history.lengths, history.lengths), strengths(history).clip(max=1)

        def share(values: np.ndarray) -> np.ndarray:
            """Of the mean item, so that a figure means the same in a fold and in the whole log."""
            return values * (np.count_nonzero(counts) / max(values.sum(), 1e-9))

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(history.items, values, len(counts))

        def mean(values: np.ndarray) -> np.ndarray:
            known = np.isfinite(values)
            return total(np.where(known, values - values[known].mean(), 0)) / (counts + PRIOR_USERS)

        figures = {"users": share(total(weights)), "light_users": share(total(weights * lengths**-LENGTH_POWER))}
        if len(lengths):
            figures["activity"] = mean(np.log(lengths))
        if friends := training.data.users.friends:
            sociability = np.repeat(np.log1p(np.diff(friends.links.indptr)), history.lengths)
            figures["sociable_users"] = share(total(weights * sociability))
            figures["sociability"] = mean(sociability) if len(lengths) else np.zeros(len(counts))
        if np.isfinite(history.ratings).any():
            figures["rating"] = mean(history.ratings)
        if np.isfinite(history.times).any():
            figures["lateness"] = mean((history.positions + 0.5) / lengths)
        if decayed := training.once(decayed_counts):
            figures |= {name: share(values) for name, values in decayed.items()}
            figures |= _trends(decayed) | _ages(training, decayed)
            ages = training.ages(history.times)
            figures["newcomers"] = share(total(np.exp2(-ages / 2) * (history.positions + 2.0) ** -LENGTH_POWER))
            figures["return_rate"] = total(history.counts > 1) / (counts + PRIOR_USERS)
        figures = {name: values.astype(np.float32) for name, values in figures.items()}
        length = 3 * training.budget.candidates
        charted = ("moment", "short_pace", "newcomers") if decayed else ("light_users",)
        return cls(figures, {name: top_k(figures[name][None] * training.eligible, length) for name in charted})

    def signals(self, queries: Queries) -> dict[str, Signal]:
        charts: dict[str, Signal] = {
            f"{name}_chart": Product(queries.everyone, top, ranks=False) for name, top in self.charts.items()
        }
        return {**{name: values.take for name, values in self.figures.items()}, **charts}


def _trends(decayed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The log of an item's count at one half-life, over what its count at the next would lead one to expect."""
    found = {}
    for fast, slow in pairwise(decayed):
        expected = decayed[slow] * decayed[fast].sum() / max(decayed[slow].sum(), 1e-9)
        found[f"{fast}_trend"] = np.log((decayed[fast] + 1) / (expected + 1))
    return found


def _ages(training: Training, decayed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An item dates from its listing, or else from its first event."""
    history, listed_at = training.liked, training.data.items.listed_at
    first = np.full(history.n_items, np.nan)
    np.fmin.at(first, history.items, history.first_times)
    born = np.where(np.isnan(listed_at), first, listed_at)
    ages = training.ages(born) + YOUNGEST
    found = {"youth": (training.counts > 0) / ages}
    for name in "short", "long":  # an item that is younger than a half-life has not had the time to fill its count
        rate = decayed[name] / (1 - np.exp2(-ages / HALF_LIVES[name]))
        found[f"{name}_pace"] = rate * np.count_nonzero(rate) / max(decayed[name].sum(), 1e-9)
    return found


@dataclass(frozen=True)
class Activity(Source):
    """Figures of the user alone, by which the ranker tells how far to trust the other sources."""

    LABEL = "the number and the kind of the user's interactions"
    COLD = True

    traits: dict[str, np.ndarray]
    """Figures of the items, whose means over a user's items, and over their friends', describe the user."""
    social: bool

    @classmethod
    def fit(cls, training: Training) -> Self:
        figures = training.once(Popularity.fit).figures
        traits = {name: figures[name] for name in ("activity", "lateness") if name in figures}
        return cls(traits | {"mainstream": np.log1p(training.counts)}, training.data.users.friends is not None)

    def signals(self, queries: Queries) -> dict[str, Signal]:
        found = {"interactions": queries.history.lengths} | {n: queries.mean(one) for n, one in self.traits.items()}
        if self.social:
            links, theirs = queries.friends.links, queries.friends.items
            found |= {"friends": np.diff(links.indptr), "friends_items": links @ np.diff(theirs.indptr)}
            found |= {f"friends_{name}": queries.friends_profile @ values for name, values in self.traits.items()}
        return {name: partial(_of_user, values) for name, values in found.items()}


def _of_user(values: np.ndarray, _: np.ndarray) -> np.ndarray:
    return values[:, None]
