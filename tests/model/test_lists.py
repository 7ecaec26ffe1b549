"""The whole model, on a shop with times, one without, and towns with places and friends."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from model.shops import GROUPS, alone, arrays_in, assert_same, had, served, shop, towns, trained, visitors
from stereostore.config.model import Model
from stereostore.data import Features
from stereostore.errors import InputError, SetupError
from stereostore.model import TIERS, TwoStage, batch, compute, retrieval, serialise
from stereostore.model.explanation import explain
from stereostore.model.retrieval import VOTES
from stereostore.model.stage import RANKER
from stereostore.model.validation import NEIGHBOURS, POPULARITY, Validation


@pytest.fixture(scope="module", params=["shop", "untimed", "towns"])
def night(request):
    data, model = trained(request.param)
    return data, model, served(model, data.users)


def test_every_user_gets_ten_unseen_items_best_first(night):
    data, _, (main, new, _) = night
    for lists in main, new:
        assert (lists.lengths == 10).all()
        assert (np.diff(lists.scores) <= 0).all()
        assert (np.diff(np.sort(lists.items)) > 0).all()
        assert not had(data.users, lists).any()
    assert not data.counts[new.items].any()


def test_a_saved_model_gives_one_user_the_batchs_list_to_the_last_bit(night, tmp_path):
    data, model, (main, new, _) = night
    serialise.write(tmp_path, model)
    loaded = serialise.read(tmp_path)
    assert (loaded.stages.validation, loaded.settings) == (model.stages.validation, model.settings)
    for row in range(0, len(data.users), 29):
        assert_same(loaded.recommend(alone(data.users, row)), main.take([row]))
        assert_same(loaded.recommend(alone(data.users, row), new=True), new.take([row]))


def test_training_repeats_itself_on_any_number_of_threads(monkeypatch):
    data, model = trained("towns")
    monkeypatch.setattr(compute, "THREADS", compute.THREADS + 3)
    monkeypatch.setattr(compute, "BLOCK_PRODUCTS", 20_000)
    with threadpool_limits(3):
        again = TwoStage.fit(data, Model())
    assert again.stages.validation == model.stages.validation
    for ours, theirs in zip(served(again, data.users), served(model, data.users), strict=True):
        assert_same(ours, theirs)


def test_neither_reuse_nor_the_size_of_the_parts_changes_a_list_or_an_audience(night, monkeypatch):
    data, model, tables = night
    monkeypatch.setattr(batch, "PART_ROWS", (150, 150))
    monkeypatch.setattr(retrieval, "BLOCK_ROWS", 7000)
    for ours, theirs in zip(served(TwoStage.fit(data, Model(), reuse=model), data.users), tables, strict=True):
        assert_same(ours, theirs)


def test_kept_rankers_serve_another_catalogue_but_not_one_that_lacks_their_inputs():
    data, model = trained("towns")
    other = towns(240, 200, seed=1)
    refreshed = TwoStage.fit(other, Model(), reuse=model)
    assert refreshed.stages.main.ranker is model.stages.main.ranker
    assert (refreshed.recommend(other.users).lengths == 10).all()
    with pytest.raises(SetupError, match="no longer gives"):
        TwoStage.fit(replace(data, users=replace(data.users, friends=None)), Model(), reuse=model)


def test_kept_rankers_give_a_longer_list_that_starts_as_it_did(night):
    data, model, _ = night
    longer = TwoStage.fit(data, Model(list_length=30), reuse=model).recommend(data.users)
    assert (longer.lengths == 30).all()
    assert_same(longer.first(10), model.recommend(data.users))


def test_the_model_holds_nothing_of_any_user():
    data, model = trained("towns")
    sizes = {len(data.users), len(data.users) + 1, np.count_nonzero(data.users.history.lengths)}
    assert not [one for one in arrays_in(model) if sizes & set(one.shape) or one.dtype == np.uint64]


def test_the_lists_beat_popularity_on_validation(night):
    figures = night[1].stages.validation
    assert all(re.fullmatch(r"\w+", name) and np.isfinite(value) for name, value in figures.items())
    assert figures["validation_users"] > 10
    assert figures["ndcg_at_10"] > 1.5 * figures["popularity_ndcg_at_10"]
    assert figures["lift"] == pytest.approx(figures["ndcg_at_10"] / figures["popularity_ndcg_at_10"])


def test_the_lists_of_new_items_beat_popularity_on_held_out_items():
    figures = trained("untimed")[1].stages.validation
    assert figures["new_item_ndcg_at_10"] > 1.5 * figures["new_item_popularity_ndcg_at_10"]


def test_the_ranker_reads_the_sources_that_an_early_cut_could_not_fit(night):
    """On a short log, the earliest cuts have next to no past."""
    model = night[1]
    read = {name.partition(".")[0] for name in model.stages.main.ranker.names}
    assert read >= set(model.retriever.sources) - {"ridge"}


def test_a_longer_list_starts_with_the_shorter_one(night):
    data, model, (main, new, _) = night
    rows = np.arange(0, len(data.users), 20)
    users = data.users.take(rows)
    longest = model.recommend(users, 10**6)
    assert (longest.lengths == len(data.items) - users.history.lengths).all()
    assert_same(longest.first(10), main.take(rows))
    assert_same(model.recommend(users, 3, new=True), new.take(rows).first(3))
    for n in 3, 130:
        assert_same(model.recommend(users, n), longest.first(n))
    with pytest.raises(InputError, match="length"):
        model.recommend(users, 0)


@pytest.mark.parametrize("size", [0, 4, 25])
def test_a_filter_still_fills_the_list(night, size):
    data, model, _ = night
    users, allowed = data.users.take(np.arange(60)), np.zeros(len(data.items), bool)
    allowed[np.argsort(data.counts + 99 * (data.counts == 0))[:size]] = True
    lists = model.recommend(users, 10, allowed)
    assert allowed[lists.items[lists.items >= 0]].all()
    assert (lists.lengths == (size - users.history.matrix() @ allowed).clip(max=10)).all()


def test_users_with_no_visit_get_places_in_their_friends_town():
    data, model = trained("towns")
    features, friends = data.users.features, data.users.friends
    known = (data.users.history.lengths > 0) | features.points.any(axis=1) | (np.diff(features.raw.indptr) > 0)
    rows = np.flatnonzero(~known & (np.diff(friends.links.indptr) > 3))
    assert np.mean(model.recommend(data.users.take(rows)).items % GROUPS == rows[:, None] % GROUPS) > 0.7


@pytest.mark.parametrize(("allowed", "other"), [("raw", "stereotypes"), ("stereotypes", "raw")])
def test_the_lists_use_only_the_features_allowed(allowed, other):
    data = shop(150, 90, 700)

    def shuffled(side):
        matrices = {allowed: getattr(side.features, allowed), other: getattr(side.features, other)[::-1]}
        return replace(side, features=Features(**matrices))

    def listed(data, features):
        return TwoStage.fit(data, Model(features=features)).recommend(data.users).items.tolist()

    changed = replace(data, items=shuffled(data.items), users=shuffled(data.users))
    assert listed(data, allowed) == listed(changed, allowed)
    assert listed(data, "both") != listed(changed, "both")


def test_explanations_add_up_to_the_differences_between_scores(night):
    data, model, _ = night
    main = replace(model.stages.main, models=(RANKER,) * len(TIERS))
    model, user = replace(model, stages=replace(model.stages, main=main)), alone(data.users, 7)
    lists = model.recommend(user, 5)
    shares = [dict(explain(model, user, item).shares) for item in lists.items[0]]
    assert np.ptp(lists.scores[0] - [sum(one.values()) for one in shares]) < 1e-3
    labels = {source.LABEL for source in model.retriever.sources.values()}
    assert len(set(shares[0]) - labels) <= 1 < len(shares[0])


def test_an_explanation_names_the_users_own_items_behind_it():
    data, model = trained("towns")
    user, nobody = visitors(data, [[1, 2, 1 + GROUPS]]), visitors(data, [[]])
    assert set(explain(model, user, 1 + 2 * GROUPS).because) == {1, 1 + GROUPS}
    assert explain(model, user, len(data.items) - GROUPS + 2, new=True).because.tolist() == [2]
    assert explain(model, nobody, 5).because.tolist() == []


def test_a_simple_model_serves_where_it_clearly_wins_and_users_are_warm_where_neighbours_catch_up():
    lengths, noise = np.repeat([0, 1, 2, 4, 8, 16, 32], 100), np.random.default_rng(0).normal(0, 0.02, 700)
    ndcg = {
        RANKER: np.full(700, 0.3),
        VOTES: np.where(lengths == 0, 0.35, 0.1) + noise,
        NEIGHBOURS: np.where(lengths >= 8, 0.295, 0.2) + noise,
        POPULARITY: np.full(700, 0.1),
    }
    on_one_item = Validation({name: sp.csr_array(one[:, None]) for name, one in ndcg.items()}, lengths, np.arange(700))
    assert on_one_item.choose(lengths == 0) == RANKER  # a lead that one lucky item made will not last
    validation = replace(on_one_item, earned={name: sp.csr_array(np.diag(one)) for name, one in ndcg.items()})
    assert [validation.choose(among) for among in (lengths == 0, lengths > 0)] == [VOTES, RANKER]
    assert validation.warm_from() == 8


def test_importing_loads_no_heavy_library():
    code = "import sys, stereostore.model; print(sorted({'xgboost', 'sklearn', 'torch', 'pyspark'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
