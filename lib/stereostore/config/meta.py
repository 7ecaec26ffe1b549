"""The meta-learners for users with few interactions."""

from pydantic import Field

from stereostore.config.section import Section


class Meta(Section):
    dimensions: int = Field(default=64, ge=2, le=512)
    """The length of an item's LightGCN embedding."""
    graph_steps: int = Field(default=60, ge=1)
    """Passes of LightGCN over the whole graph."""
    temperature: float = Field(default=0.2, gt=0)
    """Of LightGCN's softmax."""
    candidates: int = Field(default=200, ge=20, le=2000)
    """The items that a learner ranks for each user."""
    episodes: int = Field(default=8000, ge=100)
    """Training tasks, at most. Each takes about 300 bytes a candidate."""
    steps: int = Field(default=600, ge=1)
    """Updates of each learner."""
    learning_rate: float = Field(default=0.01, gt=0)
    """Of each learner, at its first update."""
    inner_steps: int = Field(default=1, ge=1, le=10)
    """MAML's gradient steps on a user's known interactions."""
    first_order: bool = False
    """Whether MAML leaves out second derivatives."""
