"""The served model beside simple baselines, judged by what users did next. `run.backtest` is the entry."""
