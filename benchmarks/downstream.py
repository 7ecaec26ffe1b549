"""Your own model with the store's features, against one-hot metadata and words: python benchmarks/downstream.py DATA

DATA is the folder of the UCI Online Retail tables. The cut is at three quarters of the log's span, and the answers are
the items that each user first bought in the 30 days after it. Both arms of a model share its settings, none tuned.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from lightfm import LightFM
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, normalize
from xgboost import XGBRanker

import stereostore

HORIZON = pd.Timedelta(days=30)
NEGATIVES, TEST_USERS, SEEDS = 200, 400, 3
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
    matches: list[tuple[sp.csr_matrix, sp.csr_matrix]]
    """Vectors of users and of items whose dot product is a feature of the pair."""

    def pairs(self, users: np.ndarray, items: np.ndarray) -> sp.csr_matrix:
        dots = [(ours @ theirs.T).toarray()[users, items] for ours, theirs in self.matches]
        numbers = np.column_stack([*dots, self.user_numbers[users], self.item_numbers[items]])
        blocks = [*(block[users] for block in self.users), *(block[items] for block in self.items)]
        return sp.hstack([sp.csr_matrix(np.nan_to_num(numbers, nan=-1)), *blocks], "csr", np.float32)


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
        """One-hot metadata and words. The ranker also gets the all-time counts, which LightFM has as its biases."""
        seen, words = self.bought(self.log.timestamp < cut), TfidfVectorizer(min_df=2).fit_transform(self.items.title)
        prices, countries = (
            one_hot(self.items[["price"]].to_numpy()),
            OneHotEncoder().fit_transform(self.users[["country"]]),
        )
        matches = [(normalize(seen @ block), block) for block in (words, prices)]
        return Arm(seen, [countries], [words, prices], np.asarray(seen.sum(1)), np.asarray(seen.sum(0)).T, matches)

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
        matches = [(normalize(seen @ normalize(items[0])), normalize(items[0]))]
        matches += [(tastes, items[1]), (user_embeddings, item_embeddings)]
        return Arm(seen, users, items, theirs[ACTIVITY].to_numpy(float), its[ACTIVITY].to_numpy(float), matches)


def one_hot(numbers: np.ndarray) -> sp.csr_matrix:
    return KBinsDiscretizer(10, strategy="uniform").fit_transform(pd.DataFrame(numbers).rank(method="min").fillna(0))


def lightfm(arm: Arm, stored: bool, seed: int) -> Scorer:
    """Trained on the whole log before the cut, with a column for each id beside the features."""
    users, items = arm.users, arm.items
    if stored:
        users, items = [*users, arm.matches[2][0]], [*items, arm.matches[2][1], one_hot(arm.item_numbers)]
    sides = {
        f"{side}_features": sp.hstack([sp.identity(blocks[0].shape[0]), *map(normalize, blocks)], "csr", np.float32)
        for side, blocks in (("user", users), ("item", items))
    }
    model = LightFM(32, loss="warp", random_state=seed).fit(arm.seen, **sides, epochs=10)
    _, ours = model.get_user_representations(sides["user_features"])
    biases, theirs = model.get_item_representations(sides["item_features"])
    return lambda rows, columns: ours[rows] @ theirs[columns].T + biases[columns]


def ranker(earlier: Arm, answers: sp.csr_matrix, arm: Arm, seed: int) -> Scorer:
    """Trained on the 30 days before the cut, with the features of their start."""
    random, active = np.random.default_rng(seed), np.flatnonzero(answers.getnnz(1))
    drawn = np.repeat(active, NEGATIVES), random.integers(answers.shape[1], size=len(active) * NEGATIVES)
    users, items = (answers + sp.csr_matrix((np.ones(len(drawn[0])), drawn), answers.shape)).nonzero()
    unseen = np.asarray(earlier.seen[users, items]).ravel() == 0
    users, items = users[unseen], items[unseen]
    model = XGBRanker(n_estimators=100, learning_rate=0.1, lambdarank_pair_method="mean", random_state=seed)
    model.fit(earlier.pairs(users, items), np.asarray(answers[users, items]).ravel(), qid=users)

    def score(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, len(rows) // 100 + 1)
        found = [model.predict(arm.pairs(part.repeat(len(columns)), np.tile(columns, len(part)))) for part in parts]
        return np.concatenate(found).reshape(len(rows), len(columns))

    return score


def evaluate(score: Scorer, seen: sp.csr_matrix, answers: sp.csr_matrix) -> dict[str, float]:
    known, items, found = seen.getnnz(1) > 0, np.arange(seen.shape[1]), {}
    slices = {"cold users": (~known, items), "new items": (known, items[seen.getnnz(0) == 0]), "warm": (known, items)}
    for name, (wanted, columns) in slices.items():
        rows = np.random.default_rng(0).permutation(np.flatnonzero(wanted & (answers[:, columns].getnnz(1) > 0)))
        rows = rows[:TEST_USERS]
        scores = np.where(seen[rows][:, columns].toarray() > 0, -1e9, score(rows, columns))
        found[f"{name} ({len(rows)})"] = ndcg_score(answers[rows][:, columns].toarray(), scores, k=10)
    return found


def main(data: Path, folder: Path, seeds: int = SEEDS) -> None:
    shop = Shop(data, folder)
    cut = (shop.log.timestamp.min() + 0.75 * np.ptp(shop.log.timestamp.to_numpy())).floor("D")
    rows = []
    for name, features in ("one-hot and words", shop.plain), ("the store's", shop.stored):
        earlier, arm = features(cut - HORIZON), features(cut)
        for seed in range(seeds):
            scorers = {
                "LightFM": lightfm(arm, features == shop.stored, seed),
                "XGBoost": ranker(earlier, shop.answers(cut - HORIZON), arm, seed),
            }
            for model, score in scorers.items():
                rows.append({"model": model, "features": name} | evaluate(score, arm.seen, shop.answers(cut)))
                print(rows[-1], file=sys.stderr, flush=True)
    print(f"NDCG@10 after {cut:%Y-%m-%d}, the mean of {seeds} seeds (and the number of users)")
    print(pd.DataFrame(rows).groupby(["model", "features"]).mean().round(4).to_string())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch), *map(int, sys.argv[2:]))
