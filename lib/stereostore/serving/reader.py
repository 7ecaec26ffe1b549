"""A store or a serving bundle, opened without a JVM. It calls the batch's own encoder and model."""

from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stereostore.config import Config, ConfigLike
from stereostore.errors import InputError
from stereostore.serving import explanations, lists
from stereostore.serving.demand import demand
from stereostore.serving.filters import Where
from stereostore.serving.following import ReleaseFollower, address_of
from stereostore.serving.matrices import Matrix, Vector, coordinates, encode
from stereostore.serving.requests import Entity, Id
from stereostore.serving.sparse_features import sparse_features
from stereostore.stereotypes import Definition
from stereostore.store.address import location_of
from stereostore.store.release import KEYS, PRIVATE
from stereostore.values.records import Metadata

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Reader:
    """The live release of a store. Threads and forked processes may share one reader.

    Args:
        source: A config, or the path or URI of a store, of its `files`, or of one bundle.
        follow: The seconds between looks for a new release; None keeps to the first one. While the store is out of
            reach, the reader goes on serving the release that it has.
        spark: A session, for the tables of a store in a catalog. Without one, only its bundle is read.
        model: The path or URI of a bundle, whose model then serves in place of the live release's.

    >>> reader = stereostore.Reader("config.yml")
    >>> list(reader.recommend({"age": 31}, ["item-7"], n=3).columns)
    ['rank', 'item_id', 'title', 'score', 'tier']
    """

    def __init__(
        self,
        source: ConfigLike,
        *,
        follow: float | None = 5,
        spark: "SparkSession | None" = None,
        model: str | Path | None = None,
    ) -> None:
        if not isinstance(source, Config | dict | str | Path):
            raise InputError(f"A reader opens a config, a path or a URI, not {source!r}.")
        if follow is not None and (isinstance(follow, bool) or not isinstance(follow, Real) or not follow >= 0):
            raise InputError(f"`follow` is a number of seconds or None, not {follow!r}.")
        self._releases = ReleaseFollower(address_of(source), follow, spark, location_of(str(model)) if model else None)

    @property
    def release_id(self) -> str:
        """The id of the release that it serves."""
        return self._releases.current().release_id

    @property
    def definition(self) -> Definition:
        """That release's definition. It has an `id`, and `item.names()` and `user.names()` name the coordinates."""
        return self._releases.current().definition

    def refresh(self) -> None:
        """Move to the live release now, or raise what prevents it."""
        self._releases.refresh()

    def table(self, name: str, ids: Iterable[Id] | None = None) -> pd.DataFrame:
        """A table of the release, with the `display` columns beside the item ids.

        Args:
            name: The table.
            ids: Only the rows of these items or users. Where the table has one row an id, they come in this order,
                by point reads, and an id that it lacks is an error.

        >>> stereostore.Reader("config.yml").table("user_coordinates", ["user-3"]).user_id.tolist()
        ['user-3']
        """
        snapshot, key = self._releases.current(), KEYS.get(str(name), ["item_id"])
        if str(name) in PRIVATE:
            raise InputError(f"The table {name!r} is private to the store. `user_activity` has features made from it.")
        if ids is None:
            rows = snapshot.read(str(name))
        elif key[0] not in ("item_id", "user_id"):
            raise InputError(f"The table {name!r} is not keyed by an item's or a user's id.")
        else:
            wanted = snapshot.typed_ids(key[0].removesuffix("_id"), ids)
            rows = snapshot.lookup(name, wanted) if len(key) == 1 else snapshot.read(name, wanted)
        return snapshot.with_display(rows).to_pandas()

    def coordinates(self, entity: Entity, ids: Iterable[Id] | None = None, vector: Vector = "stereotypes") -> Matrix:
        """Stored coordinates.

        Args:
            entity: `item` or `user`.
            ids: The rows, in this order; by default all, in order of id. An id that the release lacks is an error.
            vector: `stereotypes`, `raw` or `both`.

        >>> stereostore.Reader("config.yml").coordinates("item", ["item-7", "item-8"]).ids
        ['item-7', 'item-8']
        """
        return coordinates(self._releases.current(), entity, ids, vector)

    def sparse_features(self, entity: Entity, ids: Iterable[Id] | None = None, *, learned: bool = True) -> Matrix:
        """Features for LightFM or a factorisation machine: sparse, never negative, and in blocks of unit length.

        Args:
            entity: `item` or `user`.
            ids: As for `coordinates`.
            learned: Add what the log has shown: each item's similar items, or each user's taste.

        >>> stereostore.Reader("config.yml").sparse_features("item", ["item-7"]).columns[-1]
        'similar to item-99'
        """
        return sparse_features(self._releases.current(), entity, ids, learned)

    def demand(self, ids: Iterable[Id] | None = None, *, new: bool = False) -> pd.Series:
        """A forecast by item id: from 0 for an item in nobody's first ten, to 1 for the one that leads the lists.

        Args:
            ids: As for `coordinates`.
            new: Count the lists of new items, so as to compare those among themselves.

        >>> float(stereostore.Reader("config.yml").demand().max())
        1.0
        """
        return demand(self._releases.current(), ids, new)

    def encode(self, entity: Entity, rows: Metadata, vector: Vector = "stereotypes") -> Matrix:
        """Coordinates for raw metadata, as the night would make them.

        Args:
            entity: `item` or `user`.
            rows: A dict, a list of them, or a pandas or Arrow table, spelled as in the source.
            vector: `stereotypes`, `raw` or `both`.

        >>> stereostore.Reader("config.yml").encode("user", {"age": 31, "club": "camping"}).values.sum().item()
        2.0
        """
        return encode(self._releases.current(), entity, rows, vector)

    def recommend(
        self,
        attributes: Metadata | None = None,
        items: Sequence[Id] | None = None,
        *,
        ratings: Sequence[float | None] | None = None,
        weights: Sequence[float] | None = None,
        friends_items: Sequence[Sequence[Id]] | None = None,
        n: int | None = None,
        new: bool = False,
        where: Where | None = None,
        only: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> pd.DataFrame:
        """A list for a user whom the store need not know: `rank`, `item_id`, any display columns, `score` and `tier`.

        Args:
            attributes: The user's raw metadata.
            items: Their items, earliest first. Unknown ones are ignored.
            ratings: One for each item, by position.
            weights: One for each item, by position.
            friends_items: The items of each friend.
            n: The length, by default `model.list_length`. A longer list starts with the shorter one.
            new: Rank the new items only.
            where: For some item features, the values of which an item needs one, or a number's `min` and `max`.
            only: The ids among which to choose.
            exclude: The ids to leave out.

        >>> len(stereostore.Reader("config.yml").recommend(items=["item-7"], where={"price": {"max": 20}}))
        10
        """
        snapshot = self._releases.current()
        user = snapshot.visitor(attributes, items, ratings, weights, friends_items)
        return lists.recommend(snapshot, user, n, new, snapshot.items.allowed(where, only, exclude))

    def recommend_for(
        self,
        user: Id,
        *,
        n: int | None = None,
        new: bool = False,
        where: Where | None = None,
        only: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> pd.DataFrame:
        """The list of a user in the store, as the batch made it. The other arguments are those of `recommend`.

        >>> len(stereostore.Reader("config.yml").recommend_for("user-3", n=25, exclude=["item-7"]))
        25
        """
        snapshot = self._releases.current()
        return lists.recommend(snapshot, snapshot.user(user), n, new, snapshot.items.allowed(where, only, exclude))

    def similar(
        self,
        item: Id | Metadata,
        *,
        n: int | None = None,
        where: Where | None = None,
        only: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> pd.DataFrame:
        """The items most like one, given by its id or its raw metadata. The other arguments are those of `recommend`.

        >>> list(stereostore.Reader("config.yml").similar({"activities": ["hiking"], "price": 15}).columns)
        ['rank', 'item_id', 'title', 'score']
        """
        snapshot = self._releases.current()
        return lists.similar(snapshot, item, n, snapshot.items.allowed(where, only, exclude))

    def audience(self, item: Id | Metadata, *, n: int | None = None) -> pd.DataFrame:
        """The n users likeliest to want an item, given by its id or its raw metadata. It scans the users' embeddings.

        >>> list(stereostore.Reader("config.yml").audience("item-7", n=100).columns)
        ['rank', 'user_id', 'score']
        """
        return lists.audience(self._releases.current(), item, n)

    def rank(
        self, items: Metadata, user: Id | Metadata | None = None, history: Sequence[Id] | None = None
    ) -> pd.DataFrame:
        """Order items that the store need not know, for one user, by their metadata alone.

        Args:
            items: Each item's raw metadata, perhaps with an `item_id`.
            user: The id of a user in the store, or the raw metadata of any other.
            history: That other user's items, earliest first.

        Returns:
            `rank`, `item_id` and `score`, best first. The index says which of `items` each row is.

        >>> arrivals = [{"item_id": "racket", "activities": ["tennis"]}, {"item_id": "boots", "activities": ["hiking"]}]
        >>> stereostore.Reader("config.yml").rank(arrivals, {"club": "camping"}).item_id.tolist()
        ['boots', 'racket']
        """
        snapshot, described = self._releases.current(), user is None or pd.api.types.is_list_like(user)
        if history is not None and not described:
            raise InputError("A user in the store has their own history. Give `history` with metadata, or alone.")
        return lists.rank(snapshot, snapshot.visitor(user, history) if described else snapshot.user(user), items)

    def explain_item(self, item: Id) -> list[str]:
        """Why the item has its stereotypes, a sentence for each.

        >>> ", because " in stereostore.Reader("config.yml").explain_item("item-7")[0]
        True
        """
        snapshot = self._releases.current()
        return snapshot.encoder("item").reasons(coordinates(snapshot, "item", [item], "both").values.indices)

    def explain(self, user: Id, item: Id) -> list[tuple[str, float]]:
        """What each signal adds to the item's score for the user, the largest first.

        >>> source, part = stereostore.Reader("config.yml").explain("user-3", "item-7")[0]
        """
        snapshot = self._releases.current()
        return explanations.explanation(snapshot, snapshot.user(user), item)[1].shares

    def why(self, user: Id, item: Id) -> list[str]:
        """In sentences: the item's place in the user's lists or what bars it, and their items that led to it.

        >>> stereostore.Reader("config.yml").why("user-3", "item-7")[0].startswith("Item item-7 ")
        True
        """
        snapshot = self._releases.current()
        return explanations.sentences(snapshot, snapshot.user(user), item)
