"""The plain sentences that open the report. They advise only what a config can select."""

from collections import defaultdict

import numpy as np
import yaml

from stereostore.backtesting.summary import SERVED
from stereostore.config.model import Model
from stereostore.research.evaluation.chapters import TITLES
from stereostore.research.evaluation.results import SERVED_META, Comparison, Measurement, compare, select

CHOICES = ("both", "raw", "stereotypes")
"""The values of `model.features`."""

Runs = dict[tuple[str, str], list[Measurement]]


def cold_start(measurements: list[Measurement], own: str) -> list[str]:
    """`own` is the config's `model.features`."""
    title, runs = TITLES[measurements[0].experiment], _runs(measurements, "ndcg_at_10")
    served, plain = runs[SERVED, own], runs["popularity", "none"]
    line = f"{title}: the served model scores NDCG@10 {_mean(served):.4f}, {compare(served, plain)} against popularity."
    solvers = [key for key in runs if key[0] not in (SERVED, "popularity")]
    if best := max(solvers, key=lambda key: _mean(runs[key]), default=None):
        line += f" Against the best research model, {' on '.join(best)}, it is {compare(served, runs[best])}."
    said = [line]
    if errors := _runs(measurements, "rmse"):
        best, naive = min(errors, key=lambda key: _mean(errors[key])), errors["naive", "none"]
        said.append(
            f"{title}' ratings: no night predicts them. Of the research models, {' on '.join(best)} has the lowest "
            f"RMSE, {_mean(errors[best]):.4f}, which is {compare(errors[best], naive)} against the naive rating."
        )
    return said + _stereotypes(measurements, runs, title)


def advice(measurements: list[Measurement], settings: Model) -> list[str]:
    """The YAML to use. A key changes only where the served model is surely better for it, and nowhere surely worse."""
    runs = select(measurements, metric="ndcg_at_10", scale="all")
    if not select(runs, model=SERVED):
        return ["No experiment could run on this data."]

    def gains(model: str, features: str, over: str = SERVED) -> list[Comparison]:
        """Over a model with the config's own features, in each experiment and at each support size that has both."""
        found = []
        for experiment, shots in dict.fromkeys((one.experiment, one.shots) for one in runs):
            part = select(runs, experiment=experiment, shots=shots)
            ours = select(part, model=model, features=features)
            if ours and (theirs := select(part, model=over, features=settings.features)):
                found.append(compare(ours, theirs))
        return found

    def worth(found: list[Comparison]) -> float:
        sure = [one.change for one in found if one.sure]
        return sum(sure) if min(sure, default=0) > 0 else 0

    keys: dict[str, object] = {
        "features": max([settings.features, *CHOICES], key=lambda one: worth(gains(SERVED, one)))
    }
    changes = [] if keys["features"] == settings.features else [f"`features: {keys['features']}` is surely better"]
    if settings.meta and worth(gains(SERVED, settings.features, SERVED_META)):
        keys["meta"], changes = None, [*changes, "the lists are surely better without the meta-learners"]
    elif settings.meta or worth(gains(SERVED_META, settings.features)):
        keys["meta"] = settings.meta.model_dump(exclude_defaults=True) if settings.meta else {}
        changes += [] if settings.meta else ["the meta-learners surely help, though they make a night longer"]
    reason = ", and ".join(changes) or "nothing that was tried is surely better than what you have"
    return [f"Config: {reason}. Use these keys, and keep the others:", yaml.safe_dump({"model": keys}).strip()]


def _runs(measurements: list[Measurement], metric: str) -> Runs:
    runs: Runs = defaultdict(list)
    for one in select(measurements, metric=metric):
        if not one.model.endswith(("pct", "no_smote")):
            runs[one.model, one.features].append(one)
    return dict(runs)


def _mean(runs: list[Measurement]) -> float:
    return float(np.mean([one.value for one in runs]))


def _stereotypes(measurements: list[Measurement], runs: Runs, title: str) -> list[str]:
    if not (models := [model for model, features in runs if features == "raw_cut"]):
        return []
    model = max(models, key=lambda name: max(_mean(runs[name, features]) for features in CHOICES[1:]))
    ours, raw, cut = (runs[model, features] for features in ("stereotypes", "raw", "raw_cut"))
    wide, narrow = (_mean(select(measurements, model=model, features=one, metric="columns")) for one in CHOICES[1:])
    return [
        f"{title}, stereotypes against raw metadata: with {model}, {narrow:,.0f} columns in place of {wide:,.0f} "
        f"change NDCG@10 by {compare(ours, raw)}. Against as many of the most frequent raw columns, "
        f"the change is {compare(ours, cut)}."
    ]
