"""What is known of an item whoever asks: how many have had it, when, and what kind of user they were."""

import numpy as np

from stereostore.ranking.signals.base import Batch, Clue, Scores, Tables, Training

LABEL = "popularity"
RECENT_SHARE = 0.2
TRENDING = 200


def fit(data: Training) -> Tables | None:
    if data.new:
        return None
    history, size = data.users.history, len(data.items)
    counts = np.bincount(history.items, minlength=size)

    def item_mean(values: np.ndarray) -> np.ndarray:
        """Drawn towards the overall mean, as if each item had two more users."""
        known = np.isfinite(values)
        centre = values[known].mean() if known.any() else 0.0
        return centre + np.bincount(history.items, np.where(known, values - centre, 0), size) / (counts + 2)

    lengths = history.lengths[history.rows]
    tables = {"users": data.counts, "activity": item_mean(np.log(lengths))}
    tables["light_users"] = np.bincount(history.items, lengths**-0.5, size)
    if np.isfinite(history.ratings).any():
        tables["rating"] = item_mean(history.ratings)
    if np.isfinite(history.times).any():
        tables["lateness"] = item_mean((history.positions + 0.5) / lengths)
        if data.timed:
            recent = history.times >= np.nanquantile(history.times, 1 - RECENT_SHARE)
            tables["recent"] = np.bincount(history.items, recent, size)
            tables["trend"] = item_mean(recent.astype(float))
            tables["trending"] = np.sort(data.pool[np.argsort(-tables["recent"][data.pool], kind="stable")[:TRENDING]])
            tables["time"] = item_mean(history.times)
    return tables


def clues(tables: Tables, batch: Batch) -> dict[str, Clue]:
    found: dict[str, Clue] = {
        name: table.__getitem__ for name, table in tables.items() if name not in ("trending", "time")
    }
    history = batch.users.history

    def own(values: np.ndarray) -> np.ndarray:
        return np.bincount(history.rows, values, len(batch.users))[:, None] / history.lengths.clip(1)[:, None]

    mainstream, activity = own(np.log1p(tables["users"][history.items])), own(tables["activity"][history.items])
    found["own_items"] = lambda _: mainstream
    found["own_activity"] = lambda _: activity
    if "time" in tables:
        if batch.budget.exact:
            top = tables["trending"]
            found["trending"] = Scores(np.tile(tables["recent"][top].astype(np.float32), (len(batch.users), 1)), top)
        # The times of the user's items stand in for the user's own, which a caller of the reader may not have.
        era = np.where(history.lengths[:, None] > 0, own(tables["time"][history.items]), np.nan)
        found["era"] = lambda candidates: tables["time"][candidates] - era
    return found
