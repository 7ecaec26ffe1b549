"""New-item NDCG@10 of stereotypes, raw features and the equal-width cut: by ridge at several widths, and as served.

Run from the project's root: PYTHONPATH=tests python benchmarks/stereotypes.py DATA_FOLDER NAME {widths,served}
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from stereostore.ranking import train

import public
from stereostore.config.model import Model
from stereostore.data import Features
from stereostore.evaluation import metrics, splits
from stereostore.evaluation.contenders import CONTENDERS
from stereostore.evaluation.trials import Trial
from stereostore.evaluation.views import Specs, views
from stereostore.snapshot import Snapshot


def widths(data: Snapshot, specs: Specs) -> None:
    ridge, rows = next(one for one in CONTENDERS if one.name == "ridge"), []
    for turn in range(splits.ROUNDS):
        split = splits.split(data, "new_item", turn)
        assert split
        trial = Trial(split)
        for share in (0.06, 0.12, 0.24, 0.48):
            items = {
                name: spec.model_copy(update={"column_share": share}) if spec.type == "labels" else spec
                for name, spec in specs["item"].items()
            }
            names = ["stereotypes", "raw_cut"] + ["raw", "paper", "label_stereotypes"] * (share == 0.24)
            for name, view in views(split, {"item": items, "user": {}}, names).items():
                rows.append([share, name, view[1].shape[1], trial.ndcg(trial.fit(ridge, view)).mean()])
    table = pd.DataFrame(rows, columns=["share", "features", "columns", "ndcg"])
    print(table.groupby(["share", "features"]).agg(["mean", "std"]).round(4))


def served(data: Snapshot, specs: Specs) -> None:
    split = splits.split(data, "new_item", 0)
    assert split
    encoded, rows = views(split, specs, ["raw", "stereotypes", "raw_cut"]), split.test_users
    for name, which in [("raw", "raw"), ("stereotypes", "stereotypes"), ("raw_cut", "raw")]:
        users, items = (Features(*sides) for sides in zip(encoded["stereotypes"], encoded[name], strict=True))
        known = replace(data, history=split.train).dataset(items, users)
        known = replace(known, items=replace(known.items, available=split.held_out | (known.items.counts > 0)))
        found = train(known, Model.model_validate({"features": which})).recommend_new(known.users.take(rows))
        lists = np.full((len(rows), 10), -1)
        lists[found.users, found.ranks - 1] = found.items
        ndcg = metrics.list_metrics(lists, split.test.matrix()[rows], [10])["ndcg_at_10"]
        print(name, encoded[name][1].shape[1], f"{ndcg.mean():.4f}", flush=True)


if __name__ == "__main__":
    snapshot, item_specs, user_specs = public.snapshot(Path(sys.argv[1]), sys.argv[2])
    {"widths": widths, "served": served}[sys.argv[3]](snapshot, {"item": item_specs, "user": user_specs})
