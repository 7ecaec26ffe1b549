import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

pytest.importorskip("torch")

from shop import Shop
from stereostore.config.model import Model
from stereostore.data.splits import period_of
from stereostore.model import serialise
from stereostore.research.meta.lightgcn import LightGcn
from stereostore.research.meta.source import MetaRecommender, train_learners
from stereostore.research.served import context_tables, fit_served


@pytest.fixture(scope="module")
def model(dataset, small):
    return fit_served(replace(dataset, now=None), Model(meta=small))


def test_the_learners_are_validated_and_feed_the_ranker(model):
    figures = model.stages.validation
    assert {f"meta_{name}_ndcg_at_10_shots_{k}" for name in ("maml", "prototypical") for k in (0, 5)} <= set(figures)
    assert figures["meta_maml_ndcg_at_10_shots_5"] > 0.3
    assert {"meta.maml", "meta.prototypical"} <= set(model.stages.main.ranker.names)
    assert model.retriever.sources["meta"].retriever.sources["covisits"] is model.retriever.sources["covisits"]


def test_a_loaded_model_adapts_to_one_user_as_the_batch_did(model, dataset, tmp_path):
    serialise.write(tmp_path, model)
    loaded, users = serialise.read(tmp_path), dataset.users.take(np.arange(60))
    lists = model.recommend(users)
    for row in range(0, len(users), 10):
        alone = loaded.recommend(users.take(np.array([row])))
        np.testing.assert_array_equal(alone.items[0], lists.items[row])
        np.testing.assert_array_equal(alone.scores[0], lists.scores[row])
    assert loaded.recommend(replace(users.take(np.arange(1)), friends=None)).lengths == 10


def test_a_kept_model_keeps_its_learners(model, dataset):
    again = fit_served(replace(dataset, now=None), model.settings, reuse=model)
    assert again.retriever.sources["meta"].learners is model.retriever.sources["meta"].learners


def test_the_context_tables_have_a_row_for_each_item_and_user(model, dataset):
    ids = pa.array(np.arange(len(dataset.users)))
    tables = {name: pa.concat_tables(parts).to_pandas() for name, parts in context_tables(model, dataset, ids)}
    shapes = {column: np.stack(table[column]).shape for table in tables.values() for column in table.columns[2:]}
    assert shapes == {"geographic": (300, 128), "social": (320, 136)}
    lengths = np.linalg.norm(np.stack(tables["user_context"].embedding), axis=1)
    np.testing.assert_allclose(lengths, dataset.users.history.lengths > 0, atol=1e-5)


def test_the_learners_never_see_the_period_that_validates_the_ranker(dataset, small):
    settings, events = Model(meta=small.model_copy(update={"steps": 2}), horizon_days=0.2 / 86_400), dataset.events
    late = events.times >= dataset.now - period_of(dataset, settings)
    altered = replace(dataset, events=replace(events, items=np.where(late, 0, events.items))).where(late | ~late)
    assert 0 < late.mean() < 0.5
    weights = [train_learners(data, settings, lambda _: None)["maml"].weights for data in (dataset, altered)]
    np.testing.assert_equal(*weights)


@pytest.mark.parametrize("kind", [LightGcn, MetaRecommender])
def test_as_a_recommender_it_keeps_users_in_their_city(kind, dataset, small):
    users = dataset.users.take(np.flatnonzero(dataset.users.history.lengths > 2)[:40])
    fitted, allowed = kind.fit(replace(dataset, now=None), Model(meta=small)), np.arange(300) % 2 == 0
    items, city = fitted.recommend(users, 3, allowed).items, dataset.items.ids.to_numpy() % 5
    assert allowed[items].all()
    assert not np.take_along_axis(users.history.matrix().toarray(), items, axis=1).any()
    assert (city[items] == city[users.history.items[users.history.indptr[:-1]]][:, None]).mean() > 0.9


@pytest.mark.slow
def test_by_default_there_is_no_meta_learner_and_torch_stays_unloaded():
    script = """
import sys
from stereostore import synthetic
from stereostore.config.model import Model
from stereostore.research.served import context_tables, fit_served
data = synthetic.dataset(60, 120, 600)
print(list(context_tables(fit_served(data, Model()), data, None)), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] False"


@pytest.mark.slow
def test_a_night_publishes_the_contexts_and_the_figures(spark, tmp_path, small):
    shop = Shop(tmp_path, spark, users=300, interactions=3000, model={"meta": small.model_dump()})
    assert "meta_maml_ndcg_at_10_shots_5" in shop.run().validation
    assert len(shop.table("item_context").embedding[0]) == len(shop.table("user_context").social[0]) == 8
