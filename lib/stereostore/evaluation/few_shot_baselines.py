"""Popularity, item neighbours and LightGCN with fold-in, each ranking the whole catalogue."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from stereostore.evaluation.metrics import list_metrics, top_lists
from stereostore.meta.context import Context, fold_in, whitener
from stereostore.meta.tasks import Episodes

LENGTH = 20
SOURCE_POWERS, TARGET_POWERS = (0.5, 1.0), (0.0, 0.1, 0.2, 0.35, 0.5)
POPULARITY_WEIGHTS = (0.1, 0.14, 0.18, 0.25, 0.45)

Scorer = Callable[[sp.csr_array], np.ndarray]
"""From (users, items) supports to (users, items) scores."""


def settings(context: Context, embeddings: Sequence[np.ndarray]) -> dict[str, list[Scorer]]:
    """What each baseline tries: five settings a fit, as a learner has five checkpoints, and for LightGCN ten."""
    counts, prior = np.maximum(context.counts, 1), np.log(context.counts + np.float32(0.1))

    def neighbours(source: float, target: float, known: sp.csr_array) -> np.ndarray:
        shared = (known.multiply(counts**-source).tocsr() @ context.neighbours).toarray()
        return shared * counts**-target + 1e-8 * prior

    def graph(embedding: np.ndarray, mixer: np.ndarray, weight: float, known: sp.csr_array) -> np.ndarray:
        return fold_in(known, embedding, mixer) @ embedding.T + weight * prior

    sources = SOURCE_POWERS[: len(embeddings)]
    return {
        "popularity": [lambda known: np.broadcast_to(prior, known.shape)],
        "item_knn": [partial(neighbours, source, target) for source in sources for target in TARGET_POWERS],
        "lightgcn": [
            partial(graph, vectors, mixer, weight)
            for vectors in embeddings
            for mixer in (whitener(vectors, context.counts), np.eye(vectors.shape[1], dtype=np.float32))
            for weight in POPULARITY_WEIGHTS
        ],
    }


def tuned(scorers: list[Scorer], validation: Episodes, test: Episodes) -> tuple[np.ndarray, dict[int, float]]:
    """The test users' lists, by the setting that validates best at each support size, and its NDCG@10 there."""
    lists, quality = np.full((len(test), LENGTH), -1), {}
    for shots in map(int, np.unique(test.shots)):
        rows, tried = np.flatnonzero(validation.shots == shots), scorers if shots else scorers[:1]
        best = tried[0]
        if len(rows):
            truth = validation.truth[rows]
            ndcg = [list_metrics(_lists(one, validation, rows), truth, [10])["ndcg_at_10"].mean() for one in tried]
            best, quality[shots] = tried[np.argmax(ndcg)], float(max(ndcg))
        lists[test.shots == shots] = _lists(best, test, np.flatnonzero(test.shots == shots))
    return lists, quality


def _lists(scorer: Scorer, episodes: Episodes, rows: np.ndarray) -> np.ndarray:
    known = episodes.users.history.take(rows).matrix()
    return top_lists(lambda block: scorer(known[block]), known.shape, LENGTH, known)
