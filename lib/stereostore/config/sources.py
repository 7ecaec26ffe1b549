"""The input tables and their columns."""

from stereostore.config.features import FeatureSpec
from stereostore.config.section import Section


class Source(Section):
    source: str
    """Parquet, CSV, JSON lines, a Delta folder or a catalog table."""
    where: str | None = None
    """An SQL condition on the source's rows."""


class Entities(Source):
    id: str
    """The column that identifies a row."""
    features: dict[str, FeatureSpec] = {}  # noqa: RUF012


class Items(Entities):
    available: str | None = None
    """A true-or-false column. Only items that are true in it are recommended."""
    variant_of: str | None = None
    """A column that groups variants of one product. A list holds one item of each group."""


class Interactions(Source):
    user: str
    item: str
    rating: str | None = None
    weight: str | None = None
    timestamp: str | None = None
    """A time, an epoch number, or only an order within each user."""


class Friends(Source):
    user: str
    friend: str
