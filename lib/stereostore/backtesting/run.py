"""Cuts the log at some moments, fits every model on what came before, and scores its lists on what came after."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from stereostore.backtesting import summary
from stereostore.backtesting.baselines import Baseline, BuyAgain, ItemNeighbours, RecentPopularity
from stereostore.backtesting.report import Report, make_room, write
from stereostore.config.model import Model
from stereostore.data import Dataset
from stereostore.data.metrics import CUTOFF, coverage, list_metrics
from stereostore.data.splits import DAY, Fold, Questions, forward, period_of
from stereostore.errors import SetupError
from stereostore.model import TwoStage

CSV = "backtest.csv"
PERIODS = 3
MOST_USERS = 100_000
"""Of one period. A larger sample would hardly narrow the errors."""
WARM_FROM = 6
"""The slices are fixed, so that they mean the same at every cut and in every shop."""
NO_TIMES = (
    "A backtest needs real times, in `interactions.timestamp`, and this log has none that differ. "
    "`stereostore evaluate` holds out users and items instead."
)


def backtest(
    data: Dataset,
    settings: Model,
    out: Path,
    *,
    at: float | None = None,
    horizon_days: float | None = None,
    fit_served: Callable[[Dataset, Model], TwoStage] = TwoStage.fit,
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """Write backtest.csv and report.html.

    Args:
        data: The whole log.
        settings: The config's `model`.
        out: The folder for the two files.
        at: The epoch second of a single cut. By default the log's last three periods are scored.
        horizon_days: The length of a period; by default, the model's own horizon.
        fit_served: Trains the served model as a night would.
        progress: Takes a line of text at each step.
    """
    make_room(out, CSV)
    cuts, period = _cuts(data, settings, at, horizon_days)
    baselines: dict[str, type[Baseline]] = {summary.POPULARITY: RecentPopularity, "item_neighbours": ItemNeighbours}
    notes = []
    if settings.repeats or not data.users.history.hides.all():
        baselines["buy_again"] = BuyAgain
    else:
        notes.append("buy_again: `model.repeats` is off, so nothing that a user had before is offered or counted.")
    scores, coverages, tuning = [], {}, settings.model_copy(update={"horizon_days": period / DAY})
    for cut in cuts:
        # Later events go first, or they would show which items were about to sell.
        fold = forward(data.where(~(data.events.times >= cut + period)), cut, cut + period, settings)
        if not len(fold.questions) or not len(fold.past.events.items):
            notes.append(f"The period from {_date(cut)}: it has no event to foretell, or none comes before it.")
            continue
        progress(f"Fitting on the events before {_date(cut)}")
        past = replace(fold.past, items=replace(data.items, available=fold.eligible))
        models: dict[str, TwoStage | Baseline] = {summary.SERVED: fit_served(past, settings)}
        models |= {name: kind.fit(past, tuning) for name, kind in baselines.items()}
        for name, model in models.items():
            for group, questions, lists in _slices(model, fold):
                values = list_metrics(lists, questions.truth, [CUTOFF])
                key = {"cut": _date(cut), "model": name, "slice": group}
                scores.append(pd.DataFrame(key | {"user": questions.users.keys} | values))
                pool = fold.new if group == summary.NEW_ITEMS else fold.eligible
                coverages[tuple(key.values())] = coverage(lists, int(pool.sum()))
    if not scores:
        raise SetupError(f"There is nothing to score. {notes[-1]} Try another --at, or a different --horizon-days.")
    if data.now is not None and cuts[-1] + period > data.now + 1:
        notes.append(f"The rest of the period: the log ends at {_date(data.now)}.")
    per_user = pd.concat(scores, ignore_index=True)
    opening, chapters = summary.opening(per_user, period), summary.chapters(per_user, period)
    results = summary.results(per_user, coverages)
    return write(out, CSV, results, "Would the lists have foretold what users did?", opening, notes, chapters)


def _cuts(data: Dataset, settings: Model, at: float | None, horizon_days: float | None) -> tuple[list[float], float]:
    """The moments at which periods start, and their length in seconds."""
    if data.now is None or not period_of(data, settings):
        raise SetupError(NO_TIMES)
    first = float(np.nanmin(data.events.times))
    if at is not None and not first < at <= data.now:
        raise SetupError(f"--at must lie within the log, which runs from {_date(first)} to {_date(data.now)}.")
    period = horizon_days * DAY if horizon_days else period_of(data if at is None else data.as_of(at), settings)
    assert period
    period = float(np.ceil(period))  # whole seconds, so that --at can name a cut exactly
    end = np.floor(data.now) + 1
    return [end - back * period for back in range(PERIODS, 0, -1)] if at is None else [at], period


def _slices(model: TwoStage | Baseline, fold: Fold) -> Iterator[tuple[str, Questions, np.ndarray]]:
    """Each slice that has users, with their lists."""
    questions = fold.questions.sample(MOST_USERS)
    lists = model.recommend(questions.users, CUTOFF, fold.eligible).items
    yield summary.ALL, questions, lists
    bands = np.digitize(questions.users.history.lengths, [1, WARM_FROM])
    for band in np.unique(bands):
        rows = np.flatnonzero(bands == band)
        yield summary.USER_SLICES[band], questions.take(rows), lists[rows]
    if len(questions := fold.new_questions.sample(MOST_USERS)):
        options = {"new": True} if isinstance(model, TwoStage) else {}
        yield summary.NEW_ITEMS, questions, model.recommend(questions.users, CUTOFF, fold.new, **options).items


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
