"""The experiments that tell a team which features and which solver suit its data."""

from stereostore.evaluation.report import Report
from stereostore.evaluation.run import EXPERIMENTS, evaluate

__all__ = ["EXPERIMENTS", "Report", "evaluate"]
