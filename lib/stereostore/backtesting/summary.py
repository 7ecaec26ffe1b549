"""From each user's scores in a backtest to its table, its three opening lines and its chapters.

The scores are a frame with cut, model, slice, user and a column a metric. Every model has the same users in one order.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stereostore.backtesting.report import Chapter, plot
from stereostore.data.metrics import standard_error
from stereostore.data.splits import DAY

SERVED, POPULARITY = "stereostore", "recent_popularity"
ALL, NEW_ITEMS = "all", "new_items"
USER_SLICES = ("new_users", "few_shot_users", "warm_users")
KEY = ["cut", "model", "slice"]
NDCG, HIT_RATE = "ndcg_at_10", "hit_rate_at_10"
SURE = 2
"""The standard errors past which a difference is unlikely to be chance."""
FEWEST_USERS = 30
"""Below this, a standard error is itself too rough to trust."""
METHOD = (
    "Every model is fitted on the events before a cut, and makes a list of ten for each user who was active in the "
    "period after it. NDCG@10 is 1 if a list starts with all that the user took, and 0 if it holds none of it. Each "
    "simple model chose its settings on the period before the cut. ± is a standard error over users.",
    "new_users had no item before the cut, few_shot_users had 1 to 5, and warm_users more. new_items scores the lists "
    "of new items, for the users who took one; among items that nobody has had, the simple models can only guess. "
    "Items' metadata and friendships are today's, and every item counts as available unless it was listed after "
    "the period.",
)


class Lift(NamedTuple):
    """The served model's mean NDCG as a multiple of another model's."""

    rival: str
    ratio: float
    error: float
    users: int

    def __str__(self) -> str:
        return f"{self.ratio:.2f} ± {self.error:.2f}" if np.isfinite(self.ratio) else "no hit to compare with"


def lift(scores: pd.DataFrame, rival: str | None = None) -> Lift:
    """Over one slice, against a model or else the best baseline. The error is paired, by the delta method."""
    rival = rival or str(scores[scores.model != SERVED].groupby("model", sort=False)[NDCG].mean().idxmax())
    ours, theirs = (scores[scores.model == name].groupby("user")[NDCG].sum().to_numpy() for name in (SERVED, rival))
    if not theirs.any():
        return Lift(rival, np.nan, np.nan, len(ours))
    ratio = ours.mean() / theirs.mean()
    return Lift(rival, ratio, standard_error(ours - ratio * theirs) / theirs.mean(), len(ours))


def results(scores: pd.DataFrame, coverages: Mapping[tuple[str, ...], float]) -> pd.DataFrame:
    """The rows of backtest.csv."""
    rows = []
    for (cut, group), part in scores.groupby(["cut", "slice"], sort=False):
        for model, own in part.groupby("model", sort=False):
            values = {"users": len(own), "coverage_at_10": coverages[cut, model, group]}
            for metric in own.columns.drop([*KEY, "user"]):
                values |= {metric: own[metric].mean(), f"{metric}_error": standard_error(own[metric].to_numpy())}
            if model == SERVED:
                _, values["lift"], values["lift_error"], _ = lift(part, POPULARITY)
            rows += [(cut, model, group, metric, float(value)) for metric, value in values.items()]
    return pd.DataFrame(rows, columns=[*KEY, "metric", "value"]).dropna(ignore_index=True)


def opening(scores: pd.DataFrame, period: float) -> list[str]:
    """How the lists did, how that compares with simple models, and where they lead most and least."""
    whole, cuts = scores[scores.slice == ALL], scores.cut.unique()
    served, best = whole[whole.model == SERVED], lift(whole)
    span = f"the {_span(period)}" if len(cuts) == 1 else f"{len(cuts)} periods of {_span(period)}"
    first = (
        f"In {span} from {cuts[0][:10]}, {served[HIT_RATE].mean():.0%} of the active users took something from their "
        f"list of ten (NDCG@10 {served[NDCG].mean():.3f}, {best.users:,} users)."
    )
    if np.isnan(best.ratio):
        second = "No simple model had a hit, so there is nothing to compare with."
    else:
        judgement = "the lists are better" if best.ratio > 1 else "the lists are worse"
        if best.users < FEWEST_USERS or abs(best.ratio - 1) <= SURE * best.error:
            judgement = "the difference may be chance"
        second = f"That is {best} times the best simple model, {_words(best.rival)}, so {judgement}."
        if best.rival != POPULARITY and (ratio := lift(whole, POPULARITY).ratio) >= 0:
            second += f" It is {ratio:.2f} times recent popularity."
    lifts = {name: lift(part) for name, part in scores[scores.slice.isin(USER_SLICES)].groupby("slice")}
    ranked = sorted((one.ratio, name) for name, one in lifts.items() if one.users >= FEWEST_USERS and one.ratio >= 0)
    if len(ranked) < 2:
        return [first, second, "Too few kinds of user were active to say for whom the lists do best."]
    low, *_, high = (f"{_words(name)} ({lifts[name]} times {_words(lifts[name].rival)})" for _, name in ranked)
    return [first, second, f"Beside the best simple model, they do best for {high} and worst for {low}."]


def chapters(scores: pd.DataFrame, period: float) -> list[Chapter]:
    whole = scores[scores.slice == ALL]
    return [
        Chapter("By slice", ["NDCG@10, over all the periods.", _table(scores, "slice")]),
        Chapter("By period", [f"NDCG@10 in the {_span(period)} after each cut.", _table(whole, "cut"), _bars(whole)]),
        Chapter("Method", METHOD),
    ]


def _mean_and_error(scores: pd.DataFrame) -> tuple[float, float]:
    """A user who is active in several periods is one observation."""
    mean = scores[NDCG].mean()
    residuals = (scores[NDCG] - mean).groupby(scores.user).sum().to_numpy()
    return mean, standard_error(residuals) * len(residuals) / len(scores)


def _table(scores: pd.DataFrame, by: str) -> pd.DataFrame:
    rows = []
    for name, part in scores.groupby(by, sort=False):
        models, best = part.groupby("model", sort=False), lift(part)
        cells = {model: "{:.4f} ± {:.4f}".format(*_mean_and_error(own)) for model, own in models}
        rows.append({by: name, "users": f"{best.users:,}", **cells, "times the best simple model": str(best)})
    return pd.DataFrame(rows)


def _bars(scores: pd.DataFrame) -> Figure:
    figure, axes = plot("NDCG@10 by period, higher is better", "", "")
    cuts, width = scores.cut.unique(), 1 / (scores.model.nunique() + 1)
    for number, (model, own) in enumerate(scores.groupby("model", sort=False)):
        means, errors = zip(*(_mean_and_error(part) for _, part in own.groupby("cut")), strict=True)
        axes.bar(np.arange(len(cuts)) + number * width, means, width, yerr=errors, label=model)
    axes.set_xticks(np.arange(len(cuts)) + 0.5 - width, cuts)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _span(seconds: float) -> str:
    return f"{seconds / DAY:.3g} days" if seconds >= 2 * DAY else f"{seconds / 3600:.3g} hours"


def _words(name: str) -> str:
    return name.replace("few_shot", "few-shot").replace("_", " ")
