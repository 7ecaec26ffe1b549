"""The model's forecast for each item, as one number that another model can take: how much of the lists it fills."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stereostore.serving.requests import Id, check_flag
from stereostore.serving.snapshot import ReleaseSnapshot

PLACES = 10
"""Only so many places of each list count, so that the scale does not move with `list_length`."""
SPAN = 100
"""The scale is logarithmic from the first item down to one with this many times less, and linear below that."""


def demand(snapshot: ReleaseSnapshot, ids: Iterable[Id] | None, new: bool) -> pd.Series:
    check_flag("new", new)
    if ids is None:
        wanted = snapshot.item_ids()
    else:
        wanted = snapshot.lookup("item_coordinates", snapshot.typed_ids("item", ids), ["available"])["item_id"]
    items = snapshot.bundle.items
    shares = np.zeros(len(items) + 1)  # the last is for an item that came after the lists
    lists = snapshot.scan("new_item_recommendations" if new else "recommendations", None, ["item_id", "rank"])
    for batch in lists.to_batches():
        first = batch.filter(pc.less_equal(batch["rank"], PLACES))
        np.add.at(shares, items.positions(first["item_id"]), 1 / first["rank"].to_numpy())
    shares[-1] = 0
    values = np.log1p(SPAN * shares / (shares.max() or 1)) / np.log1p(SPAN)
    index = pd.Index(wanted.to_pandas(), name="item_id")
    return pd.Series(values[items.positions(wanted)], index, np.float32, "demand")
