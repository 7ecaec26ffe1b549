"""The served model beside simple baselines, judged by what users did next."""

from stereostore.backtesting.report import Report
from stereostore.backtesting.run import backtest

__all__ = ["Report", "backtest"]
