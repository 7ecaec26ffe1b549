"""What users with the same attributes have had."""

import numpy as np
import scipy.sparse as sp

from stereostore.ranking.arrays import best_of_product, compact, normalised, pair_dots, scaled
from stereostore.ranking.signals.base import Batch, Clue, Scores, Tables, Training
from stereostore.solvers.base import Pairs
from stereostore.solvers.linear import Linear

LABEL = "popular with users of the same attributes"
MAX_USER_COLUMNS = 200
MAX_ITEM_COLUMNS = 300
HEAD = 2000


def _commonest(matrix: sp.csr_array, n: int) -> np.ndarray:
    return np.sort(np.argsort(-np.bincount(matrix.indices), kind="stable")[:n])


def fit(data: Training) -> Tables | None:
    active = np.flatnonzero(data.users.history.lengths)
    users = compact(data.users.features.view(data.settings.features))[active]
    if not users.nnz:
        return None
    history = data.users.history.take(active)
    pairs = Pairs(history.rows, history.items, weights=history.lengths[history.rows] ** -0.5)
    columns = _commonest(users, MAX_USER_COLUMNS)
    tables: Tables = {"columns": columns}
    if data.content.nnz:
        wanted = _commonest(data.content, MAX_ITEM_COLUMNS)
        known, items = np.unique(history.items, return_inverse=True)
        crosses = Linear(penalty=300).fit(
            users[:, columns], data.content[known][:, wanted], Pairs(pairs.users, items, weights=pairs.weights)
        )
        tables |= {"item_columns": wanted, "crosses": crosses.weights[1:].astype(np.float32)}
    if not data.new:
        visits = scaled(data.matrix[active], history.lengths**-0.5)
        holders = compact(users.T)
        size = abs(holders).sum(axis=1)
        tables["favourites"] = best_of_product(scaled(holders, 1 / (size + 20)), visits, data.budget.neighbours)
        if data.budget.exact:
            head, dense = data.head(HEAD), sp.hstack([np.full((len(active), 1), 10.0), users[:, columns]], format="csr")
            gram = (dense.T @ dense).toarray() + 300 * np.eye(dense.shape[1])
            tables |= {
                "head": head,
                "weights": np.linalg.solve(gram, (dense.T @ visits[:, head]).toarray()).astype(np.float32),
            }
    return tables


def clues(tables: Tables, batch: Batch) -> dict[str, Clue]:
    users = compact(batch.users.features.view(batch.settings.features)).sorted_indices()
    common, found = users[:, tables["columns"]], dict[str, Clue]()
    if "crosses" in tables:
        taste = np.zeros((len(batch.users), batch.content.shape[1]), np.float32)
        taste[:, tables["item_columns"]] = common @ tables["crosses"][:, 1:]
        found["crosses"] = lambda candidates: pair_dots(taste, batch.content, candidates)
    if "weights" in tables:
        lift = common @ tables["weights"][1:]
        found["lift"] = Scores(lift, tables["head"]).__call__
        found["all"] = Scores(lift + 10 * tables["weights"][0], tables["head"])
    elif "favourites" in tables:
        found["all"] = Scores(normalised(users) @ tables["favourites"])
    return found
