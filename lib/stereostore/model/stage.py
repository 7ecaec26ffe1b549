"""What orders one kind of list: a ranker, or for some tiers of users a single signal."""

from dataclasses import dataclass

import numpy as np

from stereostore.data import Users
from stereostore.model.ranker import Ranker
from stereostore.model.retrieval import VOTES, Candidates

TIERS = ("first_screen", "few_shot", "warm")
RANKER = "ranker"
PAIR_SIGNALS = ("content.all", "content.meaning", "ridge.related")
"""Their sum scores a user and a new item where there were too few examples for a ranker."""


def tiers_of(users: Users, warm_from: int) -> np.ndarray:
    """Each user's place in TIERS."""
    return np.digitize(users.history.lengths, [1, warm_from])


@dataclass(frozen=True)
class Stage:
    new: bool
    """Whether it serves the lists of new items."""
    cold: bool
    """Whether it reads only the sources that need no interaction of the item."""
    ranker: Ranker | None = None
    models: tuple[str, ...] = (VOTES,) * len(TIERS)
    """For each tier, RANKER or the name of a signal."""

    @property
    def inputs(self) -> set[str]:
        return {*self.models, *(self.ranker.names if self.ranker else ())} - {RANKER}

    def pair_scores(self, candidates: Candidates) -> np.ndarray:
        """By one model for all users, which does not depend on the other candidates."""
        if self.ranker:
            return self.scores(RANKER, candidates)
        return candidates.values([name for name in PAIR_SIGNALS if name in candidates.signals]).sum(axis=0)

    def scores(self, model: str, candidates: Candidates) -> np.ndarray:
        if model == RANKER and self.ranker:
            return self.ranker.scores(candidates.values(self.ranker.names))
        values = candidates.values([model])[0]
        return values if model == VOTES else values + np.float32(1e-6) * candidates.votes  # which break its many ties

    def served_scores(self, tiers: np.ndarray, candidates: Candidates) -> np.ndarray:
        found, models = np.empty(candidates.items.shape, np.float32), np.array(self.models)[tiers]
        for model in set(models.tolist()):
            found[models == model] = self.scores(model, candidates)[models == model]
        return found
