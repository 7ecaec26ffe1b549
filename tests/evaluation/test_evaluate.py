import base64
import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import public
from stereostore import synthetic
from stereostore.config.features import LabelsSpec
from stereostore.errors import SetupError
from stereostore.evaluation import evaluate, report, splits
from stereostore.evaluation.results import Findings, Measurement, Section, plot
from stereostore.snapshot import Snapshot

DATA, ITEM_SPECS, USER_SPECS = synthetic.snapshot(200, 300, 5000)
SPECS = {"item": ITEM_SPECS, "user": USER_SPECS}
HOSTILE = r'<script>alert("$\frac{$")</script>'


def ndcg(results, experiment):
    chosen = results[(results.experiment == experiment) & (results.metric == "ndcg_at_10")]
    return chosen.set_index(["model", "features"])["mean"]


@pytest.fixture
def no_extras(monkeypatch):
    for module in ("torch", "imblearn", "kmodes.kmodes", "statsmodels.stats.proportion"):
        monkeypatch.setitem(sys.modules, module, None)


def test_a_quick_run_finds_the_planted_tastes(tmp_path):
    found = evaluate(DATA, SPECS, tmp_path / "new", quick=True, experiment="new_item")
    assert [path.name for path in found.files] == ["results.csv", "report.html"]
    results = pd.read_csv(found.files[0])
    pd.testing.assert_frame_equal(results, found.results)
    assert " ".join(results) == "experiment model features shots scale metric mean std runs"
    assert results.notna().all(axis=None)
    assert (results.runs == 1).all()
    scores = ndcg(results, "new_item")
    for model in ("item_knn", "ridge", "linear", "xgboost"):
        assert min(scores[model]) > 1.5 * scores["popularity", "none"]
    assert found.verdict.startswith("New items: use ")
    page = found.files[1].read_text("utf-8")
    assert found._repr_html_() in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_a_full_run_adds_splits_the_papers_method_and_the_curve(tmp_path, no_extras, monkeypatch):
    monkeypatch.setattr(splits, "ROUNDS", 2)
    found = evaluate(DATA, SPECS, tmp_path, experiment="new_user")
    assert {("linear", "paper"), ("linear_30pct", "raw_cut")} <= set(ndcg(found.results, "new_user").index)
    assert (found.results.runs == 2).all()
    assert "over 2 runs" in found.verdict
    assert 'The neural models: This needs torch. In a clone of stereostore, run: pip install ".[' in found.verdict


def test_says_what_does_not_apply(tmp_path, no_extras):
    unrated = replace(DATA, history=replace(DATA.history, ratings=DATA.history.ratings * np.nan))
    found = evaluate(unrated, {"item": {}, "user": {}}, tmp_path, quick=True, experiment="new_user")
    assert set(found.results.model) == {"popularity"}
    assert "no ratings" in found.verdict
    assert "User features: there are none" in found.verdict
    found = evaluate(DATA, {"item": {}, "user": USER_SPECS}, tmp_path, quick=True, experiment="new_item")
    assert found.results.empty
    assert "the items have no features" in found.verdict


@pytest.mark.parametrize("size", [(1, 1, 0), (4, 3, 6), (25, 25, 60)])
def test_tiny_data_gets_a_report(tmp_path, size):
    data, *_ = synthetic.snapshot(*size)
    found = evaluate(data, SPECS, tmp_path, quick=True)
    assert "Left out" in found.verdict
    assert len(pd.read_csv(found.files[0]).columns) == 9


def test_refuses_an_unknown_experiment_and_a_file_for_a_folder(tmp_path):
    with pytest.raises(SetupError, match="new_user, new_item, few_shot"):
        evaluate(DATA, SPECS, tmp_path, experiment="new-user")
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="Cannot write"):
        evaluate(DATA, SPECS, tmp_path / "file")


def test_a_model_that_knows_nothing_scores_chance(tmp_path, no_extras):
    """Ids that rise with popularity must not break ties, and labels must stay text."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((300, 400)) < np.linspace(0.4, 0.05, 400) ** 2 + 0.05)
    data = Snapshot.of(
        pa.table({"item_id": np.arange(400), HOSTILE: [[HOSTILE, "b"], ["c"]] * 200}),
        pa.table({"user_id": np.arange(300)}),
        pa.table({"user_id": users, "item_id": items}),
    )
    found = evaluate(data, {"item": {HOSTILE: LabelsSpec()}}, tmp_path, quick=True, experiment="new_item")
    assert ndcg(found.results, "new_item")["popularity", "none"] == pytest.approx(0.11, abs=0.04)
    assert "&lt;script&gt;" in found.html
    assert "<script" not in found.html


def test_text_stays_text_in_plots_and_csv(tmp_path):
    figure, axes = plot(HOSTILE, "$5 to $10", "")
    axes.bar([HOSTILE, "日本"], [1, 2])
    one = Measurement(experiment="few_shot", model="maml", features="raw", metric="m", value=-1, scale="=1+1")
    found = report.write(Findings([one], [Section(HOSTILE, [HOSTILE, figure])], [f"{HOSTILE}: {HOSTILE}"]), tmp_path)
    drawing = base64.b64decode(re.search(r'base64,([^"]*)', found.html)[1]).decode()
    assert "<script" not in found.html + drawing
    assert "$5 to $10" in drawing
    assert ",'=1+1,m,-1.0," in found.files[0].read_text()


@pytest.mark.slow
def test_on_movielens_metadata_places_new_items(public_data, tmp_path):
    data, items, users = public.snapshot(public_data, "movielens-1m")
    found = evaluate(data, {"item": items, "user": users}, tmp_path, quick=True, experiment="new_item")
    scores = ndcg(found.results, "new_item")
    assert scores["ridge", "raw"] > 0.35
    assert scores["ridge", "stereotypes"] > 0.92 * scores["ridge", "raw"]
    errors = found.results[found.results.metric == "rmse"].set_index(["model", "features"])["mean"]
    assert max(errors["linear"].max(), errors["xgboost"].max()) < errors["naive", "none"]
