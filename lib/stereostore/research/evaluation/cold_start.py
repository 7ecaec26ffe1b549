"""The new-user and new-item experiments (sections 6 and 7): every model on every split."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np

from stereostore.backtesting.summary import SERVED
from stereostore.research.evaluation import chapters, metrics, splits, verdict
from stereostore.research.evaluation.results import Findings, Measurement
from stereostore.research.evaluation.splits import ColdSplit
from stereostore.research.evaluation.study import Study
from stereostore.research.evaluation.trials import Metrics, Trial
from stereostore.research.evaluation.views import View, view_names, views
from stereostore.research.solvers.specs import MODELS, ModelSpec

TUNING_INTERACTIONS = 50_000
"""Each setting is fitted on a sample of this size, so that tuning costs less than the final fit."""
SHARES = (0.03, 0.1, 0.3)
"""The shares of the training data on the learning curve."""
CURVE_MODELS = {"user": "linear", "item": "ridge"}
CURVE_VIEWS = ("raw", "stereotypes", "raw_cut")


def run(study: Study, entity: str) -> Findings:
    """For new users or new items. The served model is tried with each value of `model.features`."""
    title, specs, quick, own = chapters.TITLES[f"new_{entity}"], study.specs, study.quick, study.settings.features
    if entity == "item" and not specs["item"]:
        return Findings(left_out=[f"{title}: the items have no features, so no model can tell new ones apart."])
    models, left_out = _applicable(study, entity)
    names, record, rounds = view_names(specs, quick), _Record(f"new_{entity}"), 1 if quick else splits.ROUNDS
    served = verdict.CHOICES if specs[entity] and (entity == "item" or not quick) else (own,)
    for number in range(rounds):
        if (split := ColdSplit.of(study.bare, entity, number, study.seed)) is None:
            continue
        step, trial = f"{title}, split {number + 1} of {rounds}", Trial(split, study.labels and study.labels.flags)
        whole, encoded = views(study.data, specs, {entity: ~split.held_out}, names)
        for name in served:
            study.progress(f"{step}: the served model on {name}")
            fitted = trial.fit_served(whole, study.settings.model_copy(update={"features": name}))
            record.add(SERVED, name, trial.list_metrics(fitted) | {"cpu_seconds_lists": fitted.seconds})
        for spec, name, level in tuned(models, split, encoded, quick):
            study.progress(f"{step}: {spec.name} on {name}, for {spec.task}")
            record.measure(trial, spec, name, encoded[name], level)
            if not quick and (spec.name, spec.task) == (CURVE_MODELS[entity], "lists") and name in CURVE_VIEWS:
                record.learning_curve(split, spec, name, encoded[name], level)
        record.close_run()
    if not record.measurements:
        return Findings(left_out=[f"{title}: it needs {splits.MIN_ELIGIBLE} or more {entity}s with an interaction."])
    if (least := splits.min_reviews(study.bare, entity)) != (paper := splits.MIN_REVIEWS[0]):
        left_out.append(
            f"{title}: too few {entity}s have {paper} interactions, so those with {least} or more were tested."
        )
    shown = chapters.cold_start(record.measurements, record.histograms)
    return Findings(record.measurements, shown, verdict.cold_start(record.measurements, own), left_out)


def tuned(
    models: list[ModelSpec], split: ColdSplit, encoded: dict[str, View], quick: bool
) -> Iterator[tuple[ModelSpec, str, int]]:
    """Each model with each of its views, and the level that did best within the training data."""
    inner = None if quick else split.for_tuning(TUNING_INTERACTIONS)
    trial = inner and Trial(inner)
    for spec in models:
        for name in spec.views:
            if name in encoded:
                yield spec, name, trial.tune(spec, encoded[name]) if trial else 0


def _applicable(study: Study, entity: str) -> tuple[list[ModelSpec], list[str]]:
    chosen = [one for one in MODELS if entity in one.entities and not (study.quick and one.ablation)]
    left_out, ratings = [], study.data.history.ratings
    if len(np.unique(ratings[~np.isnan(ratings)])) < 2:
        chosen = [one for one in chosen if one.task == "lists"]
        left_out.append("Rating prediction: the interactions have no ratings, or all are equal.")
    elif entity == "user":
        left_out.append("SVD++ for new users: it reads a user's history, and they have none.")
    absent = [one for one in chosen if one.needs and not find_spec(one.needs)]
    left_out += [f"{one.name}: it needs {one.needs}, which the extra `evaluate` installs." for one in absent]
    return [one for one in chosen if one not in absent], left_out


@dataclass
class _Record:
    experiment: str
    measurements: list[Measurement] = field(default_factory=list)
    histograms: dict[str, np.ndarray] = field(default_factory=dict)
    """The NNSR's probabilities by view, over all the splits."""
    _run: dict[tuple[str, str, str], Measurement] = field(default_factory=dict)
    """By key, because a model's lists and ratings both report its columns."""

    def measure(self, trial: Trial, spec: ModelSpec, name: str, view: View, level: int) -> None:
        model, fitted = spec.name, trial.fit(spec, view, level)
        columns = view.items.raw.shape[1] + (0 if spec.ids == "users" else view.users.raw.shape[1])
        self.add(model, name, {"columns": columns, f"cpu_seconds_{spec.task}": fitted.seconds})
        if spec.task == "ratings":
            self.add(model, name, *trial.rating_metrics(fitted))
        if spec.task == "lists" or spec.also_lists:
            self.add(model if spec.task == "lists" else f"{model}_by_rating", name, trial.list_metrics(fitted))
        if model.startswith("nnsr"):
            self.add(model, name, {**metrics.classification(counts := trial.histograms(fitted))})
            if model == "nnsr":
                self.histograms[name] = self.histograms.get(name, 0) + counts

    def learning_curve(self, split: ColdSplit, spec: ModelSpec, name: str, view: View, level: int) -> None:
        for share in SHARES:
            trial = Trial(split.with_less(share))
            if trial.split.past.counts.any():
                ndcg = trial.ndcg(trial.fit(spec, view, level))
                self.add(f"{spec.name}_{share * 100:.0f}pct", name, {"ndcg_at_10": ndcg})

    def add(self, model: str, name: str, found: Metrics, squared_errors: np.ndarray | None = None) -> None:
        for metric, values in found.items():
            per_user = np.asarray(values) if metric == "ndcg_at_10" else squared_errors if metric == "rmse" else None
            one = Measurement(self.experiment, model, name, metric, float(np.mean(values)), per_user=per_user)
            self._run[model, name, metric] = one

    def close_run(self) -> None:
        self.measurements += self._run.values()
        self._run.clear()
