"""The data sets of downstream.py, and what each of its two arms knows at a cut."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, normalize

import stereostore

MONTH = pd.Timedelta(days=30)
TEST_CUTS, LIST_LENGTH = 3, 100
CELL_DEGREES = (0.05, 0.01, 0.0025)


class Side(NamedTuple):
    """What LightFM is given."""

    users: sp.csr_matrix
    items: sp.csr_matrix
    item_ids: bool = True
    """Whether items also have a column of their own."""
    popularity: tuple[np.ndarray, np.ndarray] | None = None
    """One more column for the items, from 0 to 1, and what takes its place when only new items are ranked."""
    embeddings: list[np.ndarray] | None = None
    """Of the users and of the items, from which their own columns start."""


@dataclass
class Arm:
    """What one arm knows at one cut."""

    sides: dict[str, Side]
    numbers: list[pd.DataFrame]
    """The ranker's dense columns, of users and of items."""
    matches: list[tuple]
    """The ranker's features of pairs: each is the dot product of a row for the user and a row for the item."""


@dataclass
class Shop:
    """A log with metadata. `cuts` are one period apart, and `types` has each metadata column's type in the store."""

    name: str
    log: pd.DataFrame
    users: pd.DataFrame
    items: pd.DataFrame
    types: dict[str, str]
    cuts: pd.DatetimeIndex
    spare: pd.DatetimeIndex
    """The cuts of the second trial, whose answers overlap none of the others'."""
    friends: pd.DataFrame | None = None

    @property
    def period(self) -> pd.Timedelta:
        return self.cuts[1] - self.cuts[0]

    def ages(self, cut: pd.Timestamp) -> sp.csr_matrix:
        """(users, items): the periods since each pair's last event before the cut."""
        last = self.log[self.log.timestamp < cut].groupby(["user_id", "item_id"], as_index=False).timestamp.max()
        users, items = pd.Index(self.users.user_id), pd.Index(self.items.item_id)
        cells = users.get_indexer(last.user_id), items.get_indexer(last.item_id)
        return sp.csr_matrix(((cut - last.timestamp) / self.period, cells), (len(users), len(items)), np.float32)

    def run_nights(self, folder: Path, cuts: pd.DatetimeIndex) -> None:
        """Leave a copy of the store as it was at each cut, unless the folder has them."""
        config: dict = {"store": str(folder / f"store-{cuts[0]:%F}"), "model": {"list_length": LIST_LENGTH}}
        for name, table in ("items", self.items), ("users", self.users):
            features = {column: {"type": self.types[column]} for column in table if column in self.types}
            if "latitude" in table:
                features["place"] = {"type": "location", "columns": ["latitude", "longitude"]}
            config[name] = {"id": f"{name[:-1]}_id", "features": features}
        tables = {"items": self.items, "users": self.users, "interactions": self.log}
        if self.friends is not None:
            tables["friends"], config["friends"] = self.friends, {"user": "user_id", "friend": "friend_id"}
        config["interactions"] = {"user": "user_id", "item": "item_id", "timestamp": "timestamp"}
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            config[name]["source"] = str(folder / f"{name}.parquet")
            table.to_parquet(config[name]["source"], index=False)
        for cut in cuts:
            if not (copy := folder / f"{cut:%F-%H}").exists():
                stereostore.run(config, date=cut - pd.Timedelta(seconds=1), accept=True)
                shutil.copytree(config["store"], copy)

    def one_hot(self, cut: pd.Timestamp) -> Arm:
        """One-hot metadata, cells of a map and friends, TF-IDF of words, and all-time counts."""
        seen = self.ages(cut).sign()
        users, items = (
            [self._encoded(table[column]) for column in table if column in self.types]
            for table in (self.users, self.items)
        )
        if "latitude" in self.items:
            cells = (self.items[["latitude", "longitude"]] // size @ np.array([1e6, 1]) for size in CELL_DEGREES)
            items += [OneHotEncoder().fit_transform(one.to_frame()) for one in cells]
        matches = [cosines(seen @ block, block) for block in items]
        users = users or [sp.csr_matrix(np.ones((len(self.users), 1)))]
        counts = [pd.DataFrame({"distinct": seen.getnnz(axis)}) for axis in (1, 0)]
        plain, popularity = Side(stack(users), stack(items)), np.log1p(seen.getnnz(0)) / np.log1p(seen.getnnz(0).max())
        sides = {
            "metadata": plain,
            "count bins": plain._replace(items=stack([*items, log_bins(counts[1].to_numpy())])),
            "no item ids": plain._replace(item_ids=False),
            "log counts": plain._replace(popularity=(popularity, popularity)),
            "log counts, no item ids": plain._replace(popularity=(popularity, popularity), item_ids=False),
        }
        if (links := self._links()) is not None:
            matches.append((links, seen.T))
            for name in "metadata", "log counts":
                sides[f"{name}, friends"] = sides[name]._replace(users=stack([*users, normalize(links)]))
        return Arm(sides, counts, matches)

    def stored(self, cut: pd.Timestamp, folder: Path) -> Arm:
        """What the store published on the night of the cut. The notebook has the same lines."""
        reader = stereostore.Reader(folder / f"{cut:%F-%H}")
        ids = {"user": self.users.user_id, "item": self.items.item_id}
        users, items = (reader.sparse_features(side, ids[side]).values for side in ids)
        bare_users, bare_items = (reader.sparse_features(side, ids[side], learned=False).values for side in ids)
        activity = [reader.table(f"{side}_activity", ids[side]).select_dtypes("number") for side in ids]
        embeddings = [np.vstack(reader.table(f"{side}_embeddings", ids[side]).embedding) for side in ids]
        demand = reader.demand(ids["item"]).to_numpy(), reader.demand(ids["item"], new=True).to_numpy()
        sides = {
            "metadata": Side(bare_users, bare_items),
            "demand": Side(bare_users, bare_items, popularity=demand),
            "demand, learned blocks": Side(users, items, popularity=demand),
            "demand, embeddings": Side(bare_users, bare_items, popularity=demand, embeddings=embeddings),
        }
        seen = self.ages(cut).sign()
        matches = [tuple(embeddings), *(cosines(seen @ one, one) for one in (items, bare_items))]
        for table in "recommendations", "new_item_recommendations":
            lists = reader.table(table)
            cells = tuple(pd.Index(ids[side]).get_indexer(lists[f"{side}_id"]) for side in ids)
            matches.append((sp.csr_matrix((1 / lists["rank"], cells), seen.shape), sp.eye(seen.shape[1])))
        if (links := self._links()) is not None:  # a team has its table of friends with or without the store
            matches.append((links, seen.T))
        return Arm(sides, activity, matches)

    def _links(self) -> sp.csr_matrix | None:
        if self.friends is None:
            return None
        ends = tuple(pd.Index(self.users.user_id).get_indexer(self.friends[end]) for end in self.friends)
        return sp.csr_matrix((np.ones(len(self.friends)), ends), (len(self.users),) * 2, np.float32)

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


def cosines(of_users: sp.csr_matrix, of_items: sp.csr_matrix) -> tuple:
    return normalize(of_users), normalize(of_items)


def log_bins(numbers: np.ndarray) -> sp.csr_matrix:
    """One-hot, with three bins to each factor of e."""
    return OneHotEncoder().fit_transform(np.floor(3 * np.arcsinh(numbers)))


def online_retail(data: Path) -> Shop:
    log = pd.read_parquet(data / "online-retail/interactions.parquet").query("event == 'purchase'")
    items, users = pd.read_parquet(data / "online-retail/items.parquet"), log.groupby("user_id").country.first()
    types = {"title": "text", "price": "number", "country": "category"}
    cuts = pd.date_range(end="2011-11-06", periods=7, freq=MONTH)
    return Shop("online-retail", log, users.reset_index(), items, types, cuts, cuts[:3] - 3 * MONTH)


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
    cuts = pd.date_range(end="1998-03-23", periods=6, freq=MONTH)
    return Shop("ml-100k", log, users, items, types, cuts, cuts[:1])


def gowalla(data: Path) -> Shop:
    log, items, friends = (
        pd.read_parquet(data / f"gowalla-nyc/{name}.parquet") for name in ("interactions", "items", "friends")
    )
    log["timestamp"] = log.timestamp.dt.tz_localize(None)
    users = pd.DataFrame({"user_id": np.union1d(log.user_id, friends.to_numpy())})
    cuts = pd.date_range(end="2010-09-22", periods=7, freq=MONTH)
    return Shop("gowalla-nyc", log, users, items, {}, cuts, cuts[:3] - 3 * MONTH, friends)


def news(data: Path) -> Shop:
    """Every fourth user."""
    log, items = (pd.read_parquet(data / f"globo-news/{name}.parquet") for name in ("interactions", "items"))
    users = log[["user_id"]].drop_duplicates().sort_values("user_id", ignore_index=True)[::4].reset_index(drop=True)
    log = log[log.user_id.isin(users.user_id)]
    cuts = pd.date_range(end="2017-10-09 21:00", periods=7, freq="6h")
    items, spare = items[items.item_id.isin(log.item_id)], cuts[:3] - pd.Timedelta(days=3)
    return Shop("globo-news", log, users, items, {"category": "category"}, cuts, spare)
