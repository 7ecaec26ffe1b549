from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereostore import synthetic
from stereostore.config.model import Model
from stereostore.research.evaluation import splits
from stereostore.research.evaluation.cold_start import tuned
from stereostore.research.evaluation.splits import ColdSplit
from stereostore.research.evaluation.study import Study
from stereostore.research.evaluation.trials import Trial
from stereostore.research.evaluation.views import views
from stereostore.research.solvers.specs import MODELS

DATA, ITEM_SPECS, USER_SPECS = synthetic.snapshot(120, 150, 3000)
SPECS = {"item": ITEM_SPECS, "user": USER_SPECS}
entities = pytest.mark.parametrize("entity", ["user", "item"])


def split_of(data, entity, number=0, seed=0):
    return ColdSplit.of(Study(data, SPECS, Model(), True, seed, print).bare, entity, number, seed)


@entities
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_each_eligible_entity_is_tested_once_or_twice_and_never_trained_on(entity, seed):
    rounds = [split_of(DATA, entity, number, seed) for number in range(splits.ROUNDS)]
    tested, eligible = sum(one.held_out for one in rounds), DATA.history.matrix().sum(axis=int(entity == "user")) >= 10
    assert set(tested[eligible]) == {1, 2}
    assert not tested[~eligible].any()
    for one in rounds:
        assert not splits.review_counts(one.past, entity)[one.held_out].any()
        assert (one.past.users.history.matrix() + one.test.matrix() != DATA.history.matrix()).nnz == 0


def with_other_held_out_data(split):
    """Other metadata, ratings and pairs for what is held out."""
    name, events, candidates = f"{split.entity}s", DATA.events, np.flatnonzero(split.candidates)
    table, rows = getattr(DATA, name), np.where(split.held_out, 0, np.arange(len(split.held_out)))
    changed = table.take(rows).set_column(0, table.column_names[0], table.column(0))
    hidden, items = split.held_out[events.rows if split.entity == "user" else events.items], events.items.copy()
    items[hidden] = np.roll(candidates, 1)[candidates.searchsorted(items[hidden])]
    events = replace(events, items=items, ratings=np.where(hidden, 100 - events.ratings, events.ratings))
    return replace(DATA, events=events, history=events.history(), **{name: changed})


@entities
@pytest.mark.slow
def test_changing_held_out_data_changes_no_model(entity):
    pytest.importorskip("imblearn")

    def scores(data):
        split = split_of(data, entity)
        encoded, trial = views(data, SPECS, {entity: ~split.held_out}, ["none", "stereotypes", "raw"])[1], Trial(split)
        chosen = [replace(one, views=one.views[:1]) for one in MODELS if entity in one.entities]
        cheap = [replace(one, views=("stereotypes",)) for one in chosen if one.name == "linear"]
        for spec, name, level in [*tuned(chosen, split, encoded, True), *tuned(cheap, split, encoded, False)]:
            model, users, _ = trial.fit(spec, encoded[name], level)
            yield model.solver.scores(
                model.rows_of(users)[users.history.lengths > 0], model.items[split.past.counts > 0]
            )
        yield trial.scales

    other = with_other_held_out_data(split_of(DATA, entity))
    assert (split_of(DATA, entity).test.matrix() != split_of(other, entity).test.matrix()).nnz
    for before, after in zip(scores(DATA), scores(other), strict=True):
        np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize("spec", MODELS, ids=lambda spec: f"{spec.name}-{spec.task}")
def test_every_solver_is_a_recommender_that_obeys_its_mask(spec):
    pytest.importorskip(spec.needs or "numpy")
    data, allowed = synthetic.dataset(30, 20, 150), np.arange(30) % 3 > 0
    users = replace(data.users, keys=data.users.keys + (np.arange(20, dtype=np.uint64) % 2))  # half are strangers
    model = spec.fit(data, Model())
    assert model.items.shape[1] - data.items.features.view("both").shape[1] == (30 if spec.ids == "both" else 0)
    lists = model.recommend(users, 25, allowed)
    for row, seen in zip(lists.items, users.history.matrix().toarray(), strict=True):
        assert sorted(row[row >= 0]) == np.flatnonzero(allowed & (seen == 0)).tolist()


def test_the_cut_keeps_the_most_frequent_raw_columns():
    known = ~split_of(DATA, "item").held_out
    found = views(DATA, SPECS, {"item": known}, ["raw", "raw_cut", "stereotypes"])[1]
    raw, cut = (np.sort((found[name].items.raw[known] != 0).sum(axis=0)) for name in ("raw", "raw_cut"))
    assert len(cut) == found["stereotypes"].items.raw.shape[1] < len(raw)
    assert cut.tolist() == raw[-len(cut) :].tolist()
