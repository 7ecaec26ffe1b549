"""A linear item-item model among the popular items, in closed form.

It is EASE (Steck 2019) with dropout: it regresses each user's other items on a random few of theirs.
"""

import numpy as np

from stereostore.ranking.arrays import normalised, scaled
from stereostore.ranking.signals.base import Batch, Clue, Scores, Tables, Training

LABEL = "predicted from the user's items"
HEAD = 2500
SHOTS = 8
PENALTY = 0.3


def fit(data: Training) -> Tables | None:
    head = data.head(HEAD)
    if data.new or not data.budget.exact or not len(head):
        return None
    lengths = data.users.history.lengths.clip(1)
    visits, shown = data.matrix[:, head], np.minimum(SHOTS / lengths, 0.5)
    inputs = normalised(data.matrix)[:, head]  # the expected profile
    noise = scaled(inputs, (1 - shown) / shown).multiply(inputs).sum(axis=0)
    gram, target = (inputs.T @ inputs).toarray(), (inputs.T @ visits).toarray()
    np.fill_diagonal(target, 0)
    inverse = np.linalg.inv(gram + np.diag(noise + PENALTY).astype(np.float32))
    weights = inverse @ target
    weights -= inverse * (np.diag(weights) / np.diag(inverse))  # an item may not predict itself
    return {"head": head, "weights": weights}


def clues(tables: Tables, batch: Batch) -> dict[str, Clue]:
    return {"all": Scores(batch.profile[:, tables["head"]] @ tables["weights"], tables["head"])}
