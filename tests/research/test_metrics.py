import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from stereostore.data.metrics import coverage, list_metrics
from stereostore.research import dense
from stereostore.research.evaluation import metrics
from stereostore.research.evaluation.results import Measurement, compare, summarise

seeds = st.integers(0, 1000)


def test_list_metrics_by_hand():
    truth = sp.csr_array(np.array([[0, 0, 1, 0, 0], [1, 0, 1, 1, 1], [1, 0, 0, 0, 0]]))
    found = list_metrics(np.array([[0, 1, 2], [0, 1, 2], [-1, -1, -1]]), truth, [3])
    expected = {
        "ndcg_at_3": [0.5, 1.5 / (1.5 + 1 / np.log2(3)), 0],
        "recall_at_3": [1, 2 / 4, 0],
        "precision_at_3": [1 / 3, 2 / 3, 0],
        "hit_rate_at_3": [1, 1, 0],
        "mrr_at_3": [1 / 3, 1, 0],
        "map_at_3": [1 / 3, (1 + 2 / 3) / 3, 0],
    }
    assert found == {name: pytest.approx(values) for name, values in expected.items()}


@given(seeds)
def test_ndcg_and_map_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    scores, truth = random.random((5, 30)), random.random((5, 30)) < 0.3
    truth[:, 0] = True
    lists = dense.top_lists(scores.__getitem__, sp.csr_array(scores.shape), 30).items
    found = list_metrics(lists, sp.csr_array(truth), [10, 30])
    assert found["ndcg_at_10"].mean() == pytest.approx(reference.ndcg_score(truth, scores, k=10))
    assert found["map_at_30"] == pytest.approx(list(map(reference.average_precision_score, truth, scores)))


def test_lists_skip_seen_items_and_run_short(monkeypatch):
    monkeypatch.setattr(dense, "BLOCK_SCORES", 3)
    seen = sp.csr_array(np.array([[0, 0, 1], [1, 1, 1]]))
    lists = dense.top_lists(lambda rows: np.tile([1, 2, 3], (2, 1))[rows], seen, 4).items
    assert lists.tolist() == [[1, 0, -1, -1], [-1] * 4]


def test_half_life_serendipity_and_coverage_by_hand():
    lists = np.array([[0, 1, 2, -1]])
    assert metrics.half_life_utility(lists, sp.csr_array(np.array([[2, -1, 1, 2]]))) == pytest.approx([2 + 1 / 2])
    labels = sp.csr_array(np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0]]))
    assert [metrics.serendipity(lists, labels, least)[0] for least in (0.5, 1, 2)] == [4, 2, 0]
    assert coverage(lists, 4) == 0.75


@given(seeds)
def test_classification_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = np.r_[0, 1, random.random(200) < 0.2].astype(int)
    bins = random.integers(12, size=len(truth)) + 4 * truth
    found = metrics.classification(np.array([np.bincount(bins[truth == side], minlength=16) for side in (0, 1)]))
    cells = [found[name] for name in ("true_negatives", "false_positives", "false_negatives", "true_positives")]
    assert cells == reference.confusion_matrix(truth, bins >= 8).ravel().tolist()
    assert found["precision"] == pytest.approx(reference.precision_score(truth, bins >= 8))
    assert found["roc_auc"] == pytest.approx(reference.roc_auc_score(truth, bins))
    assert found["pr_auc"] == pytest.approx(reference.average_precision_score(truth, bins))


def runs(*values, per_user=None):
    names = {"experiment": "new_user", "model": "linear", "features": "raw", "metric": "rmse"}
    return [Measurement(**names, value=value, per_user=per_user) for value in values]


@given(seeds)
def test_paired_tests_agree_with_scipy(seed):
    ours, theirs = np.random.default_rng(seed).random((2, 6))
    plain = stats.ttest_rel(ours, theirs)
    assert compare(runs(1, per_user=ours), runs(1, per_user=theirs)).p_value == pytest.approx(plain.pvalue)
    corrected = 2 * stats.t.sf(abs(plain.statistic) / np.sqrt(1 + 6 * 3 / 7), 5)
    assert compare(runs(*ours), runs(*theirs)).p_value == pytest.approx(corrected)


def test_equal_runs_and_one_run_are_not_sure():
    assert not compare(runs(1, 2), runs(1, 2)).sure
    assert str(compare(runs(1.1), runs(1))).startswith("+10.0% (p = 1.000")


def test_summary_has_mean_spread_and_runs():
    assert summarise(runs(1, 2, 3)).iloc[0].tolist() == ["new_user", "linear", "raw", 0, "all", "rmse", 2, 1, 3]
