"""The quality of ranked lists. A list is a row of item positions, best first, padded with -1."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from stereostore.kernels import lookup

CUTOFF = 10


def gains(lists: np.ndarray, truth: sp.csr_array) -> np.ndarray:
    """The value in `truth`, of shape (users, items), at each place of each list."""
    return lookup(truth, lists.clip(0)).astype(float) * (lists >= 0)


def discounts(n: int) -> np.ndarray:
    return 1 / np.log2(np.arange(n) + 2)


def ideal_dcg(truth: sp.csr_array, n: int = CUTOFF) -> np.ndarray:
    return discounts(n).cumsum()[np.clip((truth > 0).sum(axis=1), 1, n) - 1]


def ndcg(lists: np.ndarray, truth: sp.csr_array, n: int = CUTOFF) -> np.ndarray:
    """Each user's NDCG, with binary relevance. A user with no list scores zero."""
    hits = gains(lists[:, :n], truth) > 0
    return hits @ discounts(hits.shape[1]) / ideal_dcg(truth, n)


def list_metrics(lists: np.ndarray, truth: sp.csr_array, cutoffs: Iterable[int] = (10, 20)) -> dict[str, np.ndarray]:
    """Each user's `ndcg_at_10`, `recall_at_10` and so on."""
    relevant, metrics = np.maximum(np.asarray((truth > 0).sum(axis=1)), 1), dict[str, np.ndarray]()
    for n in cutoffs:
        hits = gains(lists[:, :n], truth) > 0
        ranks = np.arange(1, hits.shape[1] + 1)
        metrics |= {
            f"ndcg_at_{n}": ndcg(lists, truth, n),
            f"recall_at_{n}": hits.sum(axis=1) / relevant,
            f"precision_at_{n}": hits.sum(axis=1) / n,
            f"hit_rate_at_{n}": hits.any(axis=1).astype(float),
            f"mrr_at_{n}": (hits / ranks).max(axis=1, initial=0),
            f"map_at_{n}": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / np.minimum(relevant, n),
        }
    return metrics


def coverage(lists: np.ndarray, items: int) -> float:
    """The share of the items that are on some list."""
    return np.count_nonzero(np.bincount(lists[lists >= 0])) / max(items, 1)


def standard_error(values: np.ndarray) -> float:
    """Of their mean."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
