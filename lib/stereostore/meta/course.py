"""What the learners are trained on: users' episodes, each seen from a graph that lacks that user."""

from dataclasses import dataclass

import numpy as np

from stereostore.config.meta import Meta
from stereostore.config.model import FeatureSet
from stereostore.data import Items, Users, draw
from stereostore.meta.context import Context, build_context
from stereostore.meta.lightgcn import lightgcn
from stereostore.meta.tasks import Episodes, Lessons, Tasks

FOLDS = 3
FOLD_SALT = 9100
TRAINING_SHOTS = (0, 1, 3, 5, 10, 20)


def fit_context(items: Items, users: Users, view: FeatureSet, config: Meta, seed: int) -> Context:
    return build_context(items, users, lightgcn(users.history.matrix(), config, seed), view, seed)


@dataclass(frozen=True)
class Course:
    """A graph that held the episodes' answers would teach the learners to trust it too much.

    The learners read only dot products and shares, so they carry over to a context fitted on all the users.
    """

    folds: list[tuple[Context, Episodes]]

    @classmethod
    def of(cls, items: Items, users: Users, view: FeatureSet, config: Meta, seed: int) -> "Course":
        """Each fold costs a graph, so there are only as many as it takes to find enough long histories."""
        active = np.flatnonzero(users.history.lengths)
        active = active[np.argsort(draw(users.keys[active], FOLD_SALT + seed))]
        wanted, supply = config.episodes // len(TRAINING_SHOTS), (users.history.lengths > 10).sum() / FOLDS
        used, folds = int(np.clip(round(wanted / max(supply, 1)), 1, FOLDS)), []
        for cast in np.array_split(active, FOLDS)[:used]:
            context = fit_context(items, users.take(np.setdiff1d(active, cast)), view, config, seed)
            folds.append((context, Episodes.of(users.take(cast), TRAINING_SHOTS, wanted // used)))
        return cls(folds)

    def lessons(self, candidates: int) -> Lessons:
        parts = [episodes.lessons(context, candidates) for context, episodes in self.folds]
        tasks = Tasks(*map(np.concatenate, zip(*(vars(part.tasks).values() for part in parts), strict=True)))
        return Lessons(tasks, np.concatenate([part.gains for part in parts]))
