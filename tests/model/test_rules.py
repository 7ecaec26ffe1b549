"""Each of the shop's rules, under rankers that were trained without it."""

import numpy as np
import pytest

from model.shops import alone, assert_same, had, served, shop, trained, visitors, with_items
from stereostore.config.model import Model
from stereostore.model import TIERS, TwoStage
from stereostore.model.explanation import explain
from stereostore.pipeline.lists import _notes

DATA = shop()
ITEMS = np.arange(len(DATA.items))
USERS = DATA.users.take(np.arange(120))


def fitted(data=DATA, **settings):
    """A user who is asked about alone, as the reader does, must get the batch's lists under any rule."""
    model = TwoStage.fit(data, Model(**settings), reuse=trained("shop")[1])
    for new in False, True:
        lists = model.recommend(USERS.take(np.arange(20)), new=new)
        for row in 3, 19:
            assert_same(model.recommend(alone(USERS, row), new=new), lists.take([row]))
    return model


def test_unavailable_items_are_in_no_table():
    available = ITEMS % 4 == 0
    main, new, audiences = served(fitted(with_items(DATA, available=available)), USERS)
    assert all(lists.lengths.all() and available[lists.items[lists.items >= 0]].all() for lists in (main, new))
    assert (main.lengths == 10).all()
    assert len(audiences.items) == np.count_nonzero(available & (DATA.counts == 0))


@pytest.mark.parametrize("slots", [0, 3])
def test_a_list_holds_one_variant_of_a_product_and_none_of_a_seen_one(slots):
    variants = ITEMS // 3
    variants[np.argsort(-DATA.counts)[:120]] = 0  # more variants than a user has candidates
    lists = fitted(with_items(DATA, variants=variants), new_item_slots=slots).recommend(USERS)
    assert (lists.lengths == 10).all()
    for items, seen in zip(lists.items, np.split(USERS.history.items, USERS.history.indptr[1:-1]), strict=True):
        assert len(set(variants[items]) - set(variants[seen])) == 10


@pytest.mark.parametrize(
    "settings", [{}, {"variety": 0.5}, {"new_item_slots": 3}, {"variety": 1, "new_item_slots": 20}]
)
def test_a_longer_list_starts_with_the_shorter_one_under_any_rule(settings):
    model, users = fitted(with_items(DATA, variants=ITEMS // 2), **settings), USERS.take(np.arange(12))
    longest = model.recommend(users, len(ITEMS))
    assert longest.lengths.tolist() == [len(set(ITEMS // 2) - set(row.indices // 2)) for row in model.barred(users)]
    for n in 2, 9, 10, 11, 90:
        assert_same(model.recommend(users, n), longest.first(n))


@pytest.mark.parametrize("length", [1, 110])
def test_list_length(length):
    main, _, audiences = served(fitted(list_length=length), USERS)
    assert set(main.lengths) == set(audiences.lengths) == {length}


def test_an_audience_has_a_length_of_its_own():
    main, _, audiences = served(fitted(audience_length=60), USERS)
    assert (set(main.lengths), set(audiences.lengths)) == ({10}, {60})


def test_repeats_only_where_allowed():
    never, allowed = (had(USERS, fitted(repeats=repeats).recommend(USERS)).sum() for repeats in (False, True))
    assert never == 0
    assert allowed > len(USERS) / 2


def test_no_list_offers_an_item_that_its_user_disliked():
    lists, history = fitted(liked_from=4, repeats=True).recommend(USERS, 100), USERS.history
    assert had(USERS, lists).any()
    assert not np.take_along_axis(history.matrix(history.ratings < 4).toarray(), lists.items, 1).any()


def test_variety_makes_the_items_of_a_list_less_alike():
    def likeness(model):
        vectors = model.content.matrix.toarray()[model.recommend(USERS).items]
        return (vectors @ vectors.transpose(0, 2, 1))[:, *np.triu_indices(10, 1)].mean()

    none, some, much = (likeness(fitted(variety=variety)) for variety in (0, 0.3, 0.9))
    assert none > some > much


def test_the_cost_of_variety_is_reported():
    data = shop(150, 90, 900)
    plain, varied = (TwoStage.fit(data, Model(variety=one)) for one in (0, 0.8))
    cost = varied.stages.validation["variety_ndcg_cost"]
    assert 0 < cost == pytest.approx(plain.stages.validation["ndcg_at_10"] - varied.stages.validation["ndcg_at_10"])
    assert any(f"costs {cost:.4f}" in note for note in _notes(varied, data))


def test_the_last_places_go_to_new_items():
    before, after = (fitted(new_item_slots=slots).recommend(USERS).items for slots in (0, 2))
    assert (after[:, :8] == before[:, :8]).all()
    assert not DATA.counts[after[:, 8:]].any()
    assert (np.diff(np.sort(after)) > 0).all()


def test_items_with_a_handful_of_interactions_count_as_new():
    _, new, audiences = served(fitted(new_item_max_interactions=3), DATA.users)
    pool = np.flatnonzero(DATA.counts <= 3)
    assert audiences.lengths.tolist() == [10] * len(pool)
    assert set(DATA.counts[new.items].ravel()) == {0, 1, 2, 3}
    assert not had(DATA.users, new).any()
    assert not DATA.users.history.matrix().toarray()[audiences.items, pool[:, None]].any()


def test_tiers_follow_warm_from_and_warm_users_can_be_handed_over():
    model, lengths = fitted(warm_from=5, hand_over_warm=True), USERS.history.lengths
    tiers = np.select([lengths == 0, lengths < 5], ["first_screen", "few_shot"], "warm")
    assert (np.array(TIERS)[model.tiers(USERS)] == tiers).all()
    main, new, _ = served(model, USERS)
    assert (model.handed_over(USERS) == (lengths >= 5)).all()
    assert (main.lengths == 10 * (lengths < 5)).all()
    assert (new.lengths == 10).all()


def test_an_explanation_names_the_rule_that_bars_an_item():
    model = fitted(with_items(DATA, variants=ITEMS // 2, available=ITEMS != 9))
    user = visitors(DATA, [[0]])
    first = next(item for item in model.recommend(user).items[0] if DATA.counts[item] and item != 8)
    assert {item: explain(model, user, item).rule for item in (0, 1, 9, first, first ^ 1)} == {
        0: "the user has had it",
        1: "the user has had a variant of it",
        9: "it is not available",
        first: None,
        first ^ 1: "a variant of it is in the list",
    }
    assert explain(model, user, first, new=True).rule == "it is not new"
