from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import public

pytest.importorskip("torch")

from stereostore import synthetic
from stereostore.data import hash_ids
from stereostore.evaluation import few_shot
from stereostore.evaluation.few_shot_report import handover
from stereostore.evaluation.few_shot_split import Split, regions, within
from stereostore.evaluation.results import summarise
from stereostore.meta.course import Course, fit_context
from stereostore.meta.tasks import make_tasks

MODELS = {"popularity", "item_knn", "lightgcn", "maml", "prototypical"}


def ndcg(findings):
    results = summarise(findings.measurements).query("metric == 'ndcg_at_10' and scale == 'all'")
    return results.pivot_table("mean", "shots", "model")


def test_a_test_users_held_out_interactions_change_no_model_and_no_feature(travels, dataset, specs, small):
    def outputs(data):
        split = Split.of(data, dataset.items.features, specs["user"], 0)
        split = replace(
            split, test=replace(split.test, users=split.test.users.take(np.flatnonzero(split.test.shots <= 5)))
        )
        context = fit_context(split.items, split.training, "stereotypes", small, 0)
        tables = {name: table.toarray() if hasattr(table, "nnz") else table for name, table in vars(context).items()}
        outcomes = [vars(one) for one in few_shot.contest(split, (small,), 0, False, lambda _: None)]
        return split, [tables, vars(make_tasks(context, split.test.users, 30)), outcomes]

    split, before = outputs(travels)
    history = travels.history
    hidden = np.isin(hash_ids(travels.users.column(0)), split.test.users.keys)[history.rows] & (history.positions >= 5)
    items = np.where(hidden, (history.items + 7) % history.n_items, history.items)
    altered = replace(travels, history=replace(history, items=items)).where(~hidden | (history.positions < 9))
    other, after = outputs(altered)

    assert other.test.truth.nnz < split.test.truth.nnz
    np.testing.assert_equal(after, before)


def test_held_out_users_and_episode_users_are_absent_from_their_graphs(travels, dataset, specs, small):
    split, other = (Split.of(travels, dataset.items.features, specs["user"], seed) for seed in (0, 1))
    groups = [set(part.keys) for part in (split.training, split.validation.users, split.test.users)]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert not groups[2] & set(other.test.users.keys)
    assert split.test.users.circle.items.nnz == split.items.counts.sum() == len(split.training.history.items)
    many = small.model_copy(update={"episodes": 8000})
    for context, episodes in Course.of(split.items, split.training, "stereotypes", many, 0).folds:
        outside = ~np.isin(split.training.keys, episodes.users.keys)
        assert context.counts.sum() == split.training.history.lengths[outside].sum()


def test_the_support_is_the_earliest_interactions(travels, dataset, specs):
    test = Split.of(travels, dataset.items.features, specs["user"], 0).test
    whole = travels.history.take(np.searchsorted(dataset.users.keys, test.users.keys))
    known = test.users.history.matrix()[whole.rows, whole.items] > 0
    assert set(test.shots) == {0, 1, 5, 10, 20}
    for row in np.flatnonzero(test.shots):
        assert whole.times[(whole.rows == row) & known].max() < whole.times[(whole.rows == row) & ~known].min()


def test_regions_come_from_the_places_and_span_the_date_line(travels, dataset):
    found, city = regions(dataset.items.features.points), dataset.items.ids.to_numpy() % 5
    assert {name: set(city[mask]) for name, mask in found.items()} == {"continent": {0, 1, 2, 4}, "country": {0, 1, 4}}
    part, history = within(travels, found["country"]), travels.history
    kept = history.items[found["country"][history.items]]
    assert part.items.column(0).take(part.history.items).equals(travels.items.column(0).take(kept))
    assert regions(dataset.items.features.points[city == 0]) == regions(None) == {}


def test_a_tier_takes_over_where_it_leads_for_good():
    curves = {
        "popularity": [3, 3, 3, 3],
        "item_knn": [3, 5, 4, 9],
        "lightgcn": 1,
        "maml": [2, 4, 5, 6],
        "prototypical": 1,
    }
    frame = pd.DataFrame(curves, index=[0, 1, 5, 10])
    assert handover(frame) == {"few-shot model": 1, "warm model": 10}
    assert handover(frame[:3]) == {"few-shot model": 1, "warm model": None}


def test_the_full_run_has_every_scale_and_ablation(travels, specs, small, monkeypatch):
    monkeypatch.setattr(few_shot, "TRIALS", (small,))
    monkeypatch.setattr(few_shot, "SEEDS", (0,))
    findings = few_shot.run(travels, specs, quick=False, progress=lambda _: None)
    results, parts = summarise(findings.measurements), ("geography", "social", "stereotypes", "adaptation")
    assert set(results.model) == MODELS | {f"{name}_no_{part}" for name in ("maml", "prototypical") for part in parts}
    assert set(results.scale) == {"all", "continent", "country"}
    assert set(results.metric) == {"ndcg_at_10", "ndcg_at_20", "recall_at_10", "recall_at_20"}
    quality = ndcg(findings)
    assert quality.loc[5, ["item_knn", "lightgcn", "maml", "prototypical"]].min() > 1.5 * quality.popularity[5]
    assert quality.maml[0] > 1.5 * quality.maml_no_social[0]
    assert any("from here" in text.get_text() for text in findings.sections[0].blocks[1].axes[0].texts)


@pytest.mark.parametrize("longest", [1, 3])
def test_a_tiny_catalogue_with_no_features_and_short_histories(longest, small, monkeypatch):
    monkeypatch.setattr(few_shot, "QUICK_TRIALS", (small,))
    data, *_ = synthetic.snapshot(items=12, users=150, interactions=900)
    data = data.where(data.history.positions < longest)
    quality = ndcg(few_shot.run(data, {"item": {}, "user": {}}, quick=True, progress=lambda _: None))
    assert set(quality) == MODELS
    assert quality.index.tolist() == [0, 1][:longest]
    assert (quality > 0).all(axis=None)


def test_too_few_users_are_reported():
    data, *_ = synthetic.snapshot(items=30, users=20, interactions=100)
    findings = few_shot.run(data, {"item": {}, "user": {}}, quick=True, progress=lambda _: None)
    assert not findings.measurements
    assert "too few users" in findings.left_out[0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "gain"), [("gowalla-world", 1.15), ("movielens-1m", 1.0)])
def test_the_learners_lead_on_public_data(public_data, name, gain):
    data, items, users = public.snapshot(public_data, name)
    quality = ndcg(few_shot.run(data, {"item": items, "user": users}, quick=True, progress=lambda _: None))
    best = quality[["maml", "prototypical"]].max(axis=1)
    assert quality.lightgcn[5] > 0.9 * quality.item_knn[5]
    assert best[5] > gain * quality.lightgcn[5]
    assert (best > gain * quality.popularity)[1:].all()
