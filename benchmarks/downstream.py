"""Your own model with the store's features, against one-hot metadata and words: python benchmarks/downstream.py DATA

DATA holds online-retail/, gowalla-nyc/, globo-news/ and raw/ml-100k/. A second argument names a folder that keeps the
stores between runs.

The answers at a cut are the items that each user first had in the next period, among the items that anyone has had by
then. For each model and slice, an arm takes the recipe that did best on the earlier cuts, whose answers end before the
test's begin. The last three cuts are the test, with every user and three seeds.
A second trial, of LightFM alone, chooses on all those cuts and tests on spare ones from earlier in the log.
"""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from downstream_data import TEST_CUTS, Arm, Shop, gowalla, movielens, news, online_retail, stack
from lightfm import LightFM
from sklearn.decomposition import PCA
from sklearn.utils.extmath import safe_sparse_dot
from xgboost import XGBRanker

from stereostore.data.metrics import ndcg

SEEDS, BOOSTS, NEGATIVES = (0, 1, 2), (1, 2), 100
ARMS, SLICES = ("one-hot", "store"), ("cold users", "new items")
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the positions of some users and some items to a score for each pair."""


@dataclass
class Cut:
    """One arm's features at a moment, and what happened next."""

    arm: Arm
    ages: sp.csr_matrix
    later: sp.csr_matrix
    """The pairs that have had an event by the end of the answers."""

    @cached_property
    def answers(self) -> np.ndarray:
        return (self.later.sign() > self.ages.sign()).toarray()

    def cells(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A slice's users who have an answer, and its candidates. "all" is for training only."""
        known, sold, listed = self.ages.getnnz(1) > 0, self.ages.getnnz(0) > 0, self.later.getnnz(0) > 0
        slices = {"cold users": (~known, listed), "new items": (known, listed & ~sold), "all": (True, listed)}
        users, items = slices[name]
        return np.flatnonzero(users & self.answers[:, items].any(axis=1)), np.flatnonzero(items)

    def pairs(self, users: np.ndarray, items: np.ndarray, columns: str) -> np.ndarray | sp.csr_matrix:
        """The ranker's rows. `columns` is "numbers", "ranks" (of the items' counts) or "all" (with the metadata)."""
        of_users, of_items = self.arm.numbers
        if columns == "ranks":  # a share of the catalogue means the same in a busy month as in a quiet one
            of_items = of_items.filter(regex="events|distinct").rank(pct=True)
        numbers = [of_users.to_numpy(np.float32)[users], of_items.to_numpy(np.float32)[items]]
        distinct, rows = np.unique(users, return_inverse=True)
        products = (safe_sparse_dot(one[distinct], other.T, dense_output=True) for one, other in self.arm.matches)
        matches = [one[rows, items].astype(np.float32) for one in products]
        numbers = np.column_stack([*numbers, *matches])
        if columns != "all":
            return numbers
        of_users, of_items, *_ = self.arm.sides["metadata"]
        return stack([sp.csr_matrix(numbers), of_users[users], of_items[items]])


def lightfm(
    now: Cut, seed: int, side: str, periods: float, half_life: float, size: int, epochs: int, scale: float = 1
) -> Callable[[float], Scorer]:
    """Trained on the pairs of the last `periods`. An item with no event there is left out: it could only be a negative.

    `scale` is the weight of the features, beside the column that each user and item has of its own. The result takes
    the weight of the column of popularity in scoring, where it may count for more than in training.
    """
    weights = now.ages.copy()
    weights.data = 0.5 ** (weights.data / half_life) * (weights.data <= periods)
    weights.eliminate_zeros()
    given, active, sold = now.arm.sides[side], weights.getnnz(1) > 0, weights.getnnz(0) > 0
    everyone = given.embeddings is not None  # an own column that is never trained helps only if it starts well
    users = stack([sp.diags((active | everyone) * 1.0), given.users * scale])

    def items(new: bool = False, boost: float = 1) -> sp.csr_matrix:
        popularity = [boost * given.popularity[new][:, None]] if given.popularity else []
        return stack([sp.diags((sold | everyone) * float(given.item_ids)), given.items * scale, *popularity])

    weights, model = weights[:, sold].tocoo(), LightFM(size, loss="warp", random_state=seed)
    examples = weights.sign(), users, items()[sold], weights
    model.fit(*examples, epochs=0)
    if given.embeddings:
        axes = PCA(size, random_state=seed).fit(given.embeddings[1][sold]).components_.T
        model.user_embeddings[: len(active)], model.item_embeddings[: len(sold)] = (e @ axes for e in given.embeddings)
    model.fit_partial(*examples, epochs=epochs)

    def score(boost: float, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        biases, of_items = model.get_item_representations(items(not now.ages[:, columns].nnz, boost)[columns])
        return model.get_user_representations(users[rows])[1] @ of_items.T + biases

    return lambda boost: partial(score, boost)


def ranker(earlier: Cut, now: Cut, seed: int, columns: str, depth: int, monotone: bool = False) -> Scorer:
    """Trained on the last period, with the features of its start."""
    users, items = earlier.cells("all")
    answers, unseen = earlier.answers[users][:, items], earlier.ages[users][:, items].toarray() == 0
    drawn = np.random.default_rng(seed).random(answers.shape) < NEGATIVES / len(items)
    queries, places = np.nonzero(answers | (drawn & unseen))
    rows, free = earlier.pairs(users[queries], items[places], columns), now.arm.numbers[0].shape[1]
    model = XGBRanker(max_depth=depth, learning_rate=0.1, lambdarank_pair_method="mean", random_state=seed, n_jobs=1)
    if monotone:  # in all but the user's own numbers
        model.set_params(monotone_constraints=(0,) * free + (1,) * (rows.shape[1] - free))
    model.fit(rows, answers[queries, places], qid=queries)

    def score(users: np.ndarray, items: np.ndarray) -> np.ndarray:
        parts = np.array_split(users, len(users) // 100 + 1)
        pairs = (now.pairs(part.repeat(len(items)), np.tile(items, len(part)), columns) for part in parts)
        return np.concatenate([model.predict(one) for one in pairs]).reshape(len(users), len(items))

    return score


TRAININGS = {
    "last period": {"periods": 1, "half_life": np.inf, "size": 16, "epochs": 5},
    "half-life": {"periods": 3, "half_life": 0.5, "size": 16, "epochs": 5},
    "half-life, light features": {"periods": 3, "half_life": 0.5, "size": 16, "epochs": 5, "scale": 0.35},
    "whole log": {"periods": np.inf, "half_life": np.inf, "size": 32, "epochs": 10},
}
RANKERS = {
    "all columns": {"columns": "all", "depth": 6},
    "numbers": {"columns": "numbers", "depth": 3},
    "ranks": {"columns": "ranks", "depth": 3},
    "monotone ranks": {"columns": "ranks", "depth": 3, "monotone": True},
}


def recipes(earlier: Cut | None, now: Cut, seed: int) -> Iterator[tuple[str, str, Callable[[], Scorer]]]:
    """Each one's model, name, and a function that trains it. The rankers need the earlier cut."""
    for name, options in RANKERS.items() if earlier else ():
        yield "XGBoost", name, partial(ranker, earlier, now, seed, **options)
    for side, (name, options) in product(now.arm.sides, TRAININGS.items()):
        train = cache(partial(lightfm, now, seed, side, **options))
        for boost in BOOSTS if now.arm.sides[side].popularity else BOOSTS[:1]:
            yield "LightFM", f"{side}, {name}, times {boost}", lambda train=train, boost=boost: train()(boost)


def measure(
    shop: Shop, folder: Path, cuts: Iterable, seeds: Iterable[int], rankers: bool, chosen: set | None = None
) -> pd.DataFrame:
    """Each user's NDCG@10 under every recipe, or under the chosen (arm, model, slice, recipe)."""

    @lru_cache(2)
    def at(arm: str, cut: pd.Timestamp) -> Cut:
        features = shop.stored(cut, folder) if arm == "store" else shop.one_hot(cut)
        return Cut(features, shop.ages(cut), shop.ages(cut + shop.period))

    found = []
    for arm, cut, seed in product(ARMS, cuts, seeds):
        earlier, now = at(arm, cut - shop.period) if rankers else None, at(arm, cut)
        for model, recipe, train in recipes(earlier, now, seed):
            if slices := [name for name in SLICES if chosen is None or (arm, model, name, recipe) in chosen]:
                score = train()
            for name in slices:
                users, items = now.cells(name)
                # Ties go by a seeded shuffle, since ids rise with the date of launch.
                items = np.random.default_rng(seed).permutation(items)
                lists = np.argsort(-score(users, items), axis=1, kind="stable")[:, :10]
                scores = ndcg(lists, sp.csr_array(now.answers[users][:, items], dtype=np.float32))
                keys = {"arm": arm, "model": model, "slice": name, "recipe": recipe, "cut": cut, "seed": seed}
                found.append(pd.DataFrame(keys | {"user": users, "ndcg": scores}))
    return pd.concat(found)


def best(results: pd.DataFrame) -> set:
    means = results.groupby(["arm", "model", "slice", "recipe"]).ndcg.mean()
    return set(means.groupby(["arm", "model", "slice"]).idxmax())


def summary(results: pd.DataFrame) -> pd.Series:
    """For one model and slice. The error is that of the paired difference, by user, after the mean over the seeds."""
    pairs = results.pivot_table("ndcg", ["cut", "user"], "arm")
    means, by_cut, gains = pairs.mean(), pairs.groupby("cut").mean(), pairs["store"] - pairs["one-hot"]
    error = np.linalg.norm((gains - gains.mean()).groupby("user").sum()) / len(gains)
    figures = {"lists": len(pairs), **means, "difference": gains.mean(), "error": error}
    figures["ratio"], ratios = means["store"] / means["one-hot"], by_cut["store"] / by_cut["one-hot"]
    return pd.Series(figures | {f"cut {number}": ratio for number, ratio in enumerate(ratios, 1)})


def pooled(logs: pd.DataFrame) -> pd.Series:
    """The geometric mean of the logs' ratios, and its standard error."""
    ratio = np.exp(np.log(logs.ratio).mean())
    return pd.Series({"ratio": ratio, "error": ratio * np.linalg.norm(logs.error / logs.store) / len(logs)})


def trial(shop: Shop, folder: Path, choosing: Iterable, testing: Iterable, rankers: bool) -> pd.DataFrame:
    chosen = best(measure(shop, folder, choosing, SEEDS[:1], rankers))
    results = measure(shop, folder, testing, SEEDS, rankers, chosen)
    table = results.groupby(["model", "slice"]).apply(summary, include_groups=False)
    print(shop.name, *sorted(chosen), table.round(4).to_string(), sep="\n", flush=True)
    return table


def main(data: Path, scratch: Path) -> None:
    first, second = [], []
    for shop in (load(data) for load in (movielens, news, online_retail, gowalla)):
        for cuts in shop.cuts, shop.spare:
            shop.run_nights(folder := scratch / shop.name, cuts)
        first.append(trial(shop, folder, shop.cuts[1:-TEST_CUTS], shop.cuts[-TEST_CUTS:], rankers=True))
        second.append(trial(shop, folder, shop.cuts[1:], shop.spare, rankers=False))
    for title, logs in ("First trial", first), ("Second trial", second), ("Both", first + second):
        print(title, pd.concat(logs).groupby(["model", "slice"]).apply(pooled).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else temporary).resolve())
