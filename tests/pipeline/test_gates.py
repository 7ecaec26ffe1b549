from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereostore import GateError
from stereostore.config.operations import Gates
from stereostore.pipeline import gates
from stereostore.pipeline.shares import drift
from stereostore.store.release import Release

NOW = datetime(2025, 1, 10, tzinfo=UTC)
USUAL = {
    "rows/items": 400,
    "rows/interactions": 5000,
    "available_items": 400,
    "missing/item/price": 0.05,
    "unknown/item/price": 0,
    "drift/item/price": 0,
    "lists/full": 500,
    "lists/short": 0,
    "lists/users": 500,
    "lists/distinct_items": 200,
}


def release(figures=None, ndcg=0.2, error=0.005, definition="d"):
    figures = {name: value for name, value in (USUAL | (figures or {})).items() if value is not None}
    validation = {"ndcg_at_10": ndcg, "ndcg_at_10_error": error}
    validation = {name: value for name, value in validation.items() if ndcg is not None and value is not None}
    return Release(
        release_id="1", parent_id=None, date=NOW, definition_id=definition, figures=figures, validation=validation
    )


def objections(*nights, accepted=(), newest=NOW, **limits):
    """To the last night, after each earlier one went live."""
    parent, limits = None, Gates(**limits)
    for night in nights:
        baseline = gates.baseline_for(night, parent)
        found = gates.on_inputs(night, baseline, limits, newest) + gates.on_coordinates(night, baseline, limits)
        found += gates.on_lists(night, parent, baseline, limits)
        assert not found or night is nights[-1] or night in accepted
        night.baseline, parent = gates.next_baseline({} if night in accepted else baseline, night), night
    return "\n".join(found)


@pytest.mark.parametrize(
    ("figures", "objection"),
    [
        ({"rows/items": 240}, "items fell from 400 rows to 240; gates.max_shrink is 0.3"),
        ({"rows/interactions": 0}, "interactions is empty"),
        ({"rows/interactions": None}, "the config has no interactions, of which the store had 5,000 rows"),
        ({"available_items": 0}, "no item is available"),
        ({"available_items": 8}, "the available items fell from 400 to 8"),
        ({"drift/item/price": 7.97}, "the drift of the items' 'price' rose from 0.00 to 7.97"),
        ({"lists/full": 0, "lists/short": 500}, "short lists rose from 0.0% to 100.0%"),
        ({"lists/distinct_items": 12}, "the distinct items in the lists fell from 200 to 12"),
        ({"lists/distinct_items": 0, "lists/users": 0, "lists/full": 0}, "every list is empty"),
    ],
)
def test_a_collapse_is_blocked_with_its_figures(figures, objection):
    assert objection in objections(release(), release(figures))


@pytest.mark.parametrize(
    ("name", "values"),
    [("rows/items", [400, 4000, 3000, 2250]), ("missing/item/price", [0.3, 0.05, 0.2, 0.35])],
)
def test_small_steps_do_not_add_up_until_one_is_accepted(name, values):
    nights = [release({name: value}) for value in values]
    assert objections(*nights)
    assert not objections(*nights, accepted=[nights[2]])


def test_a_few_active_users_may_have_few_items_and_a_new_definition_its_own_unknowns():
    assert not objections(release(), release({"lists/full": 5, "lists/users": 5, "lists/distinct_items": 20}))
    assert not objections(release(), release({"unknown/item/price": 0.5}, definition="other"))


@given(st.integers(1, 500), st.integers(0, 500), st.floats(0, 1))
def test_neither_a_first_night_nor_its_repetition_is_blocked(items, short, share):
    figures = {"rows/items": items, "available_items": items, "lists/distinct_items": items, "lists/short": short}
    figures |= {"lists/full": 500 - short, "missing/item/price": share}
    assert not objections(release(figures, share), release(figures, share))


def test_a_stalled_feed_is_blocked_only_where_an_age_is_set():
    assert not objections(release(), newest=NOW - timedelta(5))
    assert "5.0 days old" in objections(release(), newest=NOW - timedelta(5), max_age_days=2)


@pytest.mark.parametrize(
    ("later", "error", "objection"),
    [
        ([0.1], 0.005, "fell from 0.2000 to 0.1000"),
        ([0.16, 0.13], 0.005, "fell from 0.2000 to 0.1300"),
        ([0.4, 0.25], 0.005, "fell from 0.4000 to 0.2500"),
        ([None], 0.005, "was 0.2000, and cannot be measured now"),
        ([0.24, 0.2, 0.17], 0.005, ""),
        ([0.1], 0.06, ""),
        ([0.01], None, ""),
    ],
)
def test_only_clearly_worse_validation_is_blocked(later, error, objection):
    found = objections(*(release(ndcg=ndcg, error=error) for ndcg in [0.2, *later]))
    assert objection in found
    assert bool(found) == bool(objection)


def test_an_accepted_objection_stays_with_the_release():
    night = release()
    with pytest.raises(GateError, match="--accept"):
        gates.enforce(["it is odd"], night, accept=False)
    gates.enforce(["it is odd"], night, accept=True)
    assert night.notes == ["Accepted: it is odd"]


def test_drift_with_an_empty_bin_is_finite_and_names_the_bin():
    score, worst = drift(np.array([0.5, 0.5, 0.0]), np.array([0.4, 0.4, 0.2]))
    assert 0.2 < score < 5
    assert worst == 2
    assert drift(np.zeros(2), np.zeros(2))[0] == 0
