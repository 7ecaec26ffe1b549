"""The checked input tables, in the shape that every later step relies on."""

from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Inputs:
    """Ids are `bigint` or `string`, never null, and of one type for an entity in all the frames.

    Feature columns are named f0, f1, … in the order of `Config.features`, and typed as
    `stereostore.values` types them.
    """

    items: DataFrame
    """item_id, listed, available, variant, listed_at, display, f0…: one row for each item in any table.

    `listed` is false, and the features are null, for an item that has no metadata row. `variant` is a string and
    `listed_at` is epoch seconds, and both may be null. `display` is a map of strings, present only if configured.
    """
    users: DataFrame
    """user_id, listed, f0…: one row for each user in any table."""
    events: DataFrame
    """user_id, item_id, rating, weight, time (doubles), hides, undoes: one row for each usable row of the log.

    Only `rating` and `time` may be null. Rows are not merged, even if they are identical. `weight` is the row's weight
    times the event's, and is negative where the log says so, as for a returned quantity.
    """
    friends: DataFrame | None
    """user_id, friend_id: each friendship once in each direction."""
    timed: bool
    """Whether `time` is epoch seconds, and not only an order."""
    newest: datetime | None
    """The time of the latest interaction, if the times are real. One dated in the future does not count."""
    rows: dict[str, int]
    """The usable rows of each configured table: `items`, `users`, `interactions`, `friends`."""
    versions: dict[str, str]
    """For each source, the Delta version that was read, a fingerprint of its files, or `unversioned`."""
    notes: list[str]
    """What was skipped, collapsed or not parsed, with counts. It holds no user id."""
