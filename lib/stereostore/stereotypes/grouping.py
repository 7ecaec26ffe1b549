"""Groups of correlated labels: Ward's tree, cut by the iteration ratio (section 3.1) or branch by branch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import scipy.sparse as sp

MAX_ROW_LABELS = 500
"""A row's pairs grow with the square of its labels, so a row with more is left out of the correlations."""
MAX_GROUP = 200
"""A larger branch is not tested as a group, which bounds the work for each merge."""
SEPARATION = 2
"""How many times more a label must correlate with its group, on average, than with any label outside it."""
MIN_CORRELATION = 0.05
"""In a large catalogue, a weaker link can pass the test of chance and still mean nothing."""
FALSE_ALARMS = 0.1
"""How many pairs of independent labels may be expected to pass the test of chance, in a whole feature."""
MIN_TESTED_PAIRS = 100
"""A feature with fewer pairs of labels is tested as strictly as if it had this many."""


@dataclass(frozen=True)
class Cooccurrence:
    """How many of `rows` entities have each two labels. The diagonal counts each label."""

    labels: list[str]
    pairs: sp.csr_array
    rows: int
    skipped: int
    """Entities with over MAX_ROW_LABELS labels, whose pairs would outnumber everyone else's."""

    @classmethod
    def of(cls, labels: list[str], flags: sp.csr_array, wanted: list[str] | None = None) -> "Cooccurrence":
        """From (rows, labels) flags, for all the labels or only the wanted ones."""
        kept = flags[np.diff(flags.indptr) <= MAX_ROW_LABELS]
        if wanted is not None:
            labels, kept = wanted, kept @ _selection(labels, wanted)
        return cls(labels, kept.T.tocsr() @ kept, kept.shape[0], flags.shape[0] - kept.shape[0])

    def among(self, labels: list[str]) -> "Cooccurrence":
        selection = _selection(self.labels, labels)
        return replace(self, labels=labels, pairs=selection.T.tocsr() @ self.pairs @ selection)

    def __add__(self, other: "Cooccurrence") -> "Cooccurrence":
        labels = list(dict.fromkeys(self.labels + other.labels))
        pairs = self.among(labels).pairs + other.among(labels).pairs
        return Cooccurrence(labels, pairs, self.rows + other.rows, self.skipped + other.skipped)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many entities have each label."""
        return self.pairs.diagonal().astype(float)

    def pearson(self, left: np.ndarray, right: np.ndarray, both: np.ndarray) -> np.ndarray:
        """R between the flags of the labels at these positions, which `both` entities share; 0 if one never varies."""
        spread = np.sqrt(self.counts * (self.rows - self.counts))
        spread[spread == 0] = np.inf
        return (
            (both * float(self.rows) - self.counts[left] * self.counts[right]) / (spread[left] * spread[right])
        ).clip(-1, 1)

    def g_statistic(self, left: np.ndarray, right: np.ndarray, both: np.ndarray) -> np.ndarray:
        """The G test of independence for the same pairs, as a multiple of what the luckiest of all pairs would get."""
        from scipy.special import chdtri, rel_entr

        first, second, rows = self.counts[left], self.counts[right], self.rows
        cells = [
            (both, first * second),
            (first - both, first * (rows - second)),
            (second - both, (rows - first) * second),
            (rows - first - second + both, (rows - first) * (rows - second)),
        ]
        luckiest = chdtri(1, FALSE_ALARMS / max(len(self.labels) ** 2, MIN_TESTED_PAIRS))
        return 2 * sum(rel_entr(count, product / rows) for count, product in cells) / luckiest

    def correlation(self) -> np.ndarray:
        """The matrix of Pearson's R between all the labels."""
        labels = np.arange(len(self.labels))
        matrix = self.pearson(labels[:, None], labels, self.pairs.toarray())
        np.fill_diagonal(matrix, 1)
        return matrix

    @cached_property
    def links(self) -> tuple[sp.coo_array, np.ndarray]:
        """R for each two labels that occur together, and which of those are positive beyond chance."""
        pairs = self.pairs.tocoo()
        left, right, both = (part[pairs.row != pairs.col] for part in (pairs.row, pairs.col, pairs.data))
        values = self.pearson(left, right, both)
        significant = (values >= MIN_CORRELATION) & (self.g_statistic(left, right, both) > 1)
        return sp.coo_array((values, (left, right)), pairs.shape), significant


def _selection(labels: list[str], wanted: list[str]) -> sp.csr_array:
    """(labels, wanted), with a one where the two are the same."""
    positions = {label: position for position, label in enumerate(wanted)}
    found = np.array([positions.get(label, -1) for label in labels], int)
    rows = np.flatnonzero(found >= 0)
    return sp.csr_array((np.ones(len(rows), np.int32), (rows, found[rows])), shape=(len(labels), len(wanted)))


def ward(correlation: np.ndarray, absolute: bool = False) -> np.ndarray:
    """SciPy's linkage matrix under the penalty 1 − |R| or 1 − R."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    if len(correlation) < 2:
        return np.empty((0, 4))
    condensed = squareform(correlation, checks=False)
    return linkage((1 - (np.abs(condensed) if absolute else condensed)).clip(0), "ward")


def cut(tree: np.ndarray) -> int:
    """The number of merges up to the last local minimum of the iteration ratio; 0 if the ratio only rises.

    The ratio is the mean size of the clusters of two or more labels, over their number. It falls
    only when two single labels merge, so its last minimum is at the last such merge.
    """
    last = np.flatnonzero(tree[:, 3] == 2).max(initial=0)
    return int(last) + 1 if last else 0


def groups(tree: np.ndarray, merges: int, size: int) -> list[list[int]]:
    """The clusters after so many merges, each in order, and in order of their first labels."""
    clusters = {label: [label] for label in range(size)}
    for step, (left, right) in enumerate(tree[:merges, :2].astype(int).tolist()):
        clusters[size + step] = clusters.pop(left) + clusters.pop(right)
    return sorted(sorted(cluster) for cluster in clusters.values())


def clear_groups(seen: Cooccurrence) -> list[list[int]]:
    """The largest branches of Ward's tree that stand apart, with every other label alone.

    One cut across the tree splits groups of three, and joins labels that have little in common. Only labels that
    go with some other beyond chance enter the tree, so a large feature needs no large square matrix.
    """
    links, significant = seen.links
    linked = np.unique(links.row[significant])
    pairs = seen.pairs[linked][:, linked].toarray()
    correlation = seen.pearson(linked[:, None], linked, pairs)
    np.fill_diagonal(correlation, 1)
    elsewhere, outward = np.zeros(len(seen.labels)), ~np.isin(links.col, linked)
    np.maximum.at(elsewhere, links.row[outward], links.data[outward])
    branches, first = [[label] for label in range(len(linked))], np.arange(len(seen.labels))
    for left, right in ward(correlation)[:, :2].astype(int).tolist():
        halves = branches[left], branches[right]
        branches.append(branch := (halves[0] + halves[1])[: MAX_GROUP + 1])
        labels = linked[branch]
        if len(branch) <= MAX_GROUP and _stands_apart(*halves, correlation, elsewhere[labels]):
            statistics = seen.g_statistic(labels[:, None], labels, pairs[np.ix_(branch, branch)])
            np.fill_diagonal(statistics, 0)
            if statistics.sum(axis=1).min() / (len(branch) - 1) > 1:
                first[labels] = labels.min()
    return partition(first)


def _stands_apart(left: list[int], right: list[int], correlation: np.ndarray, elsewhere: np.ndarray) -> bool:
    """`elsewhere` holds each label's highest correlation with a label that is not in the matrix."""
    branch = left + right
    outside = correlation[branch]
    within = outside[:, branch]
    inside = (within.sum(axis=1) - 1) / (len(branch) - 1)
    if within[: len(left), len(left) :].mean() < max(MIN_CORRELATION, inside.mean() / SEPARATION):
        return False  # the halves are two groups, or no group at all
    outside[:, branch] = 0
    return bool((inside > SEPARATION * np.maximum(outside.max(axis=1), elsewhere)).all())


def partition(keys: np.ndarray) -> list[list[int]]:
    """The positions that have each key, in order of their first positions."""
    found: dict[int, list[int]] = {}
    for position, key in enumerate(keys.tolist()):
        found.setdefault(key, []).append(position)
    return list(found.values())


def membership(groups: Sequence[Sequence[int]], size: int) -> sp.csr_array:
    """(groups, size) flags of each group's members."""
    members, indptr = np.fromiter(chain.from_iterable(groups), int), np.cumsum([0, *map(len, groups)])
    return sp.csr_array((np.ones(len(members)), members, indptr), shape=(len(groups), size))


def nest(size: int, cuts: list[np.ndarray]) -> tuple[list[list[int]], list[int | None]]:
    """Make a hierarchy from ever broader cuts of a tree, each of which gives a key to each of `size` leaves.

    Returns:
        The leaves under each node, and its parent. The leaves come first, and no node has a single child.
    """
    nodes, tops = [[leaf] for leaf in range(size)], np.arange(size)
    parents: dict[int, int] = {}
    for keys in cuts:
        for leaves in partition(keys):
            if len(children := set(tops[leaves].tolist())) > 1:
                parents |= dict.fromkeys(children, len(nodes))
                tops[leaves] = len(nodes)
                nodes.append(leaves)
    return nodes, [parents.get(node) for node in range(len(nodes))]
