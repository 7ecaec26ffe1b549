import shutil

import pandas as pd
import pytest

from stereostore import InputError, Reader
from stereostore.serving import lists


@pytest.fixture(scope="module")
def reader(restocked):
    return Reader(restocked.store)


CALLS = {
    "recommend": lambda reader, **options: reader.recommend({"age": 31}, ["item-7"], **options),
    "recommend_for": lambda reader, **options: reader.recommend_for("user-3", **options),
    "similar": lambda reader, **options: reader.similar("item-7", **options),
    "similar to metadata": lambda reader, **options: reader.similar({"activities": ["hiking"]}, **options),
}
FILTERS = [
    ({"where": {"Brand": ["BRAND-1", "brand-2", "no such brand"]}}, "brand in ['brand-1', 'brand-2']"),
    ({"where": {"brand": "only once"}}, "brand == 'Only Once'"),
    ({"where": {"price": {"min": "$390", "max": 400}}}, "390 <= price <= 400"),
    ({"where": {"activities": "hiking", "price": {"max": 50}}}, "hiking and price <= 50"),
    ({"where": {"brand": []}}, "index < 0"),
    ({"only": [f"item-{n}" for n in range(100, 130)], "exclude": {"item-101"}}, "100 <= index and index != 101"),
]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_filters_fill_the_list_with_what_passes_them_now(restocked, reader, call):
    items = restocked.source("items").query("item_id != 'arrival'")
    items["hiking"] = items.activities.map(lambda labels: "hiking" in labels)
    everything = call(reader, n=1000)
    assert len(everything) > 80
    assert not set(everything.item_id) & set(restocked.sold_out)
    assert everything.title.tolist() == items.set_index("item_id").title[everything.item_id].tolist()
    for options, condition in FILTERS:
        passing, found = set(items.query(condition).item_id) & set(everything.item_id), call(reader, **options)
        assert set(found.item_id) <= passing
        assert found["rank"].tolist() == list(range(1, min(len(passing), 10) + 1)), condition
    for n in 1, 10, 50:
        assert call(reader, n=n).item_id.tolist() == everything.item_id[:n].tolist()


def test_a_reader_with_only_the_files_also_leaves_out_what_has_sold_out(restocked, reader, tmp_path):
    shutil.copytree(restocked.store / "bundles", tmp_path / "bundles")
    assert Reader(tmp_path).recommend(n=1000).item_id.tolist() == reader.recommend(n=1000).item_id.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda reader: reader.recommend(where="brand = 'a'"), "`where` is a dict"),
        (lambda reader: reader.recommend(where={"colour": "red"}), "It can on: activities, brand, price, tags"),
        (lambda reader: reader.recommend(where={"price": [1, 2]}), "takes a range"),
        (lambda reader: reader.recommend(where={"price": {"max": "dear"}}), "cannot read 'dear'"),
        (lambda reader: reader.recommend(where={"brand": None}), "not None"),
        (lambda reader: reader.recommend(only="item-7"), "`only` as a list"),
        (lambda reader: reader.similar("nothing"), "lacks 1 of these items, such as nothing"),
        (lambda reader: reader.similar(["item-7"]), "a text or an integer"),
        (lambda reader: reader.audience({"brandd": "a"}), "Did you mean 'brand'"),
        (lambda reader: reader.audience("item-7", n=1.5), "whole number"),
        (lambda reader: reader.rank([{}], "user-3", ["item-7"]), "their own history"),
    ],
)
def test_a_bad_argument_is_named(reader, call, message):
    with pytest.raises(InputError, match=message):
        call(reader)


def test_similar_items_on_demand_equal_the_batchs(trained):
    reader = Reader(trained.store)
    for item, published in list(trained.table("similar_items").groupby("item_id"))[:10]:
        found = reader.similar(item)
        assert found.item_id.tolist() == published.similar_item_id.tolist()
        assert found.score.tolist() == published.score.tolist()


def test_an_item_that_came_after_the_model_goes_by_its_coordinates(restocked, reader):
    metadata = restocked.source("items").query("item_id == 'arrival'")
    for call in reader.similar, reader.audience:
        pd.testing.assert_frame_equal(call("arrival"), call(metadata))
    assert "item-20" in reader.similar("arrival", n=3).item_id.tolist()


@pytest.mark.parametrize("candidates", [5000, 100])
def test_an_item_that_arrives_at_noon_finds_its_audience(trained, candidates, monkeypatch):
    monkeypatch.setattr(lists, "AUDIENCE_CANDIDATES", candidates)
    reader, clubs = Reader(trained.store), trained.source("users").set_index("user_id").club
    tent = {"activities": ["camping", "hiking", "climbing"], "tags": ["tag-0", "tag-1"]}
    found = reader.audience(tent, n=40)
    assert found["rank"].tolist() == list(range(1, 41))
    assert found.score.is_monotonic_decreasing
    assert (clubs[found.user_id] == "camping").mean() > 3 * (clubs == "camping").mean()
    pd.testing.assert_frame_equal(reader.audience(tent, n=5), found[:5])


def test_an_audience_leaves_out_those_who_have_had_the_item(restocked, reader):
    log = restocked.source("interactions")
    item = log.item_id.mode()[0]
    everyone = set(restocked.source("users").user_id)
    assert set(reader.audience(item, n=1000).user_id) == everyone - set(log.user_id[log.item_id == item])


def test_items_that_arrive_at_noon_are_ranked_for_a_user(trained):
    reader = Reader(trained.store)
    arrivals = [
        {"item_id": "racket", "activities": ["tennis", "football"], "tags": ["tag-15"]},
        {"item_id": "tent", "activities": ["camping", "hiking"], "tags": ["tag-0"]},
    ]
    for place, arrival in enumerate(arrivals):
        fan, history = reader.audience(arrival).user_id[0], reader.similar(arrival).item_id
        for found in reader.rank(arrivals, fan), reader.rank(pd.DataFrame(arrivals), history=history):
            assert (found.index[0], found.item_id.iloc[0], found["rank"].tolist()) == (
                place,
                arrival["item_id"],
                [1, 2],
            )


def test_explain_names_the_users_items_and_the_rule_that_bars_one(restocked, reader):
    log = restocked.source("interactions")
    user = log.user_id.mode()[0]
    own = set(log.item_id[log.user_id == user])
    first = reader.recommend_for(user).iloc[0]
    lines = restocked.explain(first.item_id, user)
    assert lines[0].startswith(f"Item {first.item_id} ")
    assert "is number 1 of this user's recommendations" in lines[0]
    [because] = [line for line in lines if line.startswith("It goes with their items")]
    named = {word.strip(',."') for word in because.split() if word.startswith("item-")}
    assert named
    assert named <= own
    assert not [line for line in lines if "friend" in line]
    assert "the user has had it" in reader.why(user, min(own - set(restocked.sold_out)))[0]
    assert "it is not available" in reader.why(user, restocked.sold_out[0])[0]
