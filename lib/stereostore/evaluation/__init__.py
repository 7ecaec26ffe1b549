"""The public names of `research.evaluation`."""

from stereostore.backtesting.report import Report
from stereostore.research.evaluation.run import EXPERIMENTS, evaluate

__all__ = ["EXPERIMENTS", "Report", "evaluate"]
