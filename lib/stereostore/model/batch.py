"""The night's lists, audiences and embeddings for all users and items, a part of them at a time."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from threadpoolctl import threadpool_limits

from stereostore.arrays import blocks, compact, from_padded, padded
from stereostore.data import Users, draw
from stereostore.kernels import Quantised, lookup, top_k
from stereostore.model import related
from stereostore.model.base import Lists
from stereostore.model.compute import Compute
from stereostore.model.stage import RANKER
from stereostore.model.two_stage import TwoStage

FEWEST_PARTS, PART_ROWS = 16, (500, 20_000)
"""Parts are many enough to share out and show progress, within these bounds on their users or items."""
DRAWS_PER_PLACE, DRAWN_ITEMS = 2.5, 50
"""Each new item is also tried on so many users for each place of its audience, and a drawn user on so many items."""
DRAW_SEED, START_SEED = 7006, 7007


@dataclass(frozen=True)
class Served:
    """A row for each user."""

    main: Lists
    new: Lists
    embeddings: Quantised


@dataclass(frozen=True)
class Prospects:
    """Candidates for the audiences: users by their place among all, and new items."""

    users: np.ndarray
    items: np.ndarray
    chances: np.ndarray


def parts_of(size: int) -> list[slice]:
    return list(blocks(np.ones(size), int(np.clip(size // FEWEST_PARTS, *PART_ROWS))))


def serve(model: TwoStage, users: Users, active: np.ndarray, compute: Compute) -> tuple[list[Served], Lists]:
    """Each part's lists, which are empty for a user who is not `active`, and the audience of each new item."""
    with threadpool_limits(1):  # the parts already keep every core busy
        found = compute.map("lists", _serve, (model, users, active), parts_of(len(users)))
    pairs = Prospects(
        *(np.concatenate(column) for column in zip(*(vars(part[1]).values() for part in found), strict=True))
    )
    length, pool = model.settings.audience, np.flatnonzero(model.retriever.pools[1].member)
    return [part[0] for part in found], Lists(
        *padded(_audiences(pairs, length, len(model.content), len(users))[pool], length)
    )


def similar_items(model: TwoStage, compute: Compute) -> list[Lists]:
    """For each of `parts_of` the catalogue."""
    return compute.map("similar items", _similar, model, parts_of(len(model.content)))


def _similar(model: TwoStage, rows: slice) -> Lists:
    return related.similar(model, np.arange(rows.start, rows.stop))


def _serve(shared: tuple[TwoStage, Users, np.ndarray], part: slice) -> tuple[Served, Prospects]:
    model, everyone, active = shared
    users, settings = everyone.take(np.arange(part.start, part.stop)), model.settings
    main, new = (Lists.empty(len(users), min(settings.list_length, max(len(model.content), 1))) for _ in range(2))
    rows = np.flatnonzero(active[part])
    served = rows[~model.handed_over(users)[rows]]
    main.put(served, model.recommend(users.take(served)))
    users_now = users.take(rows)
    new.put(rows, fresh := model.recommend(users_now, new=True))
    pairs = _prospects(model, users_now, fresh, len(everyone))
    items, numbers = np.unique(pairs.items, return_inverse=True)  # a part's cost must not follow the catalogue's size
    best = _audiences(replace(pairs, items=numbers), settings.audience, len(items), len(rows)).tocoo()
    embeddings = Quantised.of(related.user_embeddings(model, users, main))
    return Served(main, new, embeddings), Prospects(part.start + rows[best.col], items[best.row], best.data)


def _prospects(model: TwoStage, users: Users, fresh: Lists, population: int) -> Prospects:
    """The pairs in the users' lists of new items, and more that a hash assigns, so that each item has an audience."""
    pool, size = model.retriever.pools[1].order, len(model.content)
    if not len(pool) or not len(users):
        return Prospects(np.arange(0), np.arange(0), np.zeros(0, np.float32))
    each = len(pool) * min(DRAWS_PER_PLACE * max(model.settings.audience, 10) / population, 1)
    width = int(min(max(np.ceil(each), DRAWN_ITEMS), len(pool)))
    drawn = np.flatnonzero(draw(users.keys, DRAW_SEED) < each / width)
    starts = (draw(users.keys[drawn], START_SEED) * len(pool)).astype(int)
    runs = pool[(starts[:, None] + np.arange(width)) % len(pool)]
    runs[
        (lookup(model.barred(users.take(drawn)), runs) > 0)
        | (runs[:, :, None] == fresh.items[drawn][:, None]).any(axis=2)
    ] = -1
    scored = set(model.stages.new.models) == {RANKER} and not model.settings.variety
    found = []
    for rows, items, known in (np.arange(len(users)), fresh.items, scored), (drawn, runs, False):
        scores = fresh.scores if known else _scores(model, users.take(rows), items)
        cells = from_padded(expit(scores).clip(1e-30), items, size).tocoo()
        found.append((rows[cells.row], cells.col, cells.data))
    return Prospects(*map(np.concatenate, zip(*found, strict=True)))


def _scores(model: TwoStage, users: Users, items: np.ndarray) -> np.ndarray:
    scores = np.zeros(items.shape, np.float32)
    for rows in model.retriever.blocks(users, items.shape[1]):
        scores[rows] = model.score_new(users.take(rows), items[rows].clip(0))
    return scores


def _audiences(pairs: Prospects, length: int, items: int, users: int) -> sp.csr_array:
    """(items, users): the likeliest users of each item, with ties by the users' keys."""
    return top_k(
        compact(sp.coo_array((pairs.chances, (pairs.items, pairs.users)), shape=(items, max(users, 1)))), length
    )
