"""The new-user and new-item experiments (sections 6 and 7): every contender on every split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from stereostore.errors import SetupError, require
from stereostore.evaluation import metrics, sections, splits, verdict
from stereostore.evaluation.contenders import CONTENDERS, Contender
from stereostore.evaluation.results import Findings, Measurement, Progress
from stereostore.evaluation.splits import Split
from stereostore.evaluation.trials import Figures, Trial
from stereostore.evaluation.views import Specs, View, view_names, views
from stereostore.snapshot import Snapshot

TUNING_INTERACTIONS = 50_000
SHARES = (0.03, 0.1, 0.3)
CURVE_MODELS = {"user": "linear", "item": "ridge"}
CURVE_VIEWS = ("raw", "stereotypes", "raw_cut")


def run(
    data: Snapshot,
    specs: Specs,
    experiment: str,
    labels: sp.csr_array | None,
    *,
    quick: bool,
    seed: int,
    progress: Progress,
) -> Findings:
    title, entity = sections.TITLES[experiment], experiment.removeprefix("new_")
    if entity == "item" and not specs["item"]:
        return Findings(left_out=[f"{title}: the items have no features, so no model can tell new ones apart."])
    contenders, left_out = _applicable(data, experiment, quick)
    names, record, rounds = view_names(specs, quick), _Record(experiment), 1 if quick else splits.ROUNDS
    for turn in range(rounds):
        if (split := splits.split(data, experiment, turn, seed)) is None:
            continue
        encoded, trial = views(split, specs, names), Trial(split, labels)
        for contender, name, level in tuned(contenders, split, encoded, quick):
            progress(f"{title}, split {turn + 1} of {rounds}: {contender.name} on {name}, for {contender.task}")
            record.measure(trial, contender, name, encoded[name], level)
            if (
                not quick
                and (contender.name, contender.task) == (CURVE_MODELS[entity], "lists")
                and name in CURVE_VIEWS
            ):
                record.learning_curve(split, contender, name, encoded[name], level)
        record.close_run()
    if not record.measurements:
        return Findings(left_out=[f"{title}: it needs {splits.MIN_ELIGIBLE} or more {entity}s with an interaction."])
    if (least := splits.min_reviews(data.history, entity)) != splits.MIN_REVIEWS[0]:
        left_out.append(f"{title}: too few {entity}s have 10 interactions, so those with {least} or more were tested.")
    shown = sections.cold_start(record.measurements, record.histograms)
    return Findings(record.measurements, shown, verdict.cold_start(record.measurements), left_out)


def tuned(
    contenders: list[Contender], split: Split, encoded: dict[str, View], quick: bool
) -> Iterator[tuple[Contender, str, int]]:
    """Each contender with each of its views, and the level that did best within the training data."""
    inner = None if quick else split.trial(TUNING_INTERACTIONS)
    trial = inner and Trial(inner)
    for contender in contenders:
        for name in contender.views:
            if name in encoded:
                yield contender, name, trial.tune(contender, encoded[name]) if trial else 0


def _applicable(data: Snapshot, experiment: str, quick: bool) -> tuple[list[Contender], list[str]]:
    chosen = [one for one in CONTENDERS if experiment in one.experiments and not (quick and one.ablation)]
    left_out, ratings = [], data.history.ratings
    if len(np.unique(ratings[~np.isnan(ratings)])) < 2:
        chosen = [one for one in chosen if one.task == "lists"]
        left_out.append("Rating prediction: the interactions have no ratings, or all are equal.")
    elif experiment == "new_user":
        left_out.append("SVD++ for new users: it reads a user's history, and they have none.")
    for module, models in [("torch", "The neural models"), ("imblearn", "The NNSR with SMOTE")]:
        try:
            if any(module in one.needs for one in chosen):
                require(module, "evaluate")
        except SetupError as error:
            chosen = [one for one in chosen if module not in one.needs]
            left_out.append(f"{models}: {error}")
    return chosen, left_out


@dataclass
class _Record:
    experiment: str
    measurements: list[Measurement] = field(default_factory=list)
    histograms: dict[str, np.ndarray] = field(default_factory=lambda: defaultdict(lambda: np.zeros((2, 1))))
    """The NNSR's probabilities by view, over all the splits."""
    _run: dict[tuple[str, str, str], Measurement] = field(default_factory=dict)
    """By key, because a model's lists and ratings both report its columns."""

    def measure(self, trial: Trial, contender: Contender, name: str, view: View, level: int) -> None:
        model, fitted = contender.name, trial.fit(contender, view, level)
        columns = view[1].shape[1] + (contender.ids != "users") * view[0].shape[1]
        self._add(model, name, {"columns": columns, f"cpu_seconds_{contender.task}": fitted.seconds})
        if contender.task == "ratings":
            self._add(model, name, *trial.rating_figures(fitted))
            if contender.also_lists:
                self._add(f"{model}_by_rating", name, trial.list_figures(fitted))
            return
        self._add(model, name, trial.list_figures(fitted))
        if model.startswith("nnsr"):
            counts = trial.histograms(fitted)
            self._add(model, name, {**metrics.classification(counts)})
            if model == "nnsr":
                self.histograms[name] = self.histograms[name] + counts

    def learning_curve(self, split: Split, contender: Contender, name: str, view: View, level: int) -> None:
        for share in SHARES:
            trial = Trial(split.with_less(share))
            if len(trial.split.train.items):
                ndcg = trial.ndcg(trial.fit(contender, view, level))
                self._add(f"{contender.name}_{share * 100:.0f}pct", name, {"ndcg_at_10": ndcg})

    def close_run(self) -> None:
        self.measurements += self._run.values()
        self._run.clear()

    def _add(self, model: str, name: str, figures: Figures, squared_errors: np.ndarray | None = None) -> None:
        for metric, values in figures.items():
            per_user = {"ndcg_at_10": values, "rmse": squared_errors}.get(metric)
            self._run[model, name, metric] = Measurement(
                experiment=self.experiment,
                model=model,
                features=name,
                metric=metric,
                value=float(np.mean(values)),
                per_user=per_user if isinstance(per_user, np.ndarray) else None,
            )
