"""One release of a store, or one bundle, held open for reading."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from stereostore.data import Features, Users
from stereostore.errors import InputError, SetupError
from stereostore.model import Bundle
from stereostore.model.bundle import FACTS
from stereostore.model.rows import STATE_LISTS
from stereostore.serving.catalogue import CURRENT_COLUMNS, ServedItems
from stereostore.serving.display import DisplayJoin
from stereostore.serving.lookup import KeyedTable
from stereostore.serving.requests import Entity, UnknownUserError, check_choice, id_array, visitor_rows
from stereostore.stereotypes import Definition, Encoder
from stereostore.stereotypes.rows import FEATURE_COLUMNS, VECTORS
from stereostore.store.files import Location
from stereostore.store.folder import Folder
from stereostore.store.release import KEYS
from stereostore.store.store import Store
from stereostore.values import typed
from stereostore.values.records import Metadata, metadata

HELD_OPEN = ("item_coordinates", "user_coordinates", "user_state")
"""On a disk these are opened at once, so that they can still be read while the store is out of reach."""


class ReleaseSnapshot:
    """A call of the reader uses one snapshot throughout, whatever is published meanwhile.

    Args:
        bundle: The serving bundle, unless the release has coordinates only.
        store: The store, unless only the bundle is at hand.
        available: Without a store, the ids of the items that are available, if that has changed since the bundle.
    """

    def __init__(self, bundle: Location | None, store: Store | None, available: pa.ChunkedArray | None = None) -> None:
        self.store, self.release, self._bundle = store, store.release if store else None, None
        self._outdated = bundle is not None and (bundle / "definition.json").exists() and not (bundle / FACTS).exists()
        if bundle and not self._outdated:
            self._bundle = Bundle.load(bundle.local())
            current = None if available is None else pa.table({"item_id": available})
            if store and store.release.release_id != self._bundle.release_id:
                current = self.scan("item_coordinates", None, CURRENT_COLUMNS).to_table()
            self._items = ServedItems(self._bundle, current)
            self.release_id, self.definition = self._bundle.release_id, self._bundle.definition
        elif bundle and not store:
            self.release_id, self.definition = Path(bundle.uri).name, Definition.load(Path(bundle.uri))
        if store:
            self.release_id = store.release.release_id
            self.definition = self._bundle.definition if self._bundle else store.definition(store.release.definition_id)
        self.with_display = DisplayJoin(store, store.release) if store else lambda rows: rows
        self._tables: dict[str, KeyedTable | None] = {}
        if store and store.address.local:
            self._tables = {name: self._open(name) for name in HELD_OPEN if name in store.release.parts}

    @property
    def bundle(self) -> Bundle:
        if not self._bundle:
            raise self._no_model()
        return self._bundle

    @property
    def items(self) -> ServedItems:
        if not self._bundle:
            raise self._no_model()
        return self._items

    def encoded(self, entity: Entity, rows: Metadata) -> Features:
        encoder = self.encoder(entity)
        return encoder.encode(typed(encoder.specs, metadata(encoder.specs, rows)))

    def encoder(self, entity: Entity) -> Encoder:
        check_choice("entity", entity, Entity)
        return self.definition.encoders[entity]

    def typed_ids(self, entity: str, ids: Iterable[Any], name: str = "ids") -> pa.Array:
        """The ids in the store's type. `name` is the argument that an error names."""
        if self.release:
            return id_array(name, ids, pa.int64() if self.release.id_types[entity] == "bigint" else pa.string())
        return id_array(name, ids, self.bundle.items.ids.type if entity == "item" else pa.string())

    def scan(self, table: str, ids: pa.Array | None, columns: Sequence[str] | None) -> ds.Scanner:
        if not (self.store and self.release):
            raise SetupError(f"A serving bundle has no table {table!r}. Open the store itself.")
        return self.store.scan(self.release, table, None if ids is None else (KEYS.get(table, [""])[0], ids), columns)

    def read(self, table: str, ids: pa.Array | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """A table's rows, or in no set order those of some ids. Columns that it lacks are left out."""
        if self.release and ids is not None and table in self.release.parts and len(KEYS[table]) == 1:
            keyed = self._tables.get(table)
            if not keyed or keyed.is_replaced(ids):
                keyed = self._tables[table] = self._open(table)
            if keyed:
                return keyed.rows(ids, [name for name in columns or keyed.schema.names if name in keyed.schema.names])
        return self.scan(table, ids, columns).to_table()

    def lookup(self, table: str, ids: pa.Array, columns: Sequence[str] | None = None) -> pa.Table:
        """The row of each id, in their order. An id that the table lacks is an error."""
        key = KEYS[table][0]
        rows = self.read(table, ids, columns and [key, *columns])
        places = pc.index_in(ids, rows[key])
        if places.null_count:
            raise self.lacks(key.removesuffix("_id"), ids.filter(places.is_null()))
        return rows.take(places)

    def item_ids(self) -> pa.Array:
        """Of the release's whole catalogue, in order."""
        return self.read("item_coordinates", None, ["item_id"])["item_id"].combine_chunks().sort()

    def lacks(self, entity: str, ids: pa.Array) -> InputError:
        return InputError(f"Release {self.release_id} lacks {len(ids)} of these {entity}s, such as {ids[0]}.")

    def users(self, ids: pa.Array) -> tuple[pa.ChunkedArray, Users]:
        """Those of the ids that the store has, in no set order, and those users with their friends."""
        bundle, state = self.bundle, self.read("user_state", ids)
        if self.release and self.release.definition_id != bundle.definition.id:
            raise SetupError(f"The store's users are under another definition than the model {bundle.release_id}.")
        named = pc.unique(pc.list_flatten(state["friends"]))
        friends = self.read("user_state", named, ["user_id", "items", *STATE_LISTS.values()]) if len(named) else None
        return state["user_id"], bundle.users(state, friends)

    def user(self, user: Any) -> Users:
        ids, found = self.users(self.typed_ids("user", [user], "user"))
        if not len(ids):
            raise UnknownUserError(f"Release {self.release_id} has no user {user}. `recommend` serves unknown users.")
        return found

    def visitor(self, attributes: Any, *history: Any) -> Users:
        """A user whom the store need not know. `history` is as `visitor_rows` takes it."""
        bundle, found = self.bundle, self.encoded("user", {} if attributes is None else attributes)
        if found.raw.shape[0] != 1:
            raise InputError("`attributes` are those of one user, such as {'age': 31}.")
        state, friends = visitor_rows(bundle.items.ids.type, *history)
        for name in FEATURE_COLUMNS:
            state = state.append_column(name, pa.nulls(1, VECTORS.field(name).type))
        return replace(bundle.users(state, friends), features=found)

    def warm_like(self, other: "ReleaseSnapshot") -> None:
        """Build the indexes that another snapshot has needed, so that no request waits for them."""
        for name, keyed in list(other._tables.items()):
            if keyed and "index" in vars(keyed) and self.release and name in self.release.parts:
                self.read(name, self.typed_ids(KEYS[name][0].removesuffix("_id"), []))
        if self._bundle and other._bundle and self.definition.id == other.definition.id:
            for name in list(other.items.attributes.indexed):
                self.items.attributes.index(name)

    def reconnect(self) -> None:
        """Let go of the connections to an object store, which a forked child shares with its parent."""
        if self.store and not self.store.address.catalog and not self.store.address.local:
            self.store.tables, self._tables = Folder(self.store.address.tables), {}

    def _no_model(self) -> SetupError:
        if self._outdated:
            return SetupError(
                f"Release {self.release_id} has the model of an earlier version of stereostore. "
                "`stereostore migrate CONFIG` brings the store up to date, as does the next `stereostore run`."
            )
        return SetupError(f"Release {self.release_id} has coordinates only, and no model.")

    def _open(self, table: str) -> KeyedTable | None:
        """None for a table in a catalog, which Spark reads."""
        dataset = self.store.dataset(self.release, table) if self.store and self.release else None
        return None if dataset is None else KeyedTable(dataset, KEYS[table][0])
