"""The modes of a number: a binned kernel density, and the persistence of its peaks (section 3.2)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

GRID = 1024
"""The points at which a density is computed."""
PAPER_BINS = 40
"""The paper counts a number in this many bins. A kernel is at least half of one wide."""
LEAST_STEP_SHARE, USUAL_STEP_SHARE = 0.6, 0.3
"""A kernel spans these shares of the least and the median gap between values, or each whole number would be a mode."""
MIN_RELIEF = 0.15
"""A peak that stands out by less than this share of its own height is a ripple on a larger one."""
NOISE = 4
"""The standard errors of the density by which a peak must stand out."""


class Density(NamedTuple):
    grid: np.ndarray
    heights: np.ndarray
    bandwidth: float


def quantiles(values: np.ndarray, counts: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.quantile(values, shares, weights=counts, method="inverted_cdf")


def bandwidth(values: np.ndarray, counts: np.ndarray) -> float:
    """Silverman's rule, but no finer than the paper's bins or than the steps of a discrete number."""
    spread = np.sqrt(np.cov(values, aweights=counts, ddof=0))
    middle = np.ptp(quantiles(values, counts, [0.25, 0.75])) / 1.34
    silverman = 0.9 * min(spread, middle or spread) * counts.sum() ** -0.2
    discrete = max(LEAST_STEP_SHARE * np.diff(values).min(), USUAL_STEP_SHARE * np.median(np.diff(values)))
    return float(max(silverman, np.ptp(values) / (2 * PAPER_BINS), discrete))


def kde(values: np.ndarray, counts: np.ndarray, width: float) -> Density:
    """A Gaussian kernel density of sorted values, each shared between the two nearest points of a grid."""
    from scipy.ndimage import gaussian_filter1d

    grid, step = np.linspace(values[0] - 4 * width, values[-1] + 4 * width, GRID, retstep=True)
    beyond, left = np.modf((values - grid[0]) / step)
    cells = np.concatenate([left, left + 1]).astype(int)
    binned = np.bincount(cells, np.concatenate([counts * (1 - beyond), counts * beyond]), GRID)
    return Density(grid, gaussian_filter1d(binned, width / step, mode="constant") / counts.sum() / step, width)


def persistence(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Peaks, the most persistent first, and the height of each above the saddle that joins it to a higher one."""
    from scipy.signal import find_peaks

    peaks, found = find_peaks(np.pad(heights, 1), prominence=0)
    order = np.argsort(-found["prominences"], kind="stable")
    return peaks[order] - 1, found["prominences"][order]


def modes(density: Density, population: int) -> tuple[np.ndarray, np.ndarray]:
    """The peaks that are neither ripples nor sampling noise, from left to right, and their persistence."""
    tilt = np.linspace(1, 1 + 1e-9, GRID)  # of two equal peaks, neither would ever join the other
    peaks, lives = persistence(density.heights * tilt)
    heights = density.heights[peaks]
    error = np.sqrt(heights / (2 * np.sqrt(np.pi) * population * density.bandwidth))
    real = np.flatnonzero((lives >= MIN_RELIEF * heights) & (lives >= NOISE * error))
    real = real[np.argsort(peaks[real])]
    return peaks[real], lives[real]


def valleys(density: Density, peaks: np.ndarray) -> np.ndarray:
    """The lowest place between each two peaks; the middle of it, where it is flat."""
    lowest = []
    for left, right in pairwise(peaks):
        between = density.heights[left:right]
        lowest.append(left + int(np.median(np.flatnonzero(between == between.min()))))
    return density.grid[lowest]
