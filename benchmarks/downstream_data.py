"""The data sets of downstream.py, and what each of its two arms knows at a cut."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import OneHotEncoder, normalize

import stereostore

HORIZON = pd.Timedelta(days=30)
TEST_CUTS, LIST_LENGTH = 3, 100


class Side(NamedTuple):
    """What LightFM is given."""

    users: sp.csr_matrix
    items: sp.csr_matrix
    item_ids: bool = True
    """Whether items also have a column of their own."""
    embeddings: list[np.ndarray] | None = None
    """Of the users and of the items, from which their own columns start."""


@dataclass
class Arm:
    """What one arm knows at one cut."""

    sides: dict[str, Side]
    numbers: list[pd.DataFrame]
    """The ranker's dense columns, of users and of items."""
    matches: list[np.ndarray]
    """The ranker's features of pairs, each of shape (users, items)."""


@dataclass
class Shop:
    """A log with metadata. `cuts` are 30 days apart, and `types` has each metadata column's type in the store."""

    name: str
    log: pd.DataFrame
    users: pd.DataFrame
    items: pd.DataFrame
    types: dict[str, str]
    cuts: pd.DatetimeIndex

    def ages(self, cut: pd.Timestamp) -> sp.csr_matrix:
        """(users, items): the days since each pair's last event before the cut."""
        last = self.log[self.log.timestamp < cut].groupby(["user_id", "item_id"], as_index=False).timestamp.max()
        users, items = pd.Index(self.users.user_id), pd.Index(self.items.item_id)
        cells = users.get_indexer(last.user_id), items.get_indexer(last.item_id)
        days = (cut - last.timestamp) / pd.Timedelta(days=1)
        return sp.csr_matrix((days, cells), (len(users), len(items)), np.float32)

    def run_nights(self, folder: Path) -> None:
        """Leave a copy of the store as it was at each cut, unless the folder has them."""
        config: dict = {"store": str(folder / "store"), "model": {"list_length": LIST_LENGTH}}
        for name, table in ("items", self.items), ("users", self.users):
            features = {column: {"type": self.types[column]} for column in table if column in self.types}
            config[name] = {"id": f"{name[:-1]}_id", "features": features}
        config["interactions"] = {"user": "user_id", "item": "item_id", "timestamp": "timestamp"}
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in ("items", self.items), ("users", self.users), ("interactions", self.log):
            config[name]["source"] = str(folder / f"{name}.parquet")
            table.to_parquet(config[name]["source"], index=False)
        for cut in self.cuts:
            if not (copy := folder / f"{cut:%F}").exists():
                stereostore.run(config, date=cut - pd.Timedelta(seconds=1), accept=True)
                shutil.copytree(config["store"], copy)

    def one_hot(self, cut: pd.Timestamp) -> Arm:
        """One-hot metadata, TF-IDF of words, and all-time counts."""
        seen = self.ages(cut).sign()
        users, items = (
            [self._encoded(table[column]) for column in table if column in self.types]
            for table in (self.users, self.items)
        )
        counts = [pd.DataFrame({"distinct": seen.getnnz(axis)}) for axis in (1, 0)]
        sides = {
            "metadata": Side(stack(users), stack(items)),
            "and counts": Side(stack(users), stack([*items, log_bins(counts[1].to_numpy())])),
            "no item ids": Side(stack(users), stack(items), item_ids=False),
        }
        return Arm(sides, counts, [cosine_similarity(seen @ block, block).astype(np.float32) for block in items])

    def stored(self, cut: pd.Timestamp, folder: Path) -> Arm:
        """What the store published on the night of the cut. The notebook has the same lines."""
        reader, ids = stereostore.Reader(folder / f"{cut:%F}"), {"user": self.users.user_id, "item": self.items.item_id}
        users, items = (reader.sparse_features(side, ids[side]).values for side in ids)
        bare_users, bare_items = (reader.sparse_features(side, ids[side], learned=False).values for side in ids)
        activity = [reader.table(f"{side}_activity", ids[side]).select_dtypes("number") for side in ids]
        embeddings = [np.vstack(reader.table(f"{side}_embeddings", ids[side]).embedding) for side in ids]
        sides = {
            "metadata": Side(bare_users, bare_items),
            "and learned blocks": Side(users, items),
            "and embeddings": Side(bare_users, bare_items, embeddings=embeddings),
        }
        seen = self.ages(cut).sign()
        matches = [
            embeddings[0] @ embeddings[1].T,
            *(cosine_similarity(seen @ one, one) for one in (items, bare_items)),
        ]
        for table in "recommendations", "new_item_recommendations":
            lists = reader.table(table)
            cells = tuple(pd.Index(ids[side]).get_indexer(lists[f"{side}_id"]) for side in ids)
            matches.append(sp.csr_matrix((1 / lists["rank"], cells), seen.shape, np.float32).toarray())
        return Arm(sides, activity, matches)

    def _encoded(self, column: pd.Series) -> sp.csr_matrix:
        kind = self.types[str(column.name)]
        if kind == "text":
            return TfidfVectorizer(min_df=2).fit_transform(column)
        if kind == "labels":
            return TfidfVectorizer(analyzer=list, use_idf=False).fit_transform(column)
        if kind == "number":
            deciles = OneHotEncoder().fit_transform(pd.qcut(column, 10, labels=False, duplicates="drop").to_frame())
            return normalize(stack([deciles, log_bins(column.to_frame().to_numpy(float))]))
        return OneHotEncoder().fit_transform(column.to_frame())


def stack(blocks: list) -> sp.csr_matrix:
    return sp.csr_matrix(sp.hstack(blocks), dtype=np.float32)


def log_bins(numbers: np.ndarray) -> sp.csr_matrix:
    """One-hot, with three bins to each factor of e."""
    return OneHotEncoder().fit_transform(np.floor(3 * np.arcsinh(numbers)))


def online_retail(data: Path) -> Shop:
    log = pd.read_parquet(data / "online-retail/interactions.parquet").query("event == 'purchase'")
    items, users = pd.read_parquet(data / "online-retail/items.parquet"), log.groupby("user_id").country.first()
    types = {"title": "text", "price": "number", "country": "category"}
    cuts = pd.date_range(end="2011-11-06", periods=7, freq=HORIZON)
    return Shop("online-retail", log, users.reset_index(), items, types, cuts)


def movielens(data: Path) -> Shop:
    """Every rating counts as an event."""

    def read(name: str, separator: str = "|") -> pd.DataFrame:
        return pd.read_csv(data / "raw/ml-100k" / name, sep=separator, header=None, encoding="latin-1")

    log = read("u.data", "\t").set_axis(["user_id", "item_id", "rating", "timestamp"], axis=1)
    log["timestamp"] = pd.to_datetime(log.timestamp, unit="s")
    users = read("u.user").iloc[:, :4].set_axis(["user_id", "age", "gender", "occupation"], axis=1)
    films, names = read("u.item"), read("u.genre")[0].to_numpy()
    items = pd.DataFrame({"item_id": films[0], "title": films[1].str.replace(r" \(\d{4}\)", "", regex=True)})
    items["years_old"] = 1998 - pd.to_datetime(films[2]).dt.year
    items["genres"] = [list(names[flags]) for flags in films.iloc[:, 5:].to_numpy(bool)]
    types = {"title": "text", "years_old": "number", "genres": "labels"}
    types |= {"age": "number", "gender": "category", "occupation": "category"}
    return Shop("ml-100k", log, users, items, types, pd.date_range(end="1998-03-23", periods=6, freq=HORIZON))
