"""Items, users and their interactions as arrays: what every model is trained on and asked about."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import from_rows, places, pointers
from stereostore.config.model import FeatureSet

EARTH_KM = 6371.0
MAX_FRIENDS = 100
MAX_FRIEND_ITEMS = 200


def hash_ids(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A uint64 for each id, the same on every machine, and the same for 42 and "42"."""
    return pd.util.hash_array(ids.cast(pa.string()).to_numpy(zero_copy_only=False), categorize=False)


def draw(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each uint64 key, which depends on nothing but the key and the seed."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    return (pd.util.hash_array(keys ^ salt) >> np.uint64(11)) / 2**53


@dataclass(frozen=True)
class Features:
    """Encoded metadata, one row an entity. The matrices are float32."""

    stereotypes: sp.csr_array
    raw: sp.csr_array
    points: np.ndarray | None = None
    """(entities, 3) unit vectors of the first location feature; all zero where the place is missing."""
    vectors: np.ndarray | None = None
    """(entities, dimensions) float32: the unit vector of each text or vector feature, side by side; zero if missing."""

    def view(self, which: FeatureSet) -> sp.csr_array:
        return sp.hstack([self.stereotypes, self.raw], format="csr") if which == "both" else getattr(self, which)

    def take(self, rows: np.ndarray) -> "Features":
        return Features(*(None if part is None else part[rows] for part in vars(self).values()))


@dataclass(frozen=True)
class Items:
    """The catalogue in order of `hash_ids`, so a tie broken by position is broken by hash."""

    ids: pa.Array
    features: Features
    counts: np.ndarray
    """The number of users of each item, in all the data: training may see only a sample."""
    available: np.ndarray
    variants: np.ndarray
    """An integer that the variants of one product share."""

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class History:
    """Each user's distinct items, earliest first, laid out like a CSR matrix. Absent values are NaN."""

    indptr: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    weights: np.ndarray
    """1 where the config names no weight."""
    times: np.ndarray
    """Epoch seconds, or only an order within each user: see `Dataset.timed`."""
    n_items: int

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr)

    @property
    def rows(self) -> np.ndarray:
        """The user of each interaction."""
        return np.repeat(np.arange(len(self.indptr) - 1), self.lengths)

    @property
    def positions(self) -> np.ndarray:
        """The place of each interaction in its user's history, from 0."""
        return places(self.lengths)

    def matrix(self, values: np.ndarray | None = None) -> sp.csr_array:
        """(users, items), holding `values` or ones."""
        data = np.ones(len(self.items), np.float32) if values is None else values
        return from_rows(data, self.items, self.indptr, self.n_items).sorted_indices()

    def where(self, keep: np.ndarray) -> Self:
        """The same users, with only the interactions that the mask keeps."""
        return self._select(pointers(keep)[self.indptr], keep)

    def latest(self, n: int) -> Self:
        """With only each user's last n items."""
        return self.where(self.lengths[self.rows] - self.positions <= n)

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.lengths[rows]
        return self._select(pointers(lengths), np.repeat(self.indptr[rows], lengths) + places(lengths))

    def _select(self, indptr: np.ndarray, index: np.ndarray) -> Self:
        columns = {name: getattr(self, name)[index] for name in ("items", "ratings", "weights", "times")}
        return replace(self, indptr=indptr, **columns)


@dataclass(frozen=True)
class Circle:
    """What users' friends have had: up to MAX_FRIENDS friends each, with their latest MAX_FRIEND_ITEMS items."""

    links: sp.csr_array
    """(users, friends) ones. A friend of two users may have one column or two, so columns identify nobody."""
    items: sp.csr_array
    """(friends, items) ones."""


@dataclass(frozen=True)
class Users:
    """All the users, or one batch of them. A user's list depends on that user's row alone."""

    keys: np.ndarray
    """`hash_ids` of the ids, for splits and ties. No model may keep them."""
    features: Features
    history: History
    circle: Circle | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> "Users":
        circle = self.circle and Circle(self.circle.links[rows], self.circle.items)
        return Users(self.keys[rows], self.features.take(rows), self.history.take(rows), circle)


@dataclass(frozen=True)
class Dataset:
    """Training data. The users are in order of their keys."""

    items: Items
    users: Users
    timed: bool
    """Whether the times are real, and so comparable between users."""
    population: int
    """The number of users to be served, of whom `users` may be a sample."""
