"""Numbers that describe a population, and are no one person's value."""

import math
import sys

import numpy as np

from stereostore.stereotypes.feature import MIN_USERS

MARGIN = 0.25
"""The share of a number's span that stands in for its lowest or highest few values."""


def microaggregate(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge neighbouring values until each stands for MIN_USERS people.

    Args:
        values: Distinct values, in order.
        counts: How many people have each. There are at least MIN_USERS in all.

    Returns:
        Values and counts again. A run becomes its common value if it has one, and otherwise a number near its mean.
    """
    totals, starts = np.cumsum(counts), [0]
    while (end := np.searchsorted(totals, totals[starts[-1]] - counts[starts[-1]] + MIN_USERS) + 1) < len(totals):
        if totals[-1] - totals[end - 1] < MIN_USERS:
            break
        starts.append(int(end))
    merged = []
    for run, weights in zip(np.split(values, starts[1:]), np.split(counts, starts[1:]), strict=True):
        if weights.max() >= MIN_USERS:
            merged.append(run[weights.argmax()])
        else:
            above = int(np.searchsorted(run, run @ (weights / weights.sum())).clip(1, len(run) - 1))
            merged.append(between(run[above - 1], run[above]))
    return np.array(merged), np.add.reduceat(counts, starts)


def between(low: float, high: float) -> float:
    """A number with few digits in the middle half of a range.

    >>> between(46, 47), between(1234, 1890)
    (46.5, 1600.0)
    """
    middle, quarter = float(low / 2 + high / 2), float(high / 4 - low / 4)
    if quarter <= 0:
        return middle
    step = 10.0 ** math.floor(math.log10(quarter))
    return round(middle, -round(math.log10(step))) + 0.0


def widened(inner: tuple[float, float], seen: tuple[float, float], rare: tuple[bool, bool]) -> tuple[float, float]:
    """The range `seen`, where each end that is `rare` gives way to a round number somewhat outside `inner`."""
    low, high = map(float, inner)
    limit = sys.float_info.max / 4
    margin = min(MARGIN * (high - low or max(abs(low), 1)), limit)
    below, above = between(max(low, -limit) - 2 * margin, low), between(high, min(high, limit) + 2 * margin)
    return below if rare[0] else seen[0], above if rare[1] else seen[1]
