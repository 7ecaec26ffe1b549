"""The public name of `research.evaluation.few_shot`."""

from stereostore.research.evaluation.few_shot import run

__all__ = ["run"]
