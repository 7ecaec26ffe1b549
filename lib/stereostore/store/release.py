"""The records of a store. A release names immutable *parts* of archive tables, and `live` names a release."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 2
ID_PATTERN = r"\d{6,}-[0-9a-f]{6}"
"""A release's id: a version of `live`, and a random suffix."""
LISTS = ("recommendations", "new_item_recommendations", "item_audiences")
KEYS = {
    "item_coordinates": ["item_id"],
    "user_coordinates": ["user_id"],
    "stereotypes": ["entity", "index"],
    "recommendations": ["user_id", "rank"],
    "new_item_recommendations": ["user_id", "rank"],
    "item_audiences": ["item_id", "rank"],
    "item_history": ["item_id", "release_id"],
    "user_history": ["user_id", "release_id"],
    "pinned_item_coordinates": ["item_id", "definition_id"],
    "pinned_user_coordinates": ["user_id", "definition_id"],
    "column_names": ["definition_id", "entity", "vector", "index"],
    "label_correlations": ["entity", "feature", "label", "other"],
    "number_modes": ["entity", "feature", "mode"],
    "similar_items": ["item_id", "rank"],
    "item_embeddings": ["item_id"],
    "user_embeddings": ["user_id"],
    "item_activity": ["item_id"],
    "user_activity": ["user_id"],
    "item_context": ["item_id"],
    "user_context": ["user_id"],
    "user_state": ["user_id"],
}
"""The tables that a release may have, with their keys."""
PRIVATE = {"user_state"}
"""Tables that stay in the archive."""

Parts = dict[str, list[str]]
Outcome = Literal["published", "unchanged", "blocked", "failed", "lost", "candidate", "backfill"]

RELEASES = pa.schema(
    {
        "release_id": pa.string(),
        "parent_id": pa.string(),
        "date": pa.timestamp("us", "UTC"),
        "definition_id": pa.string(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "validation": pa.map_(pa.string(), pa.float64()),
        "format_version": pa.int32(),
        "record": pa.string(),
    }
)
LIVE = pa.schema(
    {
        "turn": pa.int64(),
        "release_id": pa.string(),
        "parts": pa.list_(pa.string()),
        "format_version": pa.int32(),
        "record": pa.string(),
    }
)


class Release(BaseModel):
    """What one run did. `parts` and `bundle` may be those of an earlier release, where nothing changed."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    release_id: str
    parent_id: str | None
    date: datetime
    definition_id: str
    outcome: Outcome = "failed"
    reason: str | None = None
    parts: Parts = {}
    bundle: str | None = None
    """The name of its serving bundle, which ends with the id of the release that trained the model."""
    started: datetime | None = None
    """When the run began, whatever its `date`."""
    digests: dict[str, str] = {}
    """Of what each kind of table was made from, such as the `item` coordinates, the `lists` or the `activity`."""
    id_types: dict[str, str] = {}
    history_from: datetime | None = None
    """The earliest moment of which the history is whole."""
    versions: dict[str, str] = {}
    figures: dict[str, float] = {}
    """Counts, and by feature the shares of missing and unknown values and the drift."""
    validation: dict[str, float] = {}
    baseline: dict[str, float] = {}
    """What the gates compare the next release with."""
    notes: list[str] = []
    mlflow: dict[str, str] = {}
    """The run, and the registered model with its version."""
    format_version: int = FORMAT_VERSION

    def row(self) -> pa.Table:
        return pa.Table.from_pylist([{**dict(self), "record": self.model_dump_json()}], RELEASES)

    def __str__(self) -> str:
        counts = {name[5:]: value for name, value in self.figures.items() if name.startswith("rows/")}
        lines = [f"Release {self.release_id}: {self.outcome}, under definition {self.definition_id}"]
        lines += [self.reason] if self.reason else []
        lines.append("Read " + ", ".join(f"{count:,.0f} {table}" for table, count in counts.items()))
        for prefix, title in ("", "all items"), ("new_item_", "new items"):
            if (ours := self.validation.get(f"{prefix}ndcg_at_10")) is not None:
                theirs = self.validation.get(f"{prefix}popularity_ndcg_at_10")
                beside = "" if theirs is None else f" (popularity {theirs:.4f})"
                lines.append(f"Validation NDCG@10, {title}: {ours:.4f}{beside}")
        if "model" in self.mlflow:
            lines.append(f"MLflow model: models:/{self.mlflow['model']}@live")
        return "\n  ".join(lines + self.notes)


class Live(BaseModel):
    """The one row of the `live` table. Every change of it takes the next version, or loses to one that did."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, ser_json_inf_nan="constants")

    version: int = Field(default=0, alias="turn")
    """Stored as `turn`, its name in format 1."""
    release: Release | None = None
    kept: list[str] = []
    """The releases that `rollback` can reach, the latest to be live first."""
    pins: list[str] = []
    purged: int = 0
    """How many forgotten users are known to have left the tables."""
    key_fingerprint: str | None = None
    """The hash of `forgotten.key`."""
    rolling_back: bool = False
    """Whether a rollback has swapped its release in but not ended, so that a rerun must not go further back."""

    def next_id(self) -> str:
        """A release's id starts with the only version in which it can be published. So do the names of its parts."""
        return f"{self.version + 1:06d}-{secrets.token_hex(3)}"

    def row(self) -> pa.Table:
        parts = self.release.parts if self.release else {}
        row = {
            "turn": self.version,
            "release_id": self.release and self.release.release_id,
            "parts": [f"{table}/{part}" for table in parts for part in parts[table]],
            "format_version": FORMAT_VERSION,
            "record": self.model_dump_json(),
        }
        return pa.Table.from_pylist([row], LIVE)


def kept_ids(releases: Sequence[Release], count: int, days: int) -> list[str]:
    """Of releases that are in order from the latest: the first `count`, and the latest of each of the first `days`."""
    dates = [release.date.date() for release in releases]
    daily = [dates.index(date) for date in dict.fromkeys(dates)][:days]
    return [release.release_id for index, release in enumerate(releases) if index < count or index in daily]
