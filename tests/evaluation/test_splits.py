from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereostore import synthetic
from stereostore.evaluation import splits
from stereostore.evaluation.cold_start import tuned
from stereostore.evaluation.contenders import CONTENDERS
from stereostore.evaluation.trials import Trial
from stereostore.evaluation.views import views

DATA, ITEM_SPECS, USER_SPECS = synthetic.snapshot(120, 150, 3000)
SPECS = {"item": ITEM_SPECS, "user": USER_SPECS}
experiments = pytest.mark.parametrize("experiment", ["new_user", "new_item"])


@experiments
@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_each_eligible_entity_is_tested_once_or_twice_and_never_trained_on(experiment, seed):
    turns = [splits.split(DATA, experiment, turn, seed) for turn in range(splits.ROUNDS)]
    tested, eligible = sum(one.held_out for one in turns), splits.review_counts(DATA.history, turns[0].entity) >= 10
    assert set(tested[eligible]) == {1, 2}
    assert not tested[~eligible].any()
    for one in turns:
        assert not splits.review_counts(one.train, one.entity)[one.held_out].any()
        assert (one.train.matrix() + one.test.matrix() != DATA.history.matrix()).nnz == 0


def with_other_held_out_data(split):
    """Other metadata, ratings and pairs for what is held out."""
    name, history = f"{split.entity}s", DATA.history
    table, rows = getattr(DATA, name), np.arange(len(split.held_out))
    rows[split.held_out] = 0
    changed = table.take(rows).set_column(0, table.column_names[0], table.column(0))
    hidden = split.held_out[history.rows if split.entity == "user" else history.items]
    others = np.roll(split.candidates, 1)[split.candidates.searchsorted(history.items[hidden])]
    items = history.items.copy()
    items[hidden] = others
    history = replace(history, items=items, ratings=np.where(hidden, 100 - history.ratings, history.ratings))
    return replace(DATA, history=history, **{name: pa.table(changed)})


@experiments
def test_changing_held_out_data_changes_no_model(experiment):
    pytest.importorskip("torch")
    pytest.importorskip("imblearn")

    def models(split):
        encoded, trial = views(split, SPECS, ["none", "stereotypes"]), Trial(split)
        encoded["raw"] = views(split, SPECS, ["raw_cut"])["raw_cut"]
        chosen = [replace(one, views=one.views[:1]) for one in CONTENDERS if experiment in one.experiments]
        cheap = [replace(one, views=("stereotypes",)) for one in chosen if one.name == "linear"]
        for contender, name, level in [*tuned(chosen, split, encoded, True), *tuned(cheap, split, encoded, False)]:
            fitted = trial.fit(contender, encoded[name], level)
            yield fitted.solver.scores(fitted.users[split.train_users], fitted.items[split.train_items])
        yield trial.scales

    split = splits.split(DATA, experiment, 0)
    other = splits.split(with_other_held_out_data(split), experiment, 0)
    assert (split.test.matrix() != other.test.matrix()).nnz
    for before, after in zip(models(split), models(other), strict=True):
        np.testing.assert_array_equal(before, after)


def test_the_cut_keeps_the_most_frequent_raw_columns():
    split = splits.split(DATA, "new_item", 0)
    items = {name: view[1] for name, view in views(split, SPECS, ["raw", "raw_cut", "stereotypes"]).items()}
    raw, cut = (np.sort((items[name][split.known("item")] != 0).sum(axis=0)) for name in ("raw", "raw_cut"))
    assert len(cut) == items["stereotypes"].shape[1] < len(raw)
    assert cut.tolist() == raw[-len(cut) :].tolist()
