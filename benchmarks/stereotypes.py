"""What stereotypes are worth: how well they read, and what they cost or add beside the raw columns.

Run from the project's root: python benchmarks/stereotypes.py DATA_FOLDER {coherence,topics,ridge}
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from sklearn.metrics import ndcg_score

from stereostore.config.features import DEFAULT_ENCODER, NO_ENCODER, CategorySpec, LabelsSpec, NumberSpec, TextSpec
from stereostore.stereotypes import Encoder, discover
from stereostore.stereotypes.clusters import centred, mean_direction
from stereostore.values import typed

KEYWORDS = {"keywords": LabelsSpec(encoder=DEFAULT_ENCODER)}
FILMS = dict.fromkeys(["genres", "directors", "writers", "actors"], LabelsSpec()) | KEYWORDS
CASES = {
    "movielens-1m": FILMS | {"certificate": CategorySpec(), "year": NumberSpec()},
    "amazon-beauty": {"title": TextSpec(encoder=NO_ENCODER), "attributes": LabelsSpec()},
}
COHERENT = 0.1
"""The mean cosine between the centred sentence vectors of a group's labels, from which the group counts as coherent."""
READ = 50
NEW_ITEMS, USERS, PENALTIES = 600, 2000, (1, 3, 10, 30, 100, 300, 1000)
ITEMS = 4500
"""A larger catalogue is sampled, since the regression is solved over pairs of items."""


def fitted(folder: Path, name: str, specs: dict) -> tuple[pa.Table, Encoder]:
    items = pq.read_table(folder / name / "items.parquet")
    return items, discover(specs, typed(specs, items))


def show(encoder: Encoder) -> None:
    """Print a random fifty of the finest stereotypes that have several labels or words."""
    found = [one for _, one in encoder.columns("stereotypes") if one.level == 0 and len(one.labels) > 1]
    for index in np.random.default_rng(0).permutation(len(found))[:READ]:
        print(f"  {found[index].name}  [{', '.join(found[index].labels[:8])}]")


def coherence(folder: Path) -> None:
    encoder = fitted(folder, "movielens-1m", KEYWORDS)[1]
    feature = encoder.features["keywords"]
    vectors = feature.model.encode(feature.vocabulary)
    vectors = centred(vectors, mean_direction(vectors))
    for level in range(3):
        groups = [
            g for g, one in zip(feature.groups, feature.stereotypes, strict=True) if one.level == level and len(g) > 1
        ]
        sizes = np.array(list(map(len, groups)))
        cosines = (np.array([np.square(vectors[g].sum(axis=0)).sum() for g in groups]) - sizes) / (sizes * (sizes - 1))
        good = cosines > COHERENT
        held = sizes[good].sum() / len(vectors)
        print(f"level {level}: {len(groups)} groups, {good.mean():.1%} coherent, which hold {held:.1%} of the labels")
    show(encoder)


def topics(folder: Path) -> None:
    for name, column in ("amazon-beauty", "title"), ("goodbooks", "description"):
        print(name, column)
        show(fitted(folder, name, {column: TextSpec()})[1])


def ridge(folder: Path) -> None:
    """NDCG@10 among held-out items, of a ridge regression from an item's columns to its users.

    The penalty is chosen on a second set of held-out items. Each figure is the mean of three random splits.
    """
    rows = []
    for name, specs in CASES.items():
        items, encoder = fitted(folder, name, specs)
        found = encoder.encode(typed(specs, items))
        log = pd.read_parquet(folder / name / "interactions.parquet")
        cells = pd.Index(items["item_id"].to_pandas()).get_indexer(log.item_id), log.user_id.factorize()[0]
        had = sp.csr_array((np.ones(len(log), np.float32), cells), (len(items), cells[1].max() + 1)).sign()
        for seed in range(3):
            random = np.random.default_rng(seed)
            tuning, test, rest = np.split(random.permutation(len(items))[:ITEMS], [NEW_ITEMS, 2 * NEW_ITEMS])
            active = np.flatnonzero(had[rest].sum(axis=0) * had[np.append(tuning, test)].sum(axis=0))
            some = had[:, random.permutation(active)[:USERS]]
            for train in rest, rest[: len(rest) // 10]:
                for view in "raw", "stereotypes", "both":
                    score = _tuned(found.view(view), some, train, tuning, test)
                    rows.append([name, len(train), f"{view} ({found.view(view).shape[1]})", score])
    table = pd.DataFrame(rows, columns=["data", "training items", "columns", "ndcg"])
    print(table.groupby(["data", "training items", "columns"]).ndcg.agg(["mean", "std"]).round(4))


def _tuned(columns: sp.csr_array, had: sp.csr_array, train: np.ndarray, tuning: np.ndarray, test: np.ndarray) -> float:
    values, basis = np.linalg.eigh((columns[train] @ columns[train].T).toarray())
    targets = (had[train].T @ basis).T

    def ndcg(new: np.ndarray, penalty: float) -> float:
        truth = had[new].T.toarray()
        users = truth.any(axis=1)
        scores = (columns[new] @ columns[train].T).toarray() @ basis / (values + penalty) @ targets[:, users]
        return ndcg_score(truth[users], scores.T, k=10, ignore_ties=True)

    return ndcg(test, max(PENALTIES, key=lambda penalty: ndcg(tuning, penalty)))


if __name__ == "__main__":
    {"coherence": coherence, "topics": topics, "ridge": ridge}[sys.argv[2]](Path(sys.argv[1]))
