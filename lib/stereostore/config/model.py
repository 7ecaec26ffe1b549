"""How the lists are made."""

from typing import Literal

from pydantic import Field

from stereostore.config.meta import Meta
from stereostore.config.section import Section

FeatureSet = Literal["both", "raw", "stereotypes"]
SignalName = Literal[
    "repeats",
    "covisits",
    "sequence",
    "regression",
    "slim",
    "factors",
    "content",
    "affinity",
    "hybrid",
    "ridge",
    "appeal",
    "segments",
    "friends",
    "places",
]


class Model(Section):
    features: FeatureSet = "both"
    """What the lists may use."""
    list_length: int = Field(10, ge=1, le=1000)
    """The length of every list."""
    audience_length: int | None = Field(None, ge=1, le=10_000)
    """The length of every audience; by default, `list_length`."""
    repeats: bool = False
    """Whether a list may hold an item that the user has had."""
    liked_from: float | None = Field(None, allow_inf_nan=False)
    """Set it where ratings express liking: a lower rating counts as seen, and not as praise."""
    variety: float = Field(0, ge=0, le=1)
    """How much an item loses for resembling those above it. Each run reports the cost in NDCG."""
    new_item_max_interactions: int = Field(0, ge=0)
    """An item with no date is new while at most this many users have had it."""
    new_item_days: float = Field(30, gt=0)
    """An item that has a date in `items.listed_at` is new for this many days, whatever it has sold."""
    horizon_days: float | None = Field(None, gt=0)
    """How far ahead the lists should look. By default it is taken from the pace of the log."""
    new_item_slots: int = Field(0, ge=0)
    """The number of places, at the end of every list of recommendations, that are kept for new items."""
    warm_from: int | None = Field(None, ge=1)
    """The number of interactions at which a user is warm; by default it is taken from validation."""
    hand_over_warm: bool = False
    """Leave the recommendations of warm users to the team's own recommender."""
    ranked_rows: int = Field(240_000_000, ge=1)
    """The user-item pairs that a night may rank. It sets each user's candidates, and the size of the tables."""
    without: tuple[SignalName, ...] = ()
    """Signals to leave out."""
    meta: Meta | None = None
    """Set it, even to {}, to train the meta-learners as one more signal. They need the torch extra."""

    @property
    def audience(self) -> int:
        return self.audience_length or self.list_length
