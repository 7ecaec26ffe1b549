from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import public

pytest.importorskip("torch")

from stereostore import synthetic
from stereostore.config.model import Model
from stereostore.evaluation.few_shot import run
from stereostore.research.evaluation import few_shot
from stereostore.research.evaluation.few_shot_report import handover
from stereostore.research.evaluation.few_shot_split import UserSplit, regions, within
from stereostore.research.evaluation.results import summarise
from stereostore.research.meta.training import training_folds

MODELS = {"popularity", "item_knn", "lightgcn", "maml", "prototypical", "stereostore", "stereostore_meta"}


def ndcg(findings):
    results = summarise(findings.measurements).query("metric == 'ndcg_at_10' and scale == 'all'")
    return results.pivot_table("mean", "shots", "model")


def test_a_test_users_held_out_interactions_change_no_list(dataset, small):
    def outputs(data):
        split = UserSplit.of(data, 0, Model())
        split = replace(split, test=split.test.take(np.flatnonzero(split.test.users.history.lengths <= 5)))
        trials = [small.model_copy(update={"steps": 2})]
        return split, [list(one) for one in few_shot.compete(split, Model(), trials, 0, lambda _: None, False, False)]

    (split, before), events = outputs(dataset), dataset.events
    hidden = np.isin(dataset.users.keys, split.test.users.keys)[events.rows] & (events.positions >= 6)
    other, after = outputs(dataset.where(~hidden))
    assert other.test.truth.nnz < split.test.truth.nnz
    np.testing.assert_equal(after, before)


def test_held_out_users_and_episode_users_are_absent_from_their_sources(dataset, small):
    split, other = (UserSplit.of(dataset, seed, Model()) for seed in (0, 1))
    keys, lengths = dataset.users.keys, split.past.users.history.lengths
    groups = [set(keys[lengths > 0]), set(split.validation.users.keys), set(split.test.users.keys)]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert not groups[2] & set(other.test.users.keys)
    assert split.test.users.friends.items.nnz == lengths.sum()
    for retriever, asked in training_folds(
        split.past, Model(meta=small.model_copy(update={"episodes": 8000})), None, 0
    ):
        seen = np.expm1(retriever.sources["user"].traits["mainstream"]).sum()
        assert seen == pytest.approx(lengths[~np.isin(keys, asked.users.keys)].sum())


def test_the_support_is_the_earliest_interactions(dataset):
    test = UserSplit.of(dataset, 0, Model()).test
    whole, shots = (
        dataset.users.history.take(dataset.users.keys.searchsorted(test.users.keys)),
        test.users.history.lengths,
    )
    known = test.users.history.matrix()[whole.rows, whole.items] > 0
    assert set(shots) == {0, 1, 5, 10, 20}
    for row in np.flatnonzero(shots):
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


@pytest.mark.slow
def test_the_full_run_has_every_scale_and_ablation(travels, specs, small, monkeypatch):
    monkeypatch.setattr(few_shot, "TRIALS", (small,))
    monkeypatch.setattr(few_shot, "SEEDS", (0,))
    findings = run(travels, specs, quick=False, progress=lambda _: None)
    results, parts = summarise(findings.measurements), ("geography", "social", "stereotypes", "adaptation")
    assert set(results.model) == MODELS | {f"{name}_no_{part}" for name in ("maml", "prototypical") for part in parts}
    assert set(results.scale) == {"all", "continent", "country"}
    assert set(results.metric) == {"ndcg_at_10", "ndcg_at_20", "recall_at_10", "recall_at_20"}
    quality = ndcg(findings)
    assert quality.loc[5, ["item_knn", "lightgcn", "maml", "prototypical"]].min() > 1.5 * quality.popularity[5]
    assert quality.maml[0] > 1.5 * quality.maml_no_social[0]
    assert any("from here" in text.get_text() for text in findings.chapters[0].blocks[1].axes[0].texts)


@pytest.mark.parametrize("longest", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_tiny_catalogue_with_no_features_and_short_histories(longest, small, monkeypatch):
    monkeypatch.setattr(few_shot, "QUICK_TRIALS", (small,))
    data, *_ = synthetic.snapshot(items=12, users=150, interactions=900)
    data = data.where(data.events.positions < longest)
    quality = ndcg(run(data, {"item": {}, "user": {}}, quick=True, progress=lambda _: None))
    assert set(quality) == MODELS
    assert quality.index.tolist() == [0, 1][:longest]
    assert (quality > 0).all(axis=None)


def test_too_few_users_are_reported():
    data, *_ = synthetic.snapshot(items=30, users=20, interactions=100)
    findings = run(data, {"item": {}, "user": {}}, quick=True, progress=lambda _: None)
    assert not findings.measurements
    assert "too few users" in findings.left_out[0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "gain"), [("gowalla-nyc", 1.1)])
def test_the_learners_lead_on_public_data(public_data, name, gain):
    data, items, users = public.snapshot(public_data, name)
    quality = ndcg(run(data, {"item": items, "user": users}, quick=True, progress=lambda _: None))
    best = quality[["maml", "prototypical"]].max(axis=1)
    assert quality.lightgcn[5] > 0.9 * quality.item_knn[5]
    assert best[5] > gain * quality.lightgcn[5]
    assert (best > gain * quality.popularity)[1:].all()
