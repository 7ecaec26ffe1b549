"""Similarity in metadata to the user's items."""

import numpy as np

from stereostore.ranking.arrays import best, compact, normalised, pair_dots, scaled
from stereostore.ranking.signals.base import Batch, Clue, Scores, Tables, Training

LABEL = "resembles the user's items"


def fit(data: Training) -> Tables | None:
    if not data.content.nnz:
        return None
    holders = compact(scaled(data.content, data.in_pool * (1.0 + data.counts) ** 0.25).T)
    return {"holders": best(holders, data.budget.neighbours)}


def clues(tables: Tables, batch: Batch) -> dict[str, Clue]:
    taste = normalised(batch.profile @ batch.content, 2)
    recent = batch.recent @ batch.content
    return {
        "shared": Scores(best(taste, 30 if batch.budget.exact else 4) @ tables["holders"]),
        "all": lambda candidates: pair_dots(taste, batch.content, candidates),
        "recent": lambda candidates: pair_dots(recent, batch.content, candidates),
        "columns": lambda candidates: batch.content.indptr[candidates + 1] - batch.content.indptr[candidates],
    }
