"""Warm users cut back to their first few items, to stand for users who have just arrived."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Dataset
from stereostore.data.splits import Questions, first_items, held_out

SHOTS = (0, 1, 5, 10, 20)


def without_users(data: Dataset, users: np.ndarray, settings: Model) -> Dataset:
    """With no event of a mask of users, so that their friends do not see them either."""
    return held_out(data, users, np.zeros(len(data.items), bool), settings).past


def episodes(
    data: Dataset, past: Dataset, rows: np.ndarray, settings: Model, limit: int, sizes: Sequence[int] = SHOTS
) -> Questions:
    """At each support size, the earliest items of the first `limit` of these users who have more, and the rest.

    What their friends have had is taken from `past`.
    """
    users = replace(past.users, history=data.users.history)
    groups = [rows[users.history.lengths[rows] > size][:limit] for size in sizes]
    shots = np.repeat(sizes, [len(group) for group in groups])
    return first_items(users.take(np.concatenate(groups)), shots, settings).answerable(np.ones(len(data.items), bool))
