"""A store or a serving bundle, opened without a JVM. It calls the batch's own encoder and model."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.config import Config, ConfigLike, load_config
from stereostore.data import Features, Users
from stereostore.errors import InputError, SetupError
from stereostore.stereotypes import Definition, Encoder
from stereostore.stereotypes import rows as layout
from stereostore.store import visitor
from stereostore.store.address import Address, locate
from stereostore.store.bundle import Bundle
from stereostore.store.edition import Edition, Entity, Id
from stereostore.store.store import Store
from stereostore.values import typed

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Vector = Literal["stereotypes", "raw", "both"]


class Matrix(NamedTuple):
    """Sparse features with the names of their rows and columns."""

    values: sp.csr_array
    ids: list[Id] | None
    columns: list[str]
    definition_id: str

    def to_frame(self) -> pd.DataFrame:
        """Dense, so for a few rows."""
        return pd.DataFrame(self.values.toarray(), self.ids, self.columns)


class Reader:
    """`source` is a config, a store's folder, a store's `files` folder, or one bundle.

    The reader looks for a new release at most every `follow` seconds; None keeps to the first one. With a Spark
    session it also reads the tables of a store in a catalog, of which it otherwise sees only the bundle.
    """

    def __init__(self, source: ConfigLike, *, follow: float | None = 5, spark: "SparkSession | None" = None) -> None:
        if isinstance(source, Config | dict) or Path(source).is_file():
            self._address = locate(load_config(source))
        else:
            self._address = Address(str(Path(source).resolve()), Path(source).resolve())
        self._follow, self._spark, self._looked = follow, spark, time.monotonic()
        self._held: Edition = self._open(None)

    @property
    def release_id(self) -> str:
        return self._edition().release_id

    @property
    def definition(self) -> Definition:
        return self._edition().definition

    def refresh(self) -> None:
        """Move to the live release now."""
        self._held, self._looked = self._open(self._held), time.monotonic()

    def table(self, name: str) -> pd.DataFrame:
        """A whole table of the release."""
        return self._edition().rows(name).to_pandas()

    def coordinates(self, entity: Entity, ids: Iterable[Id] | None = None, vector: Vector = "stereotypes") -> Matrix:
        """The stored coordinates of these ids in this order, or of all. An id that the release lacks is an error."""
        edition = self._edition()
        encoder, wanted = edition.encoder(entity), None if ids is None else edition.typed_ids(entity, ids)
        if entity == "item" and not edition.store:
            shelf = edition.bundle.shelf
            wanted = shelf.items.ids if wanted is None else wanted
            found, positions = shelf.items.features, shelf.positions(wanted)
        else:
            table = edition.rows(f"{entity}_coordinates", entity, None if wanted is None else wanted.to_pylist())
            wanted = table.column(0).combine_chunks().sort() if wanted is None else wanted
            found = layout.features(encoder, table)
            positions = pc.index_in(wanted, table.column(0)).fill_null(-1).to_numpy()
        if (positions < 0).any():
            lacking = wanted.filter(positions < 0)
            raise InputError(
                f"Release {edition.release_id} lacks {len(lacking)} of these {entity}s, such as {lacking[0]}."
            )
        return _matrix(edition, entity, found.take(positions), vector, wanted.to_pylist())

    def encode(self, entity: Entity, rows: visitor.Metadata, vector: Vector = "stereotypes") -> Matrix:
        """Coordinates for raw metadata, spelled as in the source table: a dict, a list of them, or a table."""
        edition = self._edition()
        return _matrix(edition, entity, _encoded(edition.encoder(entity), rows), vector, None)

    def recommend(
        self,
        attributes: "visitor.Metadata | None" = None,
        items: Sequence[Id] | None = None,
        *,
        ratings: Sequence[float | None] | None = None,
        weights: Sequence[float] | None = None,
        friends_items: Sequence[Sequence[Id]] | None = None,
        n: int | None = None,
        new: bool = False,
    ) -> pd.DataFrame:
        """A list for a user whom the store need not know, from their raw attributes and their items, earliest first.

        `friends_items` has the items of each friend. `new` ranks the new items only.
        """
        bundle = self._edition().bundle
        state = visitor.state(bundle.shelf.items.ids.type, items, ratings, weights, friends_items)
        found = _encoded(bundle.definition.user, {} if attributes is None else attributes)
        if found.raw.shape[0] != 1:
            raise InputError("`attributes` are those of one user, such as {'age': 31}.")
        return _list(bundle, bundle.shelf.users(found, state), n, new)

    def recommend_for(self, user: Id, *, n: int | None = None, new: bool = False) -> pd.DataFrame:
        """The list of a user in the store, as the batch made it, at any length."""
        edition = self._edition()
        return _list(edition.bundle, edition.user(user), n, new)

    def explain_item(self, item: Id) -> list[str]:
        """Why the item has its stereotypes."""
        return self.definition.item.reasons(self.coordinates("item", [item], "both").values.indices)

    def explain(self, user: Id, item: Id) -> list[tuple[str, float]]:
        """What each signal adds to the item's score for the user, the largest first."""
        edition = self._edition()
        bundle, users = edition.bundle, edition.user(user)
        position = int(bundle.shelf.positions(edition.typed_ids("item", [item]))[0])
        if position < 0:
            raise InputError(f"Release {edition.release_id} has no item {item}.")
        new = (
            position in bundle.model.recommend_new(users).items and position not in bundle.model.recommend(users).items
        )
        return bundle.model.explain(users, position, new=new)

    def _edition(self) -> Edition:
        if self._follow is not None and time.monotonic() - self._looked >= self._follow:
            self.refresh()
        return self._held

    def _open(self, held: Edition | None) -> Edition:
        address, store = self._address, None
        if (address.files / "definition.json").exists():
            return held or Edition(address.files, None)
        pointer = address.files / "bundles" / "live"
        tables = self._spark if address.catalog else not address.local or Path(address.tables, "live").exists()
        if tables:
            store = Store(address, self._spark)
            release_id, bundle = store.release.release_id, store.release.bundle
        elif pointer.exists() and pointer.read_text("utf-8"):
            release_id = bundle = pointer.read_text("utf-8")
        else:
            raise SetupError(f"{address.files} has no release yet. `stereostore run` makes one.")
        if held and held.release_id == release_id:
            return held
        return Edition(address.files / "bundles" / bundle if bundle else None, store)


def _encoded(encoder: Encoder, rows: visitor.Metadata) -> Features:
    return encoder.encode(typed(encoder.specs, visitor.metadata(encoder.specs, rows)))


def _matrix(edition: Edition, entity: Entity, found: Features, vector: Vector, ids: list[Id] | None) -> Matrix:
    return Matrix(found.view(vector), ids, edition.encoder(entity).names(vector), edition.definition.id)


def _list(bundle: Bundle, users: Users, n: int | None, new: bool) -> pd.DataFrame:
    found = (bundle.model.recommend_new if new else bundle.model.recommend)(users, n)
    ids = np.asarray(bundle.shelf.items.ids.take(found.items))
    return pd.DataFrame({"rank": found.ranks, "item_id": ids, "score": found.scores, "tier": found.tiers})
