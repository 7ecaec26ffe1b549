"""Gates, retention and tracking: how the store is run."""

from pydantic import Field

from stereostore.config.section import Section


class Gates(Section):
    """Limits that a release must keep to go live. They apply against a baseline, which `--accept` resets."""

    max_shrink: float = Field(0.3, ge=0, le=1)
    """The share of its rows that an input may lose."""
    max_jump: float = Field(0.2, ge=0, le=1)
    """The rise allowed in a feature's share of missing or unknown values, and in the share of short lists."""
    max_drift: float = Field(2, ge=0)
    """The rise allowed in a feature's population stability index."""
    max_narrowing: float = Field(0.75, ge=0, le=1)
    """The share of the available items, and of the distinct items in the lists, that may be lost."""
    max_quality_drop: float = Field(0.25, ge=0, le=1)
    """The share of validation NDCG@10 that may be lost."""
    max_age_days: float | None = Field(None, gt=0)
    """How old the newest interaction may be."""


class Retention(Section):
    releases: int = Field(3, ge=2)
    """How many of the latest releases stay whole, so that `rollback` can reach them."""
    days: int | None = Field(None, ge=1)
    """For how many days with a release the day's last one stays too; by default, as many as `releases`."""
    history_days: int = Field(400, ge=1)
    """How far back point-in-time joins reach."""


class Tracking(Section):
    uri: str | None = None
    """An MLflow tracking URI. By default: the one in use, Databricks', or SQLite in the store."""
    experiment: str | None = None
    model: str | None = None
    """The name under which the model is registered."""
