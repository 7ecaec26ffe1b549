"""Each shop rule, in a batch and through the reader."""

from dataclasses import replace

import numpy as np
import pytest
from stereostore.ranking import train
from stereostore.store.rows import Shelf

from ranking.shops import bare, by_user, encoded, with_items
from stereostore import Reader, synthetic
from stereostore.config.model import Model
from stereostore.data import hash_ids
from stereostore.stereotypes import Definition, discover
from stereostore.store.bundle import Bundle

SNAPSHOT, ITEM_SPECS, USER_SPECS = synthetic.snapshot(300, 500, 4000)


@pytest.fixture(scope="module")
def data():
    return encoded(SNAPSHOT, ITEM_SPECS, USER_SPECS)


@pytest.fixture(scope="module")
def definition():
    return Definition(discover(ITEM_SPECS, SNAPSHOT.items), discover(USER_SPECS, SNAPSHOT.users))


@pytest.fixture(scope="module")
def plain(data):
    return train(data, Model())


@pytest.fixture
def served(plain, definition, tmp_path_factory):
    def serve(data, **settings):
        model = train(data, Model(**settings), reuse=plain)
        tables = model.lists(data.users)
        folder, ids = tmp_path_factory.mktemp("bundle"), np.array(data.items.ids.to_pylist())
        Bundle("release", definition, Shelf(data.items, hash_ids(data.items.ids)), model).save(folder)
        reader = Reader(folder)
        for new, table in enumerate(["recommendations", "new_item_recommendations"]):
            for row, items in enumerate(by_user(tables[table], data.users)[:8]):
                own, attributes = data.users.history.take(np.array([row])), SNAPSHOT.users[row : row + 1]
                found = reader.recommend(attributes, ids[own.items], ratings=own.ratings, new=bool(new))
                assert found.item_id.tolist() == ids[items].tolist()
        return tables

    return serve


def test_unavailable_items_are_in_no_table(data, served):
    available = np.arange(len(data.items)) % 4 == 0
    tables = served(with_items(data, available=available))
    assert all(len(lists) and available[lists.items].all() for lists in tables.values())
    assert len(tables["recommendations"]) == 10 * len(data.users)


@pytest.mark.parametrize("slots", [0, 3])
def test_a_list_holds_one_variant_of_a_product_and_none_of_a_seen_one(data, served, slots):
    variants = np.arange(len(data.items)) // 3
    variants[np.argsort(-data.items.counts)[:80]] = 0  # more variants than a user has candidates
    lists = served(with_items(data, variants=variants), new_item_slots=slots)["recommendations"]
    for row, items in enumerate(by_user(lists, data.users)):
        seen = variants[data.users.history.take(np.array([row])).items]
        assert len(set(variants[items]) - set(seen)) == 10


@pytest.mark.parametrize("length", [1, 150])
def test_list_length(data, served, length):
    tables = served(data, list_length=length)
    assert {len(items) for items in by_user(tables["recommendations"], data.users)} == {length}
    assert set(np.unique(tables["item_audiences"].items, return_counts=True)[1]) == {length}


def test_repeats_only_where_allowed(data, served):
    seen = data.users.history.matrix()
    never, allowed = (served(data, repeats=repeats)["recommendations"] for repeats in (False, True))
    assert seen[never.users, never.items].sum() == 0
    assert seen[allowed.users, allowed.items].sum() > len(data.users) / 2


def test_variety_makes_the_items_of_a_list_less_alike(data, plain, served):
    def likeness(lists):
        vectors = plain.known.retriever.content.toarray()[lists.items.reshape(-1, 10)]
        return (vectors @ vectors.transpose(0, 2, 1))[:, *np.triu_indices(10, 1)].mean()

    none, some, much = (likeness(served(data, variety=variety)["recommendations"]) for variety in (0, 0.3, 0.9))
    assert none > some > much


def test_the_cost_of_variety_is_reported(data, plain):
    model = train(data, Model(variety=0.8))
    cost = plain.validation["ndcg_at_10"] - model.validation["ndcg_at_10"]
    assert model.validation["variety_ndcg_cost"] == pytest.approx(cost)
    assert cost > 0
    assert any(f"costs {cost:.4f}" in note for note in model.notes)


def test_the_last_places_go_to_new_items(data, served):
    before, after = (served(data, new_item_slots=n)["recommendations"].items.reshape(-1, 10) for n in (0, 2))
    assert (after[:, :8] == before[:, :8]).all()
    assert (data.items.counts[after[:, 8:]] == 0).all()
    assert all(len(set(items)) == 10 for items in after)


def test_items_with_a_handful_of_interactions_count_as_new(data, served):
    tables = served(data, new_item_max_interactions=3)
    assert set(tables["item_audiences"].items) == set(np.flatnonzero(data.items.counts <= 3))
    assert set(data.items.counts[tables["new_item_recommendations"].items]) == {0, 1, 2, 3}
    for lists in tables.values():
        assert data.users.history.matrix()[lists.users, lists.items].sum() == 0


def test_a_one_star_review_is_seen_but_is_no_praise():
    """Twenty users hate item 0, and five like item 1. User 30 hates item 2, whose other users like item 3."""
    rows = [(user, 0, 1) for user in range(20)] + [(user, 1, 5) for user in range(20, 25)]
    rows += [(user, item, 5) for user in range(25, 29) for item in (2, 3)] + [(30, 2, 1)]
    data = bare(12, 32, [row[:2] for row in rows], rating=[float(row[2]) for row in rows])

    def listed(user, **settings):
        users = data.users.take(np.flatnonzero(user(data.users.history)))
        return data.items.ids.take(train(data, Model(**settings)).recommend(users).items).to_pylist()

    def stranger(history):
        return history.lengths == 0

    def critic(history):
        return history.matrix(history.ratings == 1)[:, [data.items.ids.index(2).as_py()]].sum(axis=1)

    assert (listed(stranger)[0], listed(critic)[0]) == (0, 3)
    assert (listed(stranger, liked_from=4)[0], listed(critic, liked_from=4)[0]) == (1, 1)
    assert 2 not in listed(critic, liked_from=4, repeats=True)


def test_no_list_offers_an_item_that_its_user_disliked(data, served):
    history, lists = data.users.history, served(data, liked_from=4, repeats=True)["recommendations"]
    assert history.matrix(history.ratings < 4)[lists.users, lists.items].sum() == 0


def test_an_interaction_of_no_weight_says_nothing_of_taste(data, plain):
    users = data.users.take(np.flatnonzero(data.users.history.lengths == 2))
    weightless = replace(users, history=replace(users.history, weights=users.history.weights * 0))
    assert not plain.known.retriever.candidates(weightless, 20).values["covisits.all"].any()
    assert plain.known.retriever.candidates(users, 20).values["covisits.all"].any()


def test_each_list_names_its_tier(data, served):
    lists = served(data, warm_from=5)["recommendations"]
    lengths = data.users.history.lengths[lists.users]
    assert (lists.tiers == np.select([lengths == 0, lengths < 5], ["first_screen", "few_shot"], "warm")).all()


def test_warm_users_can_be_handed_over(data, plain, served):
    settings, warm = {"warm_from": 5, "hand_over_warm": True}, data.users.history.lengths >= 5
    tables = served(data, **settings)
    assert set(tables["recommendations"].users) == set(np.flatnonzero(~warm))
    assert len(set(tables["new_item_recommendations"].users)) == len(data.users)
    assert (train(data, Model(**settings), reuse=plain).handed_over(data.users) == warm).all()
