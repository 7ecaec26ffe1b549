import re
import subprocess
import sys
from dataclasses import astuple, replace

import numpy as np
import pytest
import scipy.sparse as sp
from stereostore.ranking import Recommender, lists, train
from stereostore.ranking.budget import Budget
from stereostore.ranking.episodes import Stager, unit_content
from stereostore.ranking.validation import Trial

from ranking.shops import by_user, shop, travellers
from stereostore.config.model import Model
from stereostore.data import Circle, Features
from stereostore.errors import InputError

EXACT, LARGE = Model(), Model(ranked_rows=1)


@pytest.fixture(
    scope="module",
    params=[(kind, path) for kind in ("shop", "towns") for path in (EXACT, LARGE)],
    ids=["shop", "large shop", "towns", "large towns"],
)
def trained(request):
    kind, settings = request.param
    data = shop(600, 700, 6000) if kind == "shop" else travellers()[0]
    model = train(data, settings)
    assert model.budget.exact == (settings is EXACT)
    return data, model, model.lists(data.users)


def assert_same(ours, theirs):
    for mine, other in zip(astuple(ours), astuple(theirs), strict=True):
        np.testing.assert_array_equal(mine, other)


def alone(users, row):
    """As the reader builds a user: with their own friends only, in another order."""
    user = users.take(np.array([row]))
    if user.circle is None:
        return user
    friends = user.circle.links.indices[::-1]
    circle = Circle(sp.csr_array(np.ones((1, len(friends)), np.float32)), user.circle.items[friends])
    return replace(user, circle=circle if len(friends) else None)


def test_every_user_gets_ten_unseen_items_best_first(trained):
    data, _, tables = trained
    for name in "recommendations", "new_item_recommendations":
        found = tables[name]
        assert (found.ranks.reshape(len(data.users), 10) == np.arange(1, 11)).all()
        assert (np.diff(found.scores.reshape(-1, 10)) <= 0).all()
        assert all(len(set(items)) == 10 for items in found.items.reshape(-1, 10))
        assert data.users.history.matrix()[found.users, found.items].sum() == 0
    assert set(tables["item_audiences"].items) == set(np.flatnonzero(data.items.counts == 0))


def test_a_saved_model_gives_one_user_the_batchs_list_to_the_last_bit(trained, tmp_path):
    data, model, tables = trained
    model.save(tmp_path)
    loaded = Recommender.load(tmp_path, data.items)
    assert (loaded.validation, loaded.notes, loaded.settings) == (model.validation, model.notes, model.settings)
    everyone = model.known.retriever.candidates(data.users, 24)
    for row in range(0, len(data.users), 17):
        user = alone(data.users, row)
        for name, values in loaded.known.retriever.candidates(user, 24).values.items():
            np.testing.assert_array_equal(values[0], everyone.values[name][row], name)
        for name, own in ("recommendations", loaded.recommend), ("new_item_recommendations", loaded.recommend_new):
            found, batch = own(user), tables[name]
            assert found.items.tolist() == batch.items[batch.users == row].tolist()
            assert found.scores.tolist() == batch.scores[batch.users == row].tolist()


def test_audiences_of_batches_merge_into_that_of_all(trained, monkeypatch):
    data, model, tables = trained
    monkeypatch.setattr(lists, "MAX_PENDING", 10)
    merged = lists.Audiences(np.full(len(data.users), ""), data.users.keys, 10)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(data.users)), 3):
        part = model.lists(data.users.take(rows))["item_audiences"]
        merged.add(rows[part.users], part.items[:, None], part.scores[:, None])
    assert_same(replace(merged.result(), tiers=None), replace(tables["item_audiences"], tiers=None))


def test_training_repeats_itself_and_reuse_changes_nothing(trained):
    data, model, tables = trained
    for again in train(data, model.settings), train(data, model.settings, reuse=model):
        assert again.validation == model.validation
        for name, found in again.lists(data.users).items():
            assert_same(found, tables[name])


def test_reuse_serves_another_catalogue(trained):
    data, model, _ = trained
    other = travellers(300, 200, seed=1)[0] if data.users.circle else shop(200, 90, 700, seed=1)
    refreshed = train(other, model.settings, reuse=model)
    assert refreshed.known.ranker is model.known.ranker
    assert len(refreshed.recommend(other.users)) == 10 * len(other.users)


def test_the_bundle_holds_nothing_of_any_user(trained, tmp_path):
    data, model, _ = trained
    more = replace(data, users=data.users.take(np.arange(len(data.users) - 23)))  # a count that nothing else has
    train(more, model.settings, reuse=model).save(tmp_path)
    sizes = {len(more.users), len(more.users) + 1, np.count_nonzero(more.users.history.lengths)}
    for path in tmp_path.glob("*.npy"):
        array = np.load(path, allow_pickle=False)
        assert array.dtype != np.uint64
        assert not sizes & set(array.shape)


def test_the_lists_beat_popularity_on_validation(trained):
    figures = trained[1].validation
    assert all(re.fullmatch(r"\w+", name) and np.isfinite(value) for name, value in figures.items())
    assert figures["validation_users"] > 30
    for prefix in "", "few_shot_", "new_item_":
        assert figures[f"{prefix}ndcg_at_10"] > 1.5 * figures[f"{prefix}popularity_ndcg_at_10"]


def test_explanations_add_up_to_the_differences_between_scores(trained):
    data, model, _ = trained
    stage = replace(model.known, models=["ranker"] * 3)
    model, user = replace(model, known=stage), data.users.take(np.flatnonzero(data.users.history.lengths == 4)[:1])
    found = model.recommend(user)
    reasons = [dict(model.explain(user, item)) for item in found.items]
    assert np.ptp(found.scores - [sum(reason.values()) for reason in reasons]) < 1e-4
    assert "had by the users who had the same items" in reasons[0]
    assert "predicted popularity" in dict(model.explain(user, model.recommend_new(user).items[0], new=True))


def test_a_shorter_list_is_the_start_of_the_usual_one(trained):
    data, model, tables = trained
    assert (
        model.recommend(data.users, 3).items.reshape(-1, 3) == tables["recommendations"].items.reshape(-1, 10)[:, :3]
    ).all()
    with pytest.raises(InputError, match="length"):
        model.recommend(data.users, 0)


@pytest.mark.parametrize("settings", [EXACT, LARGE])
def test_users_with_no_visit_get_places_in_their_friends_town(settings):
    data, ids = travellers()
    rows = np.flatnonzero((data.users.history.lengths == 0) & (ids % 3 > 0) & (ids < 395))
    found = train(data, settings).recommend(data.users.take(rows))
    assert np.mean(data.items.ids.to_numpy()[found.items] % 8 == ids[rows][found.users] % 8) > 0.9


@pytest.mark.parametrize(("allowed", "other"), [("raw", "stereotypes"), ("stereotypes", "raw")])
def test_the_lists_use_only_the_features_allowed(allowed, other):
    data = shop(150, 90, 700)

    def shuffled(side):
        matrices = {allowed: getattr(side.features, allowed), other: getattr(side.features, other)[::-1]}
        return replace(side, features=Features(**matrices))

    changed = replace(data, items=shuffled(data.items), users=shuffled(data.users))

    def listed(data, features):
        return by_user(train(data, Model(features=features)).recommend(data.users), data.users)

    assert listed(data, allowed) == listed(changed, allowed)
    assert listed(data, "both") != listed(changed, "both")


@pytest.mark.parametrize("staging", ["new_users", "new_items"])
def test_what_an_episode_hides_reaches_no_signal(staging):
    data = shop()
    episodes = getattr(Stager(data, unit_content(data, EXACT)[0], EXACT, Budget.of(data, EXACT)), staging)(1, 10_000)
    assert episodes.truth.multiply(episodes.users.history.matrix()).nnz == 0
    tables = episodes.retriever.tables
    if staging == "new_users":
        _, first = np.unique(episodes.users.keys, return_index=True)
        assert (tables["popularity"]["users"] == data.items.counts - episodes.truth[first].sum(axis=0)).all()
    else:
        assert set(episodes.truth.indices) == set(episodes.retriever.pool)
        assert tables["ridge"]["neighbours"][:, episodes.retriever.pool].nnz == 0


def test_a_simple_model_serves_where_it_clearly_wins_and_the_handover_is_where_neighbours_catch_up():
    lengths, noise = np.repeat([0, 1, 2, 4, 8, 16, 32], 100), np.random.default_rng(0).normal(0, 0.02, 700)
    ndcg = {
        "ranker": np.full(700, 0.3),
        "popularity": np.where(lengths == 0, 0.35, 0.1) + noise,
        "neighbours": np.where(lengths >= 8, 0.295, 0.2) + noise,
    }
    trial = Trial(ndcg, ndcg, ndcg["popularity"], lengths, 100)
    assert [trial.choose(among) for among in (lengths == 0, lengths > 0)] == ["popularity", "ranker"]
    assert trial.warm_from() == 8


def test_importing_loads_no_heavy_library():
    code = "import sys, stereostore.ranking; print(sorted({'xgboost', 'sklearn', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
