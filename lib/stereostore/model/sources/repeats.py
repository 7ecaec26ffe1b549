"""Under `repeats`: how often, how lately and how regularly the user has had the item itself."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from stereostore.arrays import from_rows, normalised
from stereostore.kernels import lookup
from stereostore.model.sources.base import Product, Queries, Signal, Source, Training

HALF_LIFE = 4.0
"""In horizons."""


@dataclass(frozen=True)
class Repeats(Source):
    LABEL = "the user has had it before"

    now: float | None
    horizon: float | None

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        shown_again = training.settings.repeats or not training.liked.hides.all()
        return cls(training.data.now, training.horizon) if shown_again else None

    def signals(self, queries: Queries) -> dict[str, Signal]:
        history = queries.users.history.liked(queries.settings.liked_from)
        rows, counts = history.rows, history.counts.astype(np.float32)
        most = np.zeros(len(queries), np.float32)
        np.maximum.at(most, rows, counts)
        figures = {"count": counts, "share": counts / most[rows], "weight": history.weights}
        strength = counts
        if self.now is not None and self.horizon:
            # A caller may give no times, and then the items count as just had.
            since, first = (
                np.nan_to_num((self.now - times) / self.horizon).clip(0)
                for times in (history.times, history.first_times)
            )
            latest = np.full(len(queries), np.inf)
            np.minimum.at(latest, rows, since)
            gap = (first - since + 1) / counts
            strength = counts * np.exp2(-(since + first) / 2 / HALF_LIFE).clip(1e-6)
            figures |= {"recency": 1 / (since + 0.1), "rate": counts / (first + 1), "due": since / gap * (counts > 1)}
            figures["among_latest"] = 1 / (since - latest[rows] + 0.3)
        own = history.matrix(strength)
        items = np.unique(own.indices)
        query = from_rows(normalised(own).data, np.searchsorted(items, own.indices), own.indptr, len(items))
        table = from_rows(np.ones(len(items)), items, np.arange(len(items) + 1), history.n_items)
        found: dict[str, Signal] = {name: partial(lookup, history.matrix(values)) for name, values in figures.items()}
        return found | {"strength": partial(lookup, own), "own": Product(query, table, 4)}
