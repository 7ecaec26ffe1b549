"""The tables and plots of a cold-start experiment."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stereostore.backtesting.report import Chapter, plot
from stereostore.research.evaluation import metrics
from stereostore.research.evaluation.results import Measurement, compare, select, summarise, table
from stereostore.research.evaluation.views import MEANINGS

TITLES = {"new_user": "New users", "new_item": "New items"}
COLOURS = dict(
    zip(MEANINGS, ["#999999", "#0072b2", "#e69f00", "#009e73", "#56b4e9", "#cc79a7", "#d55e00", "#000000"], strict=True)
)
ACCURACY = ["ndcg_at_10", "recall_at_10", "hit_rate_at_10", "mrr_at_10", "map_at_10"]
OTHER_QUALITIES = ["half_life_utility", "serendipity_at_10", "coverage_at_10", "columns", "cpu_seconds_lists"]
CONFUSION = ["true_positives", "false_positives", "false_negatives", "true_negatives"]
RATES = ["accuracy", "precision", "true_positive_rate", "false_positive_rate", "roc_auc", "pr_auc"]
PRECISIONS = [f"precision_at_{n}" for n in (10, 20, 30, 100)]
PAIRED = [("stereotypes", "raw"), ("stereotypes", "raw_cut"), ("both", "raw"), ("paper", "raw")]
PAIRED += [("label_stereotypes", "raw"), ("number_stereotypes", "raw")]
RIVALS = [
    (f"xgboost{kind}", features, f"svd_metadata{kind}", "raw")
    for kind in ("", "_by_rating")
    for features in ("stereotypes", "paper")
]
"""The comparisons of section 7.2."""


def cold_start(measurements: list[Measurement], histograms: Mapping[str, np.ndarray]) -> list[Chapter]:
    every, title = summarise(measurements), TITLES[measurements[0].experiment]
    partial = every.model.str.endswith("pct")
    results = every[~partial]
    listed = _having(results, "ndcg_at_10")
    found = [
        Chapter(
            f"{title}: is the list good?",
            [
                "stereostore is the served model, and the others are research models, which no config selects. "
                "Every item is ranked for a new user, and every new item for a known user. New items have no "
                "popularity, so for them that model shows what chance scores. A model named by_rating ranks by "
                "predicted rating, as the paper does; the others learn what was consumed.",
                _bars(listed[listed.metric == "ndcg_at_10"], f"{title}: NDCG@10, higher is better"),
                _grid(listed, ACCURACY),
                _grid(listed, OTHER_QUALITIES),
                *_paired(measurements, "ndcg_at_10"),
            ],
        )
    ]
    if partial.any():
        found.append(Chapter(f"{title}: how much data does it take?", [_curve(every, partial, title)]))
    if histograms:
        networks = results[results.model.str.startswith("nnsr")]
        text = "The NNSR gives a probability for every test pair. It trains on even classes, and one half is the cut."
        tables = [_grid(networks, names) for names in (CONFUSION, RATES, PRECISIONS)]
        tests = [*_paired(measurements, "pr_auc"), *_paired(select(measurements, model="nnsr"), PRECISIONS[-1])]
        found.append(Chapter(f"{title}: will it be consumed?", [text, _roc(histograms), *tables, *tests]))
    if (results.metric == "rmse").any():
        text = "Errors are in the ratings' own units. Solvers learn standard scores, from training ratings alone."
        errors = _grid(_having(results, "rmse"), ["rmse", "mae", "columns", "cpu_seconds_ratings"])
        found.append(Chapter(f"{title}: how will it be rated?", [text, errors, *_paired(measurements, "rmse")]))
    return found


def _having(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    return results.merge(results.loc[results.metric == metric, ["model", "features"]])


def _grid(results: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    grid = table(results[results.metric.isin(names)], ["model", "features"])
    return grid[["model", "features", *(name for name in names if name in grid)]]


def _paired(measurements: list[Measurement], metric: str) -> list[pd.DataFrame]:
    chosen, rows = [one for one in select(measurements, metric=metric) if not one.model.endswith("pct")], []
    models = dict.fromkeys(one.model for one in chosen)
    for model, features, rival, other in [*((model, a, model, b) for model in models for a, b in PAIRED), *RIVALS]:
        ours, theirs = select(chosen, model=model, features=features), select(chosen, model=rival, features=other)
        if ours and theirs and (len(ours) > 1 or ours[0].per_user is not None):
            against = other if rival == model else f"{rival} on {other}"
            rows.append([model, features, against, str(compare(ours, theirs))])
    return [pd.DataFrame(rows, columns=["model", "features", "against", f"change in {metric}"])] if rows else []


def _bars(results: pd.DataFrame, title: str) -> Figure:
    figure, axes = plot(title, "", "", 1.0 + 0.15 * (len(results) + results.model.nunique()))
    order = results.groupby("model")["mean"].transform("max").to_numpy()
    results = results.assign(order=-order).sort_values(["order", "model"], kind="stable")
    results["place"] = np.arange(len(results)) + pd.factorize(results.model)[0]
    for features, part in results.groupby("features", sort=False):
        spread = part["std"] if part["std"].any() else None
        axes.barh(part.place, part["mean"], 0.95, xerr=spread, color=COLOURS[features], label=features, ecolor="#555")
    middles = results.groupby("model", sort=False).place.mean()
    axes.set_yticks(middles, middles.index)
    axes.invert_yaxis()
    axes.yaxis.grid(False)
    figure.legend(title="features", loc="outside right center", frameon=False)
    return figure


def _curve(results: pd.DataFrame, partial: pd.Series, title: str) -> Figure:
    model = results.model[partial].iloc[0].rpartition("_")[0]
    entities = title.split()[-1]
    figure, axes = plot(f"{title}: {model} with less training data", f"% of the training {entities}", "NDCG@10")
    points = results[(partial | (results.model == model)) & (results.metric == "ndcg_at_10")]
    points = points.assign(share=points.model.str.extract(r"(\d+)pct")[0].fillna("100").astype(int))
    for features in results.features[partial].unique():
        line = points[points.features == features].sort_values("share")
        axes.errorbar(line.share, line["mean"], line["std"], marker="o", color=COLOURS[features], label=features)
    axes.set_xscale("log")
    axes.set_xticks(points.share.unique(), points.share.unique())
    axes.legend(frameon=False)
    return figure


def _roc(histograms: Mapping[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for features, counts in histograms.items():
        false_rate, true_rate, recall, precision = metrics.curves(counts)
        left.plot(false_rate, true_rate, color=COLOURS[features], label=features)
        right.plot(recall, precision, color=COLOURS[features])
    left.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    right.set(title="Precision and recall", xlabel="recall", ylabel="precision")
    left.legend(frameon=False)
    return figure
