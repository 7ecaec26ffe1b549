import base64
import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import public
from stereostore import synthetic
from stereostore.backtesting import report
from stereostore.config.features import LabelsSpec, TextSpec, VectorSpec
from stereostore.config.meta import Meta
from stereostore.config.model import Model
from stereostore.errors import SetupError
from stereostore.evaluation import evaluate
from stereostore.research.evaluation import splits, verdict
from stereostore.research.evaluation.results import Measurement, summarise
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
    for model in ("stereostore", "item_knn", "ridge", "linear"):
        assert min(scores[model]) > 1.5 * scores["popularity", "none"]
    assert found.verdict.startswith("New items: the served model scores")
    assert set(scores["stereostore"].index) == {"both", "raw", "stereotypes"}
    assert Model(**yaml.safe_load(re.search("<pre>(.*)</pre>", found.html, re.S)[1])["model"]).meta is None
    page = found.files[1].read_text("utf-8")
    assert found._repr_html_() in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.slow
def test_a_full_run_adds_splits_the_papers_method_and_the_curve(tmp_path, no_extras, monkeypatch):
    monkeypatch.setattr(splits, "ROUNDS", 2)
    found = evaluate(DATA, SPECS, tmp_path, experiment="new_user")
    assert {("linear", "paper"), ("linear_30pct", "raw_cut")} <= set(ndcg(found.results, "new_user").index)
    assert (found.results.runs == 2).all()
    assert "over 2 runs" in found.verdict
    assert "nnsr: it needs imblearn" in found.verdict


def test_says_what_does_not_apply(tmp_path, no_extras):
    unrated = replace(DATA, events=replace(DATA.events, ratings=DATA.events.ratings * np.nan))
    unrated = replace(unrated, history=unrated.events.history())
    found = evaluate(unrated, {"item": {}, "user": {}}, tmp_path, quick=True, experiment="new_user")
    assert set(found.results.model) == {"popularity", "stereostore"}
    assert "no ratings" in found.verdict
    assert "User features: there are none" in found.verdict
    found = evaluate(DATA, {"item": {}, "user": USER_SPECS}, tmp_path, quick=True, experiment="new_item")
    assert found.results.empty
    assert "the items have no features" in found.verdict


@pytest.mark.parametrize("size", [(1, 1, 0), (4, 3, 6), (25, 25, 60)])
def test_tiny_data_gets_a_report(tmp_path, size):
    data, *_ = synthetic.snapshot(*size)
    found = evaluate(data, SPECS, tmp_path, quick=True)
    assert "the meta-learners: they are off" in found.verdict
    assert len(pd.read_csv(found.files[0]).columns) == 9


def test_refuses_an_unknown_experiment_and_a_file_for_a_folder(tmp_path):
    with pytest.raises(SetupError, match="new_user, new_item, few_shot"):
        evaluate(DATA, SPECS, tmp_path, experiment="new-user")
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="Cannot write"):
        evaluate(DATA, SPECS, tmp_path / "file")


@pytest.mark.slow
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


@pytest.mark.slow
def test_texts_and_vectors_are_features_like_any_other(tmp_path, no_extras):
    tags = DATA.items["tags"].to_pylist()
    photos = np.array([[f"tag-{n}" in (own or []) for n in range(18)] for own in tags]) + np.eye(200, 18) / 9 + 0.1
    items = pa.table({"id": DATA.items.column(0), "title": [" ".join(own or []).replace("-", "") for own in tags]})
    data = replace(DATA, items=items.append_column("photo", pa.array(photos.tolist(), pa.list_(pa.float32()))))
    specs = {"item": {"title": TextSpec(encoder="none"), "photo": VectorSpec()}}
    scores = ndcg(evaluate(data, specs, tmp_path, quick=True, experiment="new_item").results, "new_item")
    assert min(scores["stereostore", "both"], scores["ridge", "raw"]) > 1.3 * scores["popularity", "none"]


@pytest.mark.parametrize(
    ("gains", "meta", "keys"),
    [
        ((0.1, 0.1, 0.1), None, {"features": "raw", "meta": {}}),
        ((0.1, -0.1, 0), None, {"features": "both"}),
        ((0, 0, -0.1), Meta(), {"features": "both", "meta": None}),
        ((0, 0, 0), Meta(steps=9), {"features": "both", "meta": {"steps": 9}}),
    ],
)
def test_the_advice_changes_a_key_only_for_a_sure_gain_with_no_sure_loss(gains, meta, keys):
    base, noise = np.random.default_rng(0).random((2, 200))
    rivals = [("stereostore", "raw"), ("stereostore", "raw"), ("stereostore_meta", "both")]
    measured = [
        Measurement(experiment, *key, "ndcg_at_10", values.mean(), per_user=values)
        for experiment, rival, gain in zip(["new_user", "new_item", "few_shot"], rivals, gains, strict=True)
        for key, values in [(("stereostore", "both"), base), (rival, base + gain + (noise - noise.mean()) / 9)]
    ]
    measured.append(Measurement("new_item", "ridge", "stereotypes", "ndcg_at_10", 1, per_user=np.ones(200)))
    assert yaml.safe_load(verdict.advice(measured, Model(meta=meta))[-1]) == {"model": keys}


def test_text_stays_text_in_plots_and_csv(tmp_path):
    figure, axes = report.plot(HOSTILE, "$5 to $10", "")
    axes.bar([HOSTILE, "日本"], [1, 2])
    one = Measurement(experiment="few_shot", model="maml", features="raw", metric="m", value=-1, scale="=1+1")
    opening = [f"{HOSTILE}: {HOSTILE}", f"{HOSTILE}\n"]
    chapters = [report.Chapter(HOSTILE, [HOSTILE, figure, pd.DataFrame({HOSTILE: [HOSTILE]})])]
    found = report.write(tmp_path, "results.csv", summarise([one]), HOSTILE, opening, [HOSTILE], chapters)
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
    assert scores["stereostore", "both"] > 0.35
    errors = found.results[found.results.metric == "rmse"].set_index(["model", "features"])["mean"]
    assert max(errors["linear"].max(), errors["xgboost"].max()) < errors["naive", "none"]
