"""Your own model with the store's features, against one-hot metadata and words: python benchmarks/downstream.py DATA

DATA is the folder of the UCI Online Retail tables. The cut is at three quarters of the log's span, and the answers are
the items that each user first bought in the 30 days after it. Both arms have the same few recipes for each model. For
each slice an arm takes the recipe that did best on the 30 days before the cut, so the answers choose nothing.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from lightfm import LightFM
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import ndcg_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import OneHotEncoder, normalize
from xgboost import XGBRanker

import stereostore

HORIZON = pd.Timedelta(days=30)
NEGATIVES, TEST_USERS = 200, 400
COUNTS = ["events", "distinct", "events_1d", "events_7d", "events_30d"]
ACTIVITY = [*COUNTS, "days_since_first", "days_since_last", "trend"]
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Arm:
    """What one arm knows at one moment."""

    seen: sp.csr_matrix
    users: list[sp.csr_matrix]
    items: list[sp.csr_matrix]
    """Blocks of sparse features."""
    user_numbers: np.ndarray
    item_numbers: np.ndarray
    matches: list[np.ndarray]
    """(users, items) features of the pairs."""
    embeddings: dict[str, sp.csr_matrix]
    """Of the users and of the items, if the arm has any. They mean nothing at another moment."""

    def sides(self, ids: bool, embedded: bool) -> dict[str, sp.csr_matrix]:
        """LightFM's features, with the items' numbers in bins."""
        found = {}
        for side, blocks in ("user", self.users), ("item", [*self.items, one_hot(self.item_numbers)]):
            extra = [self.embeddings[side]] if embedded and self.embeddings else []
            extra += [sp.identity(blocks[0].shape[0])] if ids or side == "user" else []
            found[f"{side}_features"] = sp.hstack([*map(normalize, blocks + extra)], "csr", np.float32)
        return found

    def pairs(self, users: np.ndarray, items: np.ndarray, sparse: bool) -> sp.csr_matrix:
        numbers = np.column_stack(
            [*(dots[users, items] for dots in self.matches), self.user_numbers[users], self.item_numbers[items]]
        )
        blocks = [*(block[users] for block in self.users), *(block[items] for block in self.items)]
        return sp.hstack(
            [sp.csr_matrix(np.nan_to_num(numbers, nan=-1)), *(blocks if sparse else [])], "csr", np.float32
        )


class Shop:
    def __init__(self, data: Path, folder: Path) -> None:
        self.log = pd.read_parquet(data / "interactions.parquet").query("event == 'purchase'")
        self.items = pd.read_parquet(data / "items.parquet")
        self.users = self.log.groupby("user_id", as_index=False).country.first()
        features = {"title": {"type": "text"}, "price": {"type": "number"}}
        self.config = {
            "store": str(folder / "store"),
            "items": {"id": "item_id", "features": features},
            "users": {"id": "user_id", "features": {"country": {"type": "category"}}},
            "interactions": {"user": "user_id", "item": "item_id", "timestamp": "timestamp"},
        }
        for name, table in ("items", self.items), ("users", self.users), ("interactions", self.log):
            table.to_parquet(folder / f"{name}.parquet", index=False)
            self.config[name]["source"] = str(folder / f"{name}.parquet")

    def bought(self, rows: pd.Series) -> sp.csr_matrix:
        log, users, items = self.log[rows], pd.Index(self.users.user_id), pd.Index(self.items.item_id)
        cells = users.get_indexer(log.user_id), items.get_indexer(log.item_id)
        return sp.csr_matrix((np.ones(len(log), np.float32), cells), (len(users), len(items))).sign()

    def answers(self, cut: pd.Timestamp) -> sp.csr_matrix:
        times = self.log.timestamp
        return (self.bought((times >= cut) & (times < cut + HORIZON)) - self.bought(times < cut)).maximum(0)

    def plain(self, cut: pd.Timestamp) -> Arm:
        """One-hot metadata and words, and also the all-time counts."""
        seen, words = self.bought(self.log.timestamp < cut), TfidfVectorizer(min_df=2).fit_transform(self.items.title)
        prices, countries = (
            one_hot(self.items[["price"]].to_numpy()),
            OneHotEncoder().fit_transform(self.users[["country"]]),
        )
        matches = [match(seen, block) for block in (words, prices)]
        return Arm(seen, [countries], [words, prices], np.asarray(seen.sum(1)), np.asarray(seen.sum(0)).T, matches, {})

    def stored(self, cut: pd.Timestamp) -> Arm:
        """Only what the store publishes on the night of the cut."""
        stereostore.run(self.config, date=cut - pd.Timedelta(seconds=1), accept=True)
        reader, sides = stereostore.Reader(self.config), {}
        for entity, ids in ("user", self.users.user_id), ("item", self.items.item_id):
            raw, stereotypes = (
                sp.csr_matrix(reader.coordinates(entity, ids, one).values) for one in ("raw", "stereotypes")
            )
            embeddings = sp.csr_matrix(np.vstack(reader.table(f"{entity}_embeddings", ids).embedding))
            sides[entity] = raw, stereotypes, embeddings, reader.table(f"{entity}_activity", ids)
        (*users, user_embeddings, theirs), (*items, item_embeddings, its) = sides["user"], sides["item"]
        tastes = sp.csr_matrix(stereostore.to_csr(theirs.taste_indices, theirs.taste_values, items[1].shape[1]))
        seen = self.bought(self.log.timestamp < cut)
        meanings = np.vstack(reader.table("item_coordinates", self.items.item_id).dense)
        matches = [match(seen, items[0]), match(seen, meanings), (tastes @ items[1].T).toarray()]
        matches.append(user_embeddings.toarray() @ item_embeddings.toarray().T)
        numbers = theirs[ACTIVITY].to_numpy(float), its[ACTIVITY].to_numpy(float)
        return Arm(seen, users, items, *numbers, matches, {"user": user_embeddings, "item": item_embeddings})


def match(seen: sp.csr_matrix, items: sp.csr_matrix | np.ndarray) -> np.ndarray:
    """The cosine of each item and the mean of each user's items."""
    return cosine_similarity(seen @ normalize(items), items).astype(np.float32)


def one_hot(numbers: np.ndarray) -> sp.csr_matrix:
    """In fixed bins on a logarithmic scale, so that a column means the same at every moment."""
    bins = np.floor(3 * np.arcsinh(np.nan_to_num(numbers, nan=-1e3))).clip(-10, 29)
    return OneHotEncoder(categories=[np.arange(-10.0, 30)] * bins.shape[1]).fit_transform(bins)


def lightfm(earlier: Arm, answers: sp.csr_matrix, arm: Arm, whole_log: bool, ids: bool) -> Scorer:
    """Trained on the whole log, or on the last 30 days with the features of their start."""
    sides, model = arm.sides(ids, whole_log), LightFM(32, loss="warp", random_state=0)
    if whole_log:
        model.fit(arm.seen, **sides, epochs=10)
    else:
        model.fit(answers, **earlier.sides(ids, False), epochs=10)
    _, ours = model.get_user_representations(sides["user_features"])
    biases, theirs = model.get_item_representations(sides["item_features"])
    return lambda rows, columns: ours[rows] @ theirs[columns].T + biases[columns]


def ranker(earlier: Arm, answers: sp.csr_matrix, arm: Arm, sparse: bool, depth: int) -> Scorer:
    """Trained on the last 30 days with the features of their start: all of them, or all but the sparse blocks."""
    random, active = np.random.default_rng(0), np.flatnonzero(answers.getnnz(1))
    drawn = np.repeat(active, NEGATIVES), random.integers(answers.shape[1], size=len(active) * NEGATIVES)
    users, items = (answers + sp.csr_matrix((np.ones(len(drawn[0])), drawn), answers.shape)).nonzero()
    unseen = np.asarray(earlier.seen[users, items]).ravel() == 0
    users, items = users[unseen], items[unseen]
    model = XGBRanker(
        n_estimators=100, max_depth=depth, learning_rate=0.1, lambdarank_pair_method="mean", random_state=0
    )
    model.fit(earlier.pairs(users, items, sparse), np.asarray(answers[users, items]).ravel(), qid=users)

    def score(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, len(rows) // 100 + 1)
        found = [
            model.predict(arm.pairs(part.repeat(len(columns)), np.tile(columns, len(part)), sparse)) for part in parts
        ]
        return np.concatenate(found).reshape(len(rows), len(columns))

    return score


def evaluate(score: Scorer, seen: sp.csr_matrix, answers: sp.csr_matrix) -> dict[str, float]:
    known, items, found = seen.getnnz(1) > 0, np.arange(seen.shape[1]), {}
    slices = {"cold users": (~known, items), "new items": (known, items[seen.getnnz(0) == 0]), "warm": (known, items)}
    for name, (wanted, columns) in slices.items():
        rows = np.random.default_rng(0).permutation(np.flatnonzero(wanted & (answers[:, columns].getnnz(1) > 0)))
        rows = rows[:TEST_USERS]
        scores = np.where(seen[rows][:, columns].toarray() > 0, -1e9, score(rows, columns))
        found[name] = ndcg_score(answers[rows][:, columns].toarray(), scores, k=10)
    return found


RECIPES = {
    "LightFM": {
        "whole log": partial(lightfm, whole_log=True, ids=True),
        "last 30 days": partial(lightfm, whole_log=False, ids=True),
        "last 30 days, no item ids": partial(lightfm, whole_log=False, ids=False),
    },
    "XGBoost": {
        "all columns": partial(ranker, sparse=True, depth=6),
        "numbers only, shallow": partial(ranker, sparse=False, depth=3),
    },
}


def main(data: Path, folder: Path) -> None:
    shop = Shop(data, folder)
    cut = (shop.log.timestamp.min() + 0.75 * np.ptp(shop.log.timestamp.to_numpy())).floor("D")
    cuts, rows = [cut - 2 * HORIZON, cut - HORIZON, cut], []
    answers = [shop.answers(one) for one in cuts]
    for features, at in ("one-hot and words", shop.plain), ("the store's", shop.stored):
        arms = [at(one) for one in cuts]

        def figures(recipe: Callable[..., Scorer], step: int, arms: list[Arm] = arms) -> dict[str, float]:
            return evaluate(recipe(arms[step - 1], answers[step - 1], arms[step]), arms[step].seen, answers[step])

        for model, recipes in RECIPES.items():
            chosen = pd.DataFrame({name: figures(recipe, 1) for name, recipe in recipes.items()}).idxmax(axis=1)
            tested = {name: figures(recipes[name], 2) for name in set(chosen)}
            rows += [(model, part, features, name, tested[name][part]) for part, name in chosen.items()]
    table = pd.DataFrame(rows, columns=["model", "slice", "features", "recipe", f"NDCG@10 after {cut:%Y-%m-%d}"])
    print(table.sort_values(["model", "slice", "features"]).round(4).to_string(index=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            Path(sys.argv[1]),
            Path(scratch),
        )
