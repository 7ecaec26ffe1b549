"""A catalogue, its users, and the data set of both as it stood at any time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.arrays import compact, from_rows, positions_in_rows, where
from stereostore.config.model import FeatureSet
from stereostore.data.history import Events, History
from stereostore.data.keys import hash_ids, positions_of

EARTH_KM = 6371.0
MAX_FRIENDS = 100
MAX_FRIEND_ITEMS = 200
LATE_QUANTILES = (0.98, 0.998)
"""The log ends no further past the second of these times than that lies past the first."""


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
    """The catalogue in order of its keys, so a tie broken by position is broken by hash. It knows of no event."""

    ids: pa.Array
    keys: np.ndarray
    features: Features
    available: np.ndarray
    variants: np.ndarray
    """A number from 0 that the variants of one product share."""
    listed_at: np.ndarray
    """Epoch seconds, or NaN."""
    is_word: np.ndarray
    """Which of the raw columns are the words of a text."""
    is_group: np.ndarray
    """Which of the stereotypes only group raw columns, as those of labels and texts do."""

    @classmethod
    def of(cls, ids: pa.Array, features: Features, **fields: np.ndarray) -> Self:
        """From ids in order of `hash_ids`. By default every item is available, undated, and a product of its own."""
        size = len(ids)
        plain = {"available": np.ones(size, bool), "variants": np.arange(size), "listed_at": np.full(size, np.nan)}
        plain |= {"is_word": np.zeros(features.raw.shape[1], bool)}
        plain |= {"is_group": np.zeros(features.stereotypes.shape[1], bool)}
        return cls(ids, hash_ids(ids), features, **plain | fields)

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """-1 for an id that the catalogue lacks."""
        return positions_of(ids, self.keys)


@dataclass(frozen=True)
class SocialGraph:
    """Users' friends, up to MAX_FRIENDS each, and what those have had."""

    links: sp.csr_array
    """(users, friends) ones."""
    history: History
    """With a row for each column of `links`."""

    @cached_property
    def items(self) -> sp.csr_array:
        """(friends, items) ones, for each friend's latest items."""
        return self.history.latest(MAX_FRIEND_ITEMS).matrix()

    def take(self, rows: np.ndarray) -> "SocialGraph":
        return SocialGraph(self.links[rows], self.history)

    def narrowed(self) -> "SocialGraph":
        """With a column only for those who are somebody's friend here."""
        friends, columns = np.unique(self.links.indices, return_inverse=True)
        links = from_rows(self.links.data, columns, self.links.indptr, len(friends))
        return SocialGraph(links, self.history.take(friends))


def friend_links(users: np.ndarray, friends: np.ndarray, size: int) -> sp.csr_array:
    """(users, users) ones, from the positions of both ends of each friendship, in either direction."""
    edges = sp.csr_array((np.ones(len(users), np.float32), (users, friends)), shape=(size, size))
    edges = compact((edges + edges.T).sign()).sorted_indices()
    return where(edges, positions_in_rows(np.diff(edges.indptr)) < MAX_FRIENDS)


@dataclass(frozen=True)
class Users:
    """All the users, or one batch of them. A user's list depends on that user's row alone."""

    keys: np.ndarray
    """`hash_ids` of the ids, for splits and ties. No model may keep them."""
    features: Features
    history: History
    friends: SocialGraph | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> "Users":
        friends = self.friends and self.friends.take(rows)
        return Users(self.keys[rows], self.features.take(rows), self.history.take(rows), friends)


@dataclass(frozen=True)
class Dataset:
    """All that a model may learn from. The users are in order of their keys."""

    items: Items
    users: Users
    events: Events
    now: float | None
    """The epoch second at which the log ends; None if its times are not real, and so not comparable between users."""
    today: float | None = None
    """The epoch second for which lists are made, if it is not `now`. Items' ages count from it."""

    @classmethod
    def of(
        cls, items: Items, keys: np.ndarray, features: Features, events: Events, links: sp.csr_array | None, timed: bool
    ) -> Self:
        history, times = events.history(), events.times[np.isfinite(events.times)]
        now = None
        if timed and len(times):  # a few stray rows long after the rest must not age every other event
            late, later = np.quantile(times, LATE_QUANTILES, method="lower")
            now = float(times[times <= 2 * later - late].max())
        users = Users(keys, features, history, None if links is None else SocialGraph(links, history))
        return cls(items, users, events, now)

    @property
    def timed(self) -> bool:
        return self.now is not None

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of users of each item."""
        return np.bincount(self.users.history.items, minlength=len(self.items))

    def where(self, keep: np.ndarray) -> Self:
        """As if only the events that the mask keeps had happened, to friends too."""
        events = self.events.where(keep)
        history, friends = events.history(), self.users.friends
        users = replace(self.users, history=history, friends=friends and SocialGraph(friends.links, history))
        return replace(self, users=users, events=events)

    def as_of(self, moment: float) -> Self:
        """As it stood just before an epoch second. An event with no time counts as long past."""
        return replace(self.where(~(self.events.times >= moment)), now=moment, today=None)
