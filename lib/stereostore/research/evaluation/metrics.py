"""The paper's own metrics. NDCG and the other usual ones are in `data.metrics`."""

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from stereostore.data.metrics import gains


def half_life_utility(lists: np.ndarray, utility: sp.csr_array, half_life: float = 3) -> np.ndarray:
    """Equation 4 for each user. `utility` holds each rating less the neutral one."""
    return gains(lists, utility).clip(0) @ 0.5 ** (np.arange(lists.shape[1]) / (half_life - 1))


def serendipity(lists: np.ndarray, labels: sp.csr_array, threshold: float = 1) -> np.ndarray:
    """How many labels each list covers (section 7.2). An item shares a weight of one among its labels."""
    rows, places = np.nonzero(lists >= 0)
    items = lists[rows, places]
    shares = 1 / np.maximum(labels.sum(axis=1, dtype=float), 1)
    weights = sp.csr_array((shares[items], (rows, items)), shape=(len(lists), labels.shape[0])) @ labels
    return np.asarray((weights > threshold - 1e-9).sum(axis=1), float)  # thirds must add up to one


def classification(histograms: np.ndarray) -> dict[str, float]:
    """From the counts of negatives and of positives in equal bins of probability. The threshold is one half."""
    (true_negatives, false_positives), (false_negatives, true_positives) = histograms.reshape(2, 2, -1).sum(axis=2)
    classes, scores, counts = _weighted(histograms)
    return {
        "true_positives": true_positives,
        "false_positives": false_positives,
        "false_negatives": false_negatives,
        "true_negatives": true_negatives,
        "accuracy": (true_positives + true_negatives) / histograms.sum(),
        "precision": true_positives / max(true_positives + false_positives, 1),
        "true_positive_rate": true_positives / max(histograms[1].sum(), 1),
        "false_positive_rate": false_positives / max(histograms[0].sum(), 1),
        "roc_auc": auc(*curves(histograms)[:2]),
        "pr_auc": average_precision_score(classes, scores, sample_weight=counts),
    }


def curves(histograms: np.ndarray) -> tuple[np.ndarray, ...]:
    """The ROC curve's false and true positive rates, then the other curve's recall and precision."""
    classes, scores, counts = _weighted(histograms)
    precision, recall, _ = precision_recall_curve(classes, scores, sample_weight=counts)
    return *roc_curve(classes, scores, sample_weight=counts)[:2], recall[:-1], precision[:-1]


def _weighted(histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each filled bin as one weighted example."""
    classes, bins = np.nonzero(histograms)
    return classes, bins, histograms[classes, bins]
