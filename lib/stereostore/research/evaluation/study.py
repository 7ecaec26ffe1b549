"""What all the experiments of one run are given."""

from dataclasses import dataclass
from functools import cached_property

from stereostore.config.model import Model
from stereostore.data import Dataset
from stereostore.research.evaluation.results import Progress
from stereostore.research.evaluation.views import LabelFlags, Specs, main_labels
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import Encoder


@dataclass(frozen=True)
class Study:
    data: Snapshot
    specs: Specs
    settings: Model
    quick: bool
    seed: int
    progress: Progress

    @cached_property
    def bare(self) -> Dataset:
        """The data with no features, which each split finds from its own training rows."""
        return self.data.dataset(Encoder({}).encode(self.data.items), Encoder({}).encode(self.data.users))

    @cached_property
    def labels(self) -> LabelFlags | None:
        return main_labels(self.data.items, self.specs["item"])
