"""The config's `display` columns, put beside item ids."""

from collections.abc import Container
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.serving.lookup import IdIndex
from stereostore.store.release import Release
from stereostore.store.store import Store

ID_PREFIXES = {"item_id": "", "similar_item_id": "similar_"}
"""The columns that hold item ids, and what the names of their display columns start with."""


class Display:
    """Items' display values, from a column of maps."""

    def __init__(self, maps: pa.ChunkedArray) -> None:
        self._maps = maps.combine_chunks()
        self._names = pc.unique(self._maps.keys).to_pylist()

    def columns(self, positions: np.ndarray, taken: Container[str], prefix: str = "") -> dict[str, pa.Array]:
        """The values at these positions, null at -1. A name that is taken gets `display_` before it."""
        maps, columns = self._maps.take(pa.array(positions, mask=positions < 0)), {}
        for name in self._names:
            title = f"display_{prefix}{name}" if prefix + name in taken else prefix + name
            columns[title] = pc.map_lookup(maps, pa.scalar(name), "first")
        return columns


class DisplayJoin:
    """Adds the display columns of a release to the rows of any of its tables."""

    def __init__(self, store: Store, release: Release) -> None:
        self._store, self._release = store, release

    def __call__(self, rows: pa.Table) -> pa.Table:
        for key, prefix in ID_PREFIXES.items():
            if key in rows.column_names and self._items:
                display, index = self._items
                added = display.columns(index.positions(rows[key]), rows.column_names, prefix)
                for name, values in reversed(added.items()):
                    rows = rows.add_column(rows.column_names.index(key) + 1, name, values)
        return rows

    @cached_property
    def _items(self) -> tuple[Display, IdIndex] | None:
        items = self._store.scan(self._release, "item_coordinates", columns=["item_id", "display"]).to_table()
        if "display" not in items.column_names or items["display"].null_count == len(items):
            return None
        return Display(items["display"]), IdIndex(items["item_id"])
