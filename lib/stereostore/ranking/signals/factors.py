"""A truncated SVD of the interactions, with heavy users and popular items discounted."""

import numpy as np

from stereostore.ranking.arrays import scaled, unit, whole
from stereostore.ranking.signals.base import Batch, Clue, Scores, Tables, Training

LABEL = "fits the user's taste"
RANK = 64


def fit(data: Training) -> Tables | None:
    if data.new or not data.budget.exact or min(data.matrix.shape) <= RANK or not data.matrix.nnz:
        return None
    from sklearn.utils.extmath import randomized_svd

    # The added counts keep small islands of the graph from taking a factor each.
    matrix = scaled(data.matrix, (data.users.history.lengths + 5.0) ** -0.5, (data.counts + 10.0) ** -0.4)
    _, values, vectors = randomized_svd(matrix, RANK, n_iter=4, random_state=0)
    return {"directions": np.ascontiguousarray(whole(unit(vectors.T * values))), "sizes": (1 + data.counts) ** 0.25}


def clues(tables: Tables, batch: Batch) -> dict[str, Clue]:
    directions = tables["directions"]
    taste = whole(unit(batch.profile @ directions))
    cosines = taste @ directions.T
    found: dict[str, Clue] = {"cosine": Scores(cosines).__call__, "all": Scores(cosines * tables["sizes"].astype(np.float32))}
    if batch.users.circle is not None:
        theirs = whole(unit(batch.friends_profile @ directions))
        found["friends"] = lambda candidates: np.einsum("ud,ucd->uc", theirs, directions[candidates])
    return found
