"""Why a user got an item or did not, in numbers and in sentences."""

import json
from typing import Any

import numpy as np

from stereostore.data import Users
from stereostore.errors import InputError
from stereostore.model.explanation import Explanation, explain
from stereostore.serving import lists
from stereostore.serving.snapshot import ReleaseSnapshot

LIST_TITLES = {False: "recommendations", True: "new items"}


def explanation(snapshot: ReleaseSnapshot, user: Users, item: Any) -> tuple[int, Explanation, list[str]]:
    """The item's position, the model's account of it, and a sentence for each of the user's lists that holds it."""
    position = int(snapshot.items.positions([item], "item")[0])
    if position < 0:
        raise InputError(f"The model of release {snapshot.release_id} has no item {item}.")
    item_id, places = snapshot.bundle.items.ids[position].as_py(), {}
    for new, title in LIST_TITLES.items():
        found = lists.recommend(snapshot, user, None, new, snapshot.items.allowed())
        for row in found[found["item_id"] == item_id].to_dict("records"):
            places[new] = f"is number {row['rank']} of this user's {title}, served by the tier {row['tier']}."
    return position, explain(snapshot.bundle.model, user, position, new=list(places) == [True]), list(places.values())


def sentences(snapshot: ReleaseSnapshot, user: Users, item: Any) -> list[str]:
    position, found, places = explanation(snapshot, user, item)
    name, rule, available = _names(snapshot, np.array([position]))[0], found.rule, snapshot.items.available
    if available is not None and not available[position]:
        rule = "it is not available"
    elif not rule and not places and snapshot.bundle.model.handed_over(user)[0]:
        rule = "the user is warm, and handed over to your own recommender"
    lines = [f"Item {name} {place}" for place in places]
    if not places:
        lines.append(f"Item {name} is in none of this user's lists: {rule or 'others score higher'}.")
    if len(found.because):
        lines.append(f"It goes with their items {', '.join(_names(snapshot, found.because))}.")
    return [
        *lines,
        "What each signal adds to its score:",
        *(f"  {share:+.3f}  {label}" for label, share in found.shares),
    ]


def _names(snapshot: ReleaseSnapshot, positions: np.ndarray) -> list[str]:
    """Each id, with its display values quoted, so that none can break the line or drive a terminal."""
    columns = [snapshot.bundle.items.ids.take(positions), *snapshot.items.display(positions, set()).values()]
    return [
        " ".join([str(item), *(json.dumps(value, ensure_ascii=False) for value in shown if value)])
        for item, *shown in zip(*(column.to_pylist() for column in columns), strict=True)
    ]
