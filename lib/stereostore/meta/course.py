"""What the learners are trained on: some users' episodes, seen from a graph that lacks those users."""

import numpy as np

from stereostore.config.meta import Meta
from stereostore.config.model import FeatureSet
from stereostore.data import Items, Users, draw
from stereostore.meta.context import Context, build_context
from stereostore.meta.lightgcn import lightgcn
from stereostore.meta.tasks import Episodes

EPISODE_SHARE = 0.3
EPISODE_SALT = 9100


def set_aside(users: Users, share: float, limit: int, seed: int) -> tuple[Users, Users]:
    """Of the users who have interactions, the rest, and a share of at most `limit` who are chosen by hash."""
    active = np.flatnonzero(users.history.lengths)
    active = active[np.argsort(draw(users.keys[active], seed))]
    size = min(int(share * len(active)), limit)
    return users.take(np.sort(active[size:])), users.take(np.sort(active[:size]))


def fit_context(items: Items, users: Users, view: FeatureSet, config: Meta, seed: int) -> Context:
    return build_context(items, users, lightgcn(users.history.matrix(), config, seed), view, seed)


def course(items: Items, users: Users, view: FeatureSet, config: Meta, seed: int) -> tuple[Context, Episodes]:
    """A graph that held the episodes' answers would teach the learners to trust it too much.

    The learners read only dot products and shares, so they carry over to a context fitted on all the users.
    """
    rest, cast = set_aside(users, EPISODE_SHARE, config.episodes, EPISODE_SALT + seed)
    return fit_context(items, rest, view, config, seed), Episodes.sample(cast, config.episodes, seed)
