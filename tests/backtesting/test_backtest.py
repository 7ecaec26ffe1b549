import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stereostore
from shop import Shop
from stereostore.backtesting import summary
from stereostore.backtesting.baselines import BuyAgain, ItemNeighbours, RecentPopularity
from stereostore.backtesting.run import backtest
from stereostore.config.model import Model
from stereostore.data.splits import DAY
from stereostore.errors import SetupError
from stereostore.snapshot import Snapshot
from stereostore.spark import compute
from stereostore.stereotypes import Encoder
from stores import opened

START = 1_704_067_200  # 2024-01-01


def dataset(users, items, days, size=(90, 60), timed=True):
    log = pa.table({"user_id": users, "item_id": items, "time": START + np.asarray(days) * DAY})
    data = Snapshot.of(pa.table({"id": np.arange(size[1])}), pa.table({"id": np.arange(size[0])}), log, timed=timed)
    return data.dataset(Encoder({}).encode(data.items), Encoder({}).encode(data.users))


def fashions(seed=0):
    """Users, items and days. Every ten days another six items are in fashion."""
    random = np.random.default_rng(seed)
    days = random.uniform(0, 100, 1500)
    return random.integers(90, size=1500), (days // 10).astype(int) * 6 + random.integers(6, size=1500), days


def ids(data, lists):
    return data.items.ids.to_numpy()[lists.items]


def test_recent_popularity_finds_the_logs_own_pace():
    data = dataset(*fashions())
    newcomer = data.as_of(START).users.take(np.arange(1))
    assert set(ids(data, RecentPopularity.fit(data, Model(horizon_days=3)).recommend(newcomer, 6))[0]) == {
        *range(54, 60)
    }


def test_item_neighbours_stay_in_a_users_group_and_buy_again_starts_with_the_favourite():
    random = np.random.default_rng(0)
    users = np.r_[random.integers(90, size=500), np.repeat(np.arange(90), 5)]
    items = np.r_[random.integers(20, size=500) * 3 + users[:500] % 3, users[500:] % 60]
    data = dataset(users, items, random.uniform(0, 100, len(users)))
    history = data.users.history
    group = data.items.ids.to_numpy()[history.items[history.indptr[:-1]]] % 3
    assert (ids(data, ItemNeighbours.fit(data, Model()).recommend(data.users, 3)) % 3 == group[:, None]).all()
    first = BuyAgain.fit(data, Model(repeats=True)).recommend(data.users, 3).items[:, 0]
    assert (first == history.matrix(history.counts).argmax(axis=1)).mean() > 0.9


@pytest.mark.parametrize("kind", [RecentPopularity, ItemNeighbours, BuyAgain])
def test_a_baseline_fills_its_lists_with_allowed_unseen_items(kind):
    data, allowed = dataset(*fashions()), np.arange(60) % 4 == 0
    model = kind.fit(data, Model())
    for row, seen in zip(
        model.recommend(data.users, 20, allowed).items, data.users.history.matrix().toarray(), strict=True
    ):
        assert sorted(row[row >= 0]) == np.flatnonzero(allowed & (seen == 0)).tolist()
    assert model.recommend(data.users.take(np.arange(0)), 5).items.shape == (0, 5)


def test_the_report_has_every_period_model_and_slice(tmp_path):
    found = backtest(dataset(*fashions()), Model(repeats=True), tmp_path / "out", horizon_days=4)
    results = pd.read_csv(tmp_path / "out" / "backtest.csv")
    pd.testing.assert_frame_equal(results, found.results)
    assert list(results) == ["cut", "model", "slice", "metric", "value"]
    assert set(results.model) == {"stereostore", "recent_popularity", "item_neighbours", "buy_again"}
    assert (pd.to_datetime(results.cut.drop_duplicates()).diff().dropna() == pd.Timedelta(days=4)).tolist() == [
        True
    ] * 2
    values = results.pivot_table("value", ["cut", "model", "slice"], "metric")
    for _, part in values.groupby(["cut", "model"]):
        users = part.droplevel([0, 1]).drop(["all", "new_items"], errors="ignore")
        assert np.average(users.ndcg_at_10, weights=users.users) == pytest.approx(part.ndcg_at_10.iloc[0])
    assert values.xs("recent_popularity", level=1).xs("all", level=1).ndcg_at_10.max() > 0.4
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert re.search('class="verdict">(.*?)</div>', page)[1].count("<p>") == len(found.verdict.splitlines()) == 3


def test_nothing_after_the_period_changes_a_figure(tmp_path):
    users, items, days = fashions()
    others = (
        dataset(users, np.where(days >= 59, 59 - items, items), days),
        dataset(*(one[days < 70] for one in fashions())),
    )
    first, *rest = (
        backtest(data, Model(), tmp_path, at=START + 55 * DAY, horizon_days=4).results
        for data in (dataset(users, items, days), *others)
    )
    assert set(first.cut) == {"2024-02-25T00:00:00Z"}
    for results in rest:
        pd.testing.assert_frame_equal(results, first)


def test_what_cannot_be_cut_is_refused_and_an_earlier_report_is_kept(tmp_path):
    data = dataset(*fashions())
    (tmp_path / "backtest.csv").write_text("earlier")
    for timeless in replace(data, now=None), dataset([1, 2], [1, 2], [5, 5]):
        with pytest.raises(SetupError, match="needs real times"):
            backtest(timeless, Model(), tmp_path)
    with pytest.raises(SetupError, match="runs from 2024-01-01"):
        backtest(data, Model(), tmp_path, at=START + 200 * DAY)
    with pytest.raises(SetupError, match="nothing to score"):
        backtest(data, Model(), tmp_path, horizon_days=500)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("backtest.csv", "earlier")]


def test_the_lifts_error_matches_the_spread_of_repeated_samples():
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        theirs = random.random(300)
        values = np.r_[1.2 * theirs + random.normal(0, 0.2, 300), theirs]
        models = np.repeat([summary.SERVED, summary.POPULARITY], 300)
        found.append(
            summary.lift(pd.DataFrame({"model": models, "user": np.r_[:300, :300], "ndcg_at_10": values}))[1:3]
        )
    ratios, errors = np.transpose(found)
    assert ratios.mean() == pytest.approx(1.2, abs=0.01)
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.2)


@pytest.mark.slow
def test_both_commands_read_a_shops_files_and_write_no_table(spark, tmp_path):
    shop = Shop(tmp_path / "shop", spark)
    shop.befriend()
    shop.configure(items=shop.settings()["items"] | {"display": ["brand"]})
    assert "ndcg_at_10" in set(shop.backtest(tmp_path / "backtest", horizon_days=30).results.metric)
    assert "model:\n  features:" in shop.evaluate(tmp_path / "report", quick=True).verdict
    assert not list(shop.store.rglob("_delta_log"))
    assert not list(shop.store.glob("scratch/*"))
    with pytest.raises(SetupError, match="positive"):
        stereostore.backtest(shop.config, tmp_path, horizon_days=0)


@pytest.mark.slow
def test_the_log_may_be_larger_than_what_executors_can_send_the_driver(spark, tmp_path):
    shop, conf = Shop(tmp_path, spark, users=300, interactions=8000), spark.sparkContext._jsc.sc().conf()
    before = conf.get("spark.driver.maxResultSize", "1g")
    conf.set("spark.driver.maxResultSize", "200k")
    try:
        assert len(shop.backtest(tmp_path / "backtest", at="2024-12-01", horizon_days=30).results)
    finally:
        conf.set("spark.driver.maxResultSize", before)


@pytest.mark.slow
def test_rows_that_another_command_may_have_deleted_are_not_used(spark, tmp_path, monkeypatch):
    def beside_another_command(*arguments):
        with opened(shop.store).changing():
            return collect(*arguments)

    shop, collect = Shop(tmp_path, spark), compute.collect
    monkeypatch.setattr(compute, "collect", beside_another_command)
    with pytest.raises(stereostore.ConflictError, match="Run it again"):
        shop.backtest(tmp_path / "backtest")
