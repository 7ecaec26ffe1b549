"""The types of feature: where each is read from, and how its stereotypes are found."""

from typing import Annotated, Literal

from pydantic import Field

from stereostore.config.section import Section


class LabelsSpec(Section):
    """Any number of labels for each entity, such as genres."""

    type: Literal["labels"] = "labels"
    column: str | None = None
    """The source column; by default, the feature's name."""
    separator: str | None = Field(None, min_length=1)
    """What divides the labels in a text column."""
    penalty: Literal["signed", "absolute"] = "signed"
    """`absolute` is the paper's exact method."""
    min_count: int = Field(2, ge=1)
    """Labels on fewer entities are left out."""
    max_labels: int = Field(5000, ge=2, le=20_000)
    """Only this many of the most frequent labels are grouped."""


class CategorySpec(Section):
    """One value for each entity, such as a certificate."""

    type: Literal["category"] = "category"
    column: str | None = None
    """The source column; by default, the feature's name."""
    min_share: float = Field(0.005, ge=0, le=1)
    """Rarer values are pooled into one stereotype."""


class NumberSpec(Section):
    """A quantity, price or date."""

    type: Literal["number"] = "number"
    column: str | None = None
    """The source column; by default, the feature's name."""


class LocationSpec(Section):
    """A point on the globe."""

    type: Literal["location"] = "location"
    columns: tuple[str, str]
    """The latitude and longitude columns, in degrees."""


FeatureSpec = Annotated[LabelsSpec | CategorySpec | NumberSpec | LocationSpec, Field(discriminator="type")]
