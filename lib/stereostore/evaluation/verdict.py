"""The plain sentences that open the report."""

from collections import defaultdict

import numpy as np

from stereostore.evaluation.results import Measurement, compare, select
from stereostore.evaluation.sections import TITLES

CHOICES = ("none", "raw", "stereotypes", "both")
"""The features that a config can serve."""

Runs = dict[tuple[str, str], list[Measurement]]


def cold_start(measurements: list[Measurement]) -> list[str]:
    title = TITLES[measurements[0].experiment]
    said = [f"{title}: {_advice(_runs(measurements, 'ndcg_at_10'), 'popularity', 'NDCG@10', 1)}"]
    if ratings := _runs(measurements, "rmse"):
        said.append(f"{title}' ratings: {_advice(ratings, 'naive', 'RMSE', -1)}")
    return said + _stereotypes(measurements, title)


def _runs(measurements: list[Measurement], metric: str) -> Runs:
    runs: Runs = defaultdict(list)
    for one in select(measurements, metric=metric):
        if not one.model.endswith(("pct", "no_smote")):
            runs[one.model, one.features].append(one)
    return dict(runs)


def _mean(runs: list[Measurement]) -> float:
    return float(np.mean([one.value for one in runs]))


def _advice(runs: Runs, baseline: str, metric: str, sign: int) -> str:
    """The best model, unless it is not surely better than the baseline."""
    plain = runs[baseline, "none"]
    rivals = [key for key in runs if key[1] in CHOICES and key[0] != baseline]
    if not rivals:
        return f"use {baseline} ({metric} {_mean(plain):.4f}). There are no features to do better with."
    model, features = best = max(rivals, key=lambda key: sign * _mean(runs[key]))
    name, gain = model if features == "none" else f"{model} on {features}", compare(runs[best], plain)
    figure = f"{metric} {_mean(runs[best]):.4f}, {gain} against {baseline}'s {_mean(plain):.4f}"
    if gain.sure and sign * gain.change > 0:
        return f"use {name}. It scores {figure}."
    return f"no model is surely better than {baseline}, so use that. The best other, {name}, scores {figure}."


def _stereotypes(measurements: list[Measurement], title: str) -> list[str]:
    runs = _runs(measurements, "ndcg_at_10")
    models = [model for model, features in runs if features == "raw_cut"]
    if not models:
        return []
    model = max(models, key=lambda name: max(_mean(runs[name, features]) for features in ("raw", "stereotypes")))
    ours, raw, cut = (runs[model, features] for features in ("stereotypes", "raw", "raw_cut"))
    narrow, wide = (
        _mean(select(measurements, model=model, features=features, metric="columns"))
        for features in ("stereotypes", "raw")
    )
    advice = ""
    if (model, "both") in runs:
        best = max(CHOICES[1:], key=lambda features: _mean(runs[model, features]))
        gain = compare(runs[model, best], runs[model, "both"])
        setting = f"{best} beats both by {gain}" if gain.sure else "nothing is surely better than both, the default"
        advice = f" For model.features, {setting}."
    return [
        f"{title}, stereotypes against raw metadata: with {model}, {narrow:,.0f} columns in place of {wide:,.0f} "
        f"change NDCG@10 by {compare(ours, raw)}. Against as many of the most frequent raw columns, "
        f"the change is {compare(ours, cut)}.{advice}"
    ]
