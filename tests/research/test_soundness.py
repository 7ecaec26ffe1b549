import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from stereostore import synthetic
from stereostore.config.features import LabelsSpec, NumberSpec
from stereostore.data import Events
from stereostore.research.evaluation import soundness, stability
from stereostore.stereotypes.labels import Labels
from stereostore.stereotypes.numbers import Number


def labels(*groups):
    return Labels(spec=LabelsSpec(), vocabulary=list("abcde"), groups=groups)


def test_hard_and_soft_tests_of_labels_by_hand():
    ours, theirs = labels([0, 1], [2, 3], [4]), labels([0, 1, 2], [3], [4])
    assert stability.hard_labels(ours, theirs) == pytest.approx([2 / 3, 0, 1])
    found = stability.soft_labels(ours, theirs, pa.chunked_array([[["a"], ["d"], ["e"], None]]))
    assert found == pytest.approx({"soft: mean mismatch": (1 / 3 + 1 / 2) / 3, "soft: perfect rows": 1 / 3})


def test_hard_and_soft_tests_of_numbers_by_hand():
    ours, theirs = (Number(spec=NumberSpec(), edges=[edge]) for edge in (5, 8))
    values = np.repeat([0.0, 2, 6, 10, np.nan], 100)
    # Ours have centres 0.1 and 0.8, with half each. Theirs have 0.8 / 3 with three quarters, and 1 with a quarter.
    expected = [(1 - (0.8 / 3 - 0.1)) * 0.75, 0.8 * 0.75]
    assert stability.hard_numbers(ours, theirs, values, values) == pytest.approx(expected)
    found = stability.soft_numbers(ours, theirs, np.array([0, 2, 6, 10, 10.0]))
    assert found == pytest.approx({"soft: accuracy": 0.8, "soft: F1": 0.8})


def test_planted_stereotypes_are_stable():
    data, specs, _ = synthetic.snapshot(interactions=100)
    chosen = {name: specs[name] for name in ("activities", "price")}
    found = stability.stability(data.items, chosen, [np.arange(len(data.items)) % 10 < 3])
    assert found.feature.tolist() == ["activities", "price"]
    assert (found["hard: mean"] > 0.9).all()


def test_the_papers_example_of_preferences():
    """Of 50 items, 40 are of A (40% of the catalogue), none of B (30%) and 10 of C (30%).

    The 99% intervals are 0.62 to 0.91, 0 to 0.14, and 0.09 to 0.38.
    """
    pytest.importorskip("statsmodels")
    flags = sp.csr_array(np.eye(3)[np.repeat([0, 1, 2], [40, 30, 30])])
    items = np.r_[0:40, 70:80, 0:4, 40:43, 70:73]
    history = Events.in_order(np.array([0, 50, 60]), items, {}, 100).history()
    expected = {"indifferent users": 0.5, "large positive": 0, "large negative": 0.5, "preferences a user": 1}
    assert soundness.preferences(history, flags) == expected
