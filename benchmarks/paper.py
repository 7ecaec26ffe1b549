"""The networks and the ridge on MovieLens 1M, over the paper's six splits, each with its default setting.

Run from the project's root: PYTHONPATH=tests python benchmarks/paper.py DATA_FOLDER
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import public
from stereostore.config.model import Model
from stereostore.research.evaluation import metrics
from stereostore.research.evaluation.results import Measurement, compare, select, summarise
from stereostore.research.evaluation.splits import ROUNDS, ColdSplit
from stereostore.research.evaluation.study import Study
from stereostore.research.evaluation.trials import Trial
from stereostore.research.evaluation.views import views
from stereostore.research.solvers.specs import MODELS

VIEWS = {"nnsr": ("raw", "paper"), "neural": ("raw", "paper"), "ridge": ("raw", "paper", "stereotypes")}
SHOWN = ("ndcg_at_10", "columns", "rmse", "pr_auc", "true_positive_rate", "false_positive_rate", "precision_at_100")


def measure(study: Study, entity: str, number: int) -> Iterator[Measurement]:
    split = ColdSplit.of(study.bare, entity, number)
    trial, encoded = Trial(split), views(study.data, study.specs, {entity: ~split.held_out}, VIEWS["ridge"])[1]
    for spec in MODELS:
        for name in VIEWS.get(spec.name, ()) if entity in spec.entities else ():
            fitted = trial.fit(spec, encoded[name])
            found = trial.rating_metrics(fitted)[0] if spec.task == "ratings" else trial.list_metrics(fitted)
            found |= metrics.classification(trial.histograms(fitted)) if spec.name == "nnsr" else {}
            found["columns"] = encoded[name].items.raw.shape[1]
            yield from (Measurement(entity, spec.name, name, key, np.mean(found[key])) for key in SHOWN if key in found)


if __name__ == "__main__":
    data, items, users = public.snapshot(Path(sys.argv[1]), "movielens-1m")
    study = Study(data, {"item": items, "user": users}, Model(), False, 0, print)
    runs = [one for entity in ("user", "item") for number in range(ROUNDS) for one in measure(study, entity, number)]
    print(summarise(runs).round(4).to_string())
    for entity, model, metric in dict.fromkeys((one.experiment, one.model, one.metric) for one in runs):
        own = select(runs, experiment=entity, model=model, metric=metric)
        print(entity, model, metric, compare(select(own, features="paper"), select(own, features="raw")))
