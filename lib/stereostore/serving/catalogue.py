"""A bundle's items as the live release has them: which may be offered, and what they are shown with."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stereostore.model import Bundle, Lists
from stereostore.model.bundle import SHOWN_COLUMNS
from stereostore.serving.display import Display
from stereostore.serving.filters import AttributeIndex, Where
from stereostore.serving.requests import id_array

CURRENT_COLUMNS = ["item_id", "available", *SHOWN_COLUMNS]
"""What a run of coordinates only can change under a bundle."""


class ServedItems:
    """Turns a request's filters into a mask for the model, and the model's positions into a frame.

    Args:
        bundle: The bundle.
        current: If the items may have changed since the bundle, `item_id` and any other of the CURRENT_COLUMNS.
            An item that has no row is not available.
    """

    def __init__(self, bundle: Bundle, current: pa.Table | None) -> None:
        self._items, self.available = bundle.items, None
        columns = {name: bundle.table[name] for name in bundle.table.column_names}
        if current is not None:
            positions, rows = bundle.items.positions(current["item_id"]), np.full(len(bundle.items), -1)
            rows[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
            aligned, self.available = current.take(pa.array(rows, mask=rows < 0)), rows >= 0
            if "available" in aligned.column_names:
                self.available &= aligned["available"].fill_null(False).to_numpy()
            columns |= {name: aligned[name] for name in aligned.column_names}
        self.attributes = AttributeIndex(bundle.definition.item.specs, columns.get("attributes"))
        self._display = Display(columns["display"]) if "display" in columns else None

    def positions(self, ids: Iterable[Any], name: str) -> np.ndarray:
        """-1 for an id that the bundle lacks. `name` is the argument that an error names."""
        return self._items.positions(id_array(name, ids, self._items.ids.type))

    def allowed(
        self, where: Where | None = None, only: Iterable[Any] | None = None, exclude: Iterable[Any] | None = None
    ) -> np.ndarray | None:
        """The items that pass every filter and are still available, or None if that is all of the bundle's."""
        masks = [] if where is None else self.attributes.matching(where)
        for name, ids in ("only", only), ("exclude", exclude):
            if ids is not None:
                positions, mask = self.positions(ids, name), np.full(len(self._items), name == "exclude")
                mask[positions[positions >= 0]] = name == "only"
                masks.append(mask)
        if self.available is not None:
            masks.append(self.available)
        return reduce(np.logical_and, masks) if masks else None

    def frame(self, lists: Lists, **constants: str) -> pd.DataFrame:
        """The first list, as `rank`, `item_id`, the display columns, `score` and any constant columns."""
        held = lists.items[0] >= 0
        positions, scores = lists.items[0][held], lists.scores[0][held]
        shown = {"item_id": self._items.ids.take(positions)} | self.display(positions, {"rank", "score", *constants})
        columns = {name: values.to_numpy(zero_copy_only=False) for name, values in shown.items()}
        fixed = {name: np.full(len(scores), value, object) for name, value in constants.items()}
        return pd.DataFrame(
            {"rank": np.arange(1, len(scores) + 1, dtype=np.int32), **columns, "score": scores, **fixed}
        )

    def display(self, positions: np.ndarray, taken: set[str]) -> dict[str, pa.Array]:
        return self._display.columns(positions, {"item_id", *taken}) if self._display else {}
