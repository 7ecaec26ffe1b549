"""For new items: a ridge regression from an item's metadata to the users who have it."""

import numpy as np
import scipy.sparse as sp

from stereostore.ranking.signals.base import Batch, Clue, Scores, Tables, Training

LABEL = "its metadata predicts this user"
MAX_SIDE = 3000
MAX_CELLS = 30_000_000
PENALTY = 3.0


def solve(known: sp.csr_array, right: np.ndarray) -> np.ndarray:
    """(XᵀX + λI)⁻¹ right, through the smaller of the two Gram matrices."""

    def inverse(gram: sp.csr_array) -> np.ndarray:
        return np.linalg.inv(gram.toarray() + PENALTY * np.eye(gram.shape[0], dtype=np.float32))

    if known.shape[1] <= known.shape[0]:
        return inverse(known.T @ known) @ right
    return (right - known.T @ (inverse(known @ known.T) @ (known @ right))) / PENALTY


def fit(data: Training) -> Tables | None:
    known = data.content[data.head(len(data.items))]
    if not (data.new and data.budget.exact and known.nnz):
        return None
    uses = np.bincount(known.indices)
    limit = min(MAX_CELLS // len(data.pool), MAX_SIDE if known.shape[0] > MAX_SIDE else len(uses))
    columns = np.sort(np.argsort(-uses, kind="stable")[:limit])
    return {
        "columns": columns,
        "weights": solve(known[:, columns], data.content[data.pool][:, columns].T.toarray(order="C")),
    }


def clues(tables: Tables, batch: Batch) -> dict[str, Clue]:
    taste = (batch.profile @ batch.content)[:, tables["columns"]]
    return {"all": Scores(taste @ tables["weights"], batch.pool)}
