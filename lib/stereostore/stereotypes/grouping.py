"""Groups of correlated labels: Ward's tree, cut by the iteration ratio (section 3.1)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

MAX_ROW_LABELS = 500


@dataclass(frozen=True)
class Cooccurrence:
    """How many of `rows` entities have each two labels. The diagonal counts each label."""

    pairs: sp.csr_array
    rows: int
    skipped: int
    """Entities with over MAX_ROW_LABELS labels, whose pairs would outnumber everyone else's."""

    @classmethod
    def of(cls, flags: sp.csr_array) -> "Cooccurrence":
        kept = flags[np.diff(flags.indptr) <= MAX_ROW_LABELS]
        return cls(kept.T.tocsr() @ kept, kept.shape[0], flags.shape[0] - kept.shape[0])

    def __add__(self, other: "Cooccurrence") -> "Cooccurrence":
        return Cooccurrence(self.pairs + other.pairs, self.rows + other.rows, self.skipped + other.skipped)

    def correlation(self) -> np.ndarray:
        """Pearson's R between the labels' flags; 0 for a label that never varies."""
        matrix = self.pairs.astype(np.float64).toarray()
        counts = matrix.diagonal().copy()
        spread = np.sqrt(counts * (self.rows - counts))
        spread[spread == 0] = np.inf
        matrix *= self.rows
        matrix -= np.outer(counts, counts)
        matrix /= np.outer(spread, spread)
        np.fill_diagonal(matrix, 1)
        return matrix.clip(-1, 1, out=matrix)


def ward(correlation: np.ndarray, absolute: bool) -> np.ndarray:
    """SciPy's linkage matrix under the penalty 1 − |R| or 1 − R."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    if len(correlation) < 2:
        return np.empty((0, 4))
    condensed = squareform(correlation, checks=False)
    return linkage(1 - (np.abs(condensed) if absolute else condensed), "ward")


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
