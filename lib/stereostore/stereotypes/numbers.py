"""A quantity. Its stereotypes are intervals around its modes (Type I) or its quartiles (Type II)."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.config.features import NumberSpec
from stereostore.stereotypes import density
from stereostore.stereotypes.density import Density, quantiles
from stereostore.stereotypes.feature import MIN_USERS, Block, Entries, Evidence, Feature, FitOptions, Stereotype
from stereostore.stereotypes.histogram import Histogram
from stereostore.stereotypes.rounding import microaggregate, widened

MIN_MODE_SHARE = 0.04
MIN_COVERAGE = 0.6
"""A number is of Type I if two or more modes each hold the first share of the rows, and together the second."""
LOG_SPAN = 30
"""The ratio of the 95th to the 5th percentile from which a number is put on a log scale."""
BULK = [0.005, 0.995]
"""The quantiles between which a number is scaled and its modes are sought, so that outliers change neither."""
SIGN = np.uint64(1 << 63)


class Mode(NamedTuple):
    """A row of the paper's Table 3, in the source's units."""

    mode: float
    persistence: float
    """As a share of the highest density."""
    share: float
    lower: float
    upper: float
    significant: bool


@dataclass
class NumberEvidence(Evidence):
    curve: Density | None = None
    """Its grid is in the source's units."""
    modes: list[Mode] = field(default_factory=list)


class Number(Feature):
    spec: NumberSpec
    kind: Literal["I", "II"] = "II"
    edges: list[float] = []  # noqa: RUF012
    deciles: list[float] = []  # noqa: RUF012
    """The raw columns are the scaled value, a flag for each decile, and a flag for missing."""
    seen: tuple[float, float] | None = None
    bulk: tuple[float, float] = (0, 0)
    """The 0.5th and 99.5th percentiles, which the scaled value maps to -1 and 1."""
    log: bool = False
    scrubbed: bool = False
    """Whether `forget` has moved the edges and the range away from the values of single users."""

    @staticmethod
    def tally(spec: NumberSpec, column: pa.Array) -> Histogram:
        values = column.to_numpy(zero_copy_only=False)
        bits = (values[np.isfinite(values)] + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        return Histogram.of(np.where(bits & SIGN, ~bits, bits | SIGN))  # codes in the order of the values

    @classmethod
    def fit(cls, spec: NumberSpec, tally: Histogram, second: None, options: FitOptions) -> tuple[Self, Evidence]:
        if tally.counts.sum() < (MIN_USERS if options.private else 1):
            return cls(spec=spec), NumberEvidence(["every value is missing, or nearly so"])
        ends = _values(tally.cells | np.uint64(2**tally.shift - 1))
        starts, counts = _values(tally.cells), tally.counts
        values = np.where(starts < 0, ends, starts) + 0.0  # the end nearer zero keeps round numbers exact
        seen = starts[0], ends[-1]
        if options.private:
            own_ends = counts[0] < MIN_USERS, counts[-1] < MIN_USERS
            values, counts = microaggregate(values, counts)
            seen = widened((values[0], values[-1]), seen, own_ends)
        low, high = quantiles(values, counts, BULK)
        positive, log = values > 0, False
        if low >= 0 and high > 0:
            least, small, large = quantiles(values[positive], counts[positive], [BULK[0], 0.05, 0.95])
            if log := bool(large / LOG_SPAN >= small):
                low = low or least / 2  # zeros sit just below the smallest values
        feature = cls(
            spec=spec,
            edges=_even_edges(values, counts, 4),
            deciles=_even_edges(values, counts, 10),
            seen=seen,
            bulk=(low, high),
            log=log,
        )
        if low >= high:
            return feature, NumberEvidence(["the value is constant, or nearly so"])
        return feature.with_modes(values, counts)

    def with_modes(self, values: np.ndarray, counts: np.ndarray) -> tuple[Self, NumberEvidence]:
        """The feature cut at the valleys of these sorted values, if they have clear modes; and their density."""
        inside = ((values >= self.bulk[0]) | (self.log and values == 0)) & (values <= self.bulk[1])
        scaled, cell = np.unique(self.scale(values[inside]), return_inverse=True)
        if len(scaled) < 2:
            return self, NumberEvidence()
        weights = np.bincount(cell, counts[inside])
        curve = density.kde(scaled, weights, density.bandwidth(scaled, weights))
        peaks, lives = density.modes(curve, int(weights.sum()))
        bounds = self._bounds(curve, peaks)
        shares = np.bincount(np.searchsorted(bounds, values, "right"), counts, len(peaks))[: len(peaks)] / counts.sum()
        significant = shares >= MIN_MODE_SHARE
        places, basins = self.unscale(curve.grid), pairwise([-np.inf, *bounds, np.inf])
        rows = zip(places[peaks], lives / curve.heights.max(), shares, basins, significant, strict=False)
        modes = [Mode(place, life, share, *basin, bool(kept)) for place, life, share, basin, kept in rows]
        evidence = NumberEvidence([], curve._replace(grid=places), modes)
        if significant.sum() < 2 or shares[significant].sum() < MIN_COVERAGE:
            return self, evidence
        return self.model_copy(update={"kind": "I", "edges": self._bounds(curve, peaks[significant])}), evidence

    def _bounds(self, curve: Density, peaks: np.ndarray) -> list[float]:
        """The valleys in the source's units, with no more digits than the grid can tell apart."""
        valleys = density.valleys(curve, peaks)
        places = self.unscale(valleys)
        steps = np.maximum(self.unscale(valleys + curve.grid[1] - curve.grid[0]) - places, np.spacing(abs(places)))
        return sorted({round(float(x), -int(np.floor(np.log10(s)))) + 0.0 for x, s in zip(places, steps, strict=True)})

    def scale(self, values: np.ndarray) -> np.ndarray:
        """From the source's units to the scaled value of the first raw column."""
        low, high, values = *self.bulk, values.clip(*self.bulk)
        if self.log:
            low, high, values = np.log(low), np.log(high), np.log(values)
        return (values / 2 - low / 2) / (high / 2 - low / 2) * 2 - 1 if high / 2 > low / 2 else np.zeros(len(values))

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        """The inverse of `scale`."""
        low, high = np.log(self.bulk) if self.log else self.bulk
        with np.errstate(over="ignore"):
            values = low / 2 + high / 2 + scaled * (high / 2 - low / 2)
            return np.nan_to_num(np.exp(values) if self.log else values)

    def block(self, column: pa.Array) -> Block:
        values, rows = column.to_numpy(zero_copy_only=False), np.arange(len(column))
        missing = ~np.isfinite(values)
        interval = np.where(missing, len(self.edges) + 1, np.searchsorted(self.edges, values, "right"))
        decile = np.where(missing, len(self.deciles) + 1, np.searchsorted(self.deciles, values, "right"))
        scaled = np.where(missing, 0, self.scale(values))
        shown = np.flatnonzero(scaled)
        raw = Entries(
            np.concatenate([shown, rows]),
            np.concatenate([np.zeros_like(shown), decile + 1]),
            np.concatenate([scaled[shown], np.ones(len(rows))]),
        )
        low, high = self.seen or (np.inf, -np.inf)
        return Block(Entries.flags(rows, interval), raw, missing, ~missing & ((values < low) | (values > high)))

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        return [*_intervals(self.edges), Stereotype("(missing)")]

    @cached_property
    def raw_names(self) -> list[str]:
        return ["(scaled value)", *(interval.name for interval in _intervals(self.deciles)), "(missing)"]


def scaled_values(raw: sp.csr_array) -> np.ndarray:
    """From the raw columns of one number feature, the scaled value of each row that has one."""
    return raw[:, [0]].toarray()[raw[:, 1:-1].sum(axis=1) > 0, 0].astype(float)


def _values(codes: np.ndarray) -> np.ndarray:
    return np.where(codes & SIGN, codes ^ SIGN, ~codes).view(np.float64)


def _even_edges(values: np.ndarray, counts: np.ndarray, parts: int) -> list[float]:
    """The values that best divide the population into equal parts. Ties may leave fewer parts."""
    below = np.cumsum(counts)[:-1] / counts.sum()
    if not len(below):
        return []
    return sorted({float(values[np.abs(below - part / parts).argmin() + 1]) for part in range(1, parts)})


def _intervals(edges: list[float]) -> list[Stereotype]:
    digits = next(d for d in range(6, 18) if len({f"{edge:.{d}g}" for edge in edges}) == len(edges))
    texts = [f"{edge:,.{digits}g}" if abs(edge) >= 10_000 else f"{edge:.{digits}g}" for edge in edges]
    names = ["any value"]
    if edges:
        names = [f"under {texts[0]}", *(f"{a} to under {b}" for a, b in pairwise(texts)), f"{texts[-1]} or more"]
    bounds = pairwise([-np.inf, *edges, np.inf])
    return [Stereotype(name, None, *bound) for name, bound in zip(names, bounds, strict=True)]
