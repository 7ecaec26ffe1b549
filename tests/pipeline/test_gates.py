from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from stereostore import GateError
from stereostore.config.operations import Gates
from stereostore.pipeline import gates
from stereostore.pipeline.shares import drift
from stereostore.store.release import Release

NOW = datetime(2025, 1, 10, tzinfo=UTC)


def night(before, now, rows=None, newest=NOW, **limits):
    parent, release = (
        Release(release_id="1", parent_id=None, date=NOW, definition_id="d", **one) for one in (before, now)
    )
    inputs, config = SimpleNamespace(rows=rows or {}, newest=newest), SimpleNamespace(gates=Gates(**limits))
    return SimpleNamespace(parent=parent, release=release, inputs=inputs, config=config)


def test_a_collapsed_input_is_blocked_with_its_figures():
    before = {"figures": {"rows/users": 1000, "rows/items": 1000}}
    objections = gates.on_inputs(night(before, {}, {"users": 600, "items": 800}))
    assert objections == ["users fell from 1,000 rows to 600; gates.max_shrink is 0.3"]


def test_a_stalled_feed_is_blocked_only_where_an_age_is_set():
    assert gates.on_inputs(night({}, {}, newest=NOW - timedelta(5))) == []
    assert "5.0 days old" in gates.on_inputs(night({}, {}, newest=NOW - timedelta(5), max_age_days=2))[0]


@pytest.mark.parametrize(("now", "users", "blocked"), [(0.1, 5000, True), (0.18, 5000, False), (0.1, 10, False)])
def test_only_clearly_worse_validation_is_blocked(now, users, blocked):
    figures = [{"validation": {"ndcg_at_10": ndcg, "validation_users": users}} for ndcg in (0.2, now)]
    assert bool(gates.on_validation(night(*figures))) == blocked


def test_an_accepted_objection_stays_with_the_release():
    release = night({}, {}).release
    with pytest.raises(GateError, match="--accept"):
        gates.enforce(["it is odd"], release, accept=False)
    gates.enforce(["it is odd"], release, accept=True)
    assert release.notes == ["Accepted: it is odd"]


def test_drift_with_an_empty_bin_is_finite_and_names_the_bin():
    score, worst = drift(np.array([0.5, 0.5, 0.0]), np.array([0.4, 0.4, 0.2]))
    assert 0.2 < score < 5
    assert worst == 2
    assert drift(np.zeros(2), np.zeros(2))[0] == 0
