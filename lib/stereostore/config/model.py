"""How the lists are made."""

from typing import Literal

from pydantic import Field

from stereostore.config.section import Section

FeatureSet = Literal["both", "raw", "stereotypes"]


class Model(Section):
    features: FeatureSet = "both"
    """What the lists may use."""
    list_length: int = Field(10, ge=1, le=1000)
    """The length of every list and audience."""
