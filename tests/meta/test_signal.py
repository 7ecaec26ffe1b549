import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from stereostore.ranking import Recommender, train
from stereostore.ranking.signals import meta

from stereostore.config.model import Model

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def recommender(dataset, small):
    return train(dataset, Model(meta=small))


def test_the_learners_are_validated_and_feed_the_ranker(recommender):
    figures = recommender.validation
    assert {f"meta_{name}_ndcg_at_10_shots_{k}" for name in ("maml", "prototypical") for k in (0, 5)} <= set(figures)
    assert figures["meta_maml_ndcg_at_10_shots_5"] > 0.3
    assert {"meta.maml", "meta.prototypical"} <= set(recommender.known.ranker.names)


def test_a_loaded_model_adapts_to_one_user_as_the_batch_did(recommender, dataset, tmp_path):
    recommender.save(tmp_path)
    loaded, lists = Recommender.load(tmp_path, dataset.items), recommender.recommend(dataset.users)
    batch = recommender.known.retriever.candidates(dataset.users, 24).values
    vectors = meta.user_context(recommender, dataset.users)
    for row in range(0, len(dataset.users), 20):
        user = dataset.users.take(np.array([row]))
        alone = loaded.known.retriever.candidates(user, 24).values
        for name in ("meta.maml", "meta.prototypical"):
            assert alone[name].any()
            np.testing.assert_array_equal(alone[name][0], batch[name][row])
        np.testing.assert_array_equal(loaded.recommend(user).items, lists.items[lists.users == row])
        for name, vector in meta.user_context(loaded, user).items():
            np.testing.assert_array_equal(vector[0], vectors[name][row])


def test_a_user_may_come_with_no_circle(recommender, dataset):
    user = replace(dataset.users.take(np.arange(1)), circle=None)
    assert len(recommender.recommend(user)) == 10
    assert not meta.user_context(recommender, user)["social"].any()


def test_vectors_have_a_row_for_each_item_and_nothing_has_one_for_each_user(recommender, dataset):
    shapes = {name: value.shape for name, value in meta.item_context(recommender).items()}
    assert shapes == {"embedding": (len(dataset.items), 8), "geographic": (len(dataset.items), 128)}
    users = len(dataset.users), np.count_nonzero(dataset.users.history.lengths)
    for table in recommender.known.retriever.tables["meta"].values():
        assert not set(users) & set(table.shape)
        assert table.dtype != dataset.users.keys.dtype


def test_by_default_there_is_no_meta_learner_and_torch_stays_unloaded():
    script = """
import sys
from stereostore import ranking, synthetic
from stereostore.config.model import Model
from stereostore.ranking.signals.meta import item_context
from stereostore.stereotypes import discover
data, *_ = synthetic.snapshot(60, 120, 600)
data = data.dataset(*(discover({}, table).encode(table) for table in (data.items, data.users)))
model = ranking.train(data, Model())
print(len(model.recommend(data.users)) > 0, item_context(model), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True {} False"
