"""The trained model. Spark's batches and the reader both call it, and get the same lists."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Items, Users, draw
from stereostore.errors import InputError
from stereostore.ranking import bundle
from stereostore.ranking.arrays import places
from stereostore.ranking.budget import Budget
from stereostore.ranking.ranker import Ranker
from stereostore.ranking.retrieval import BLEND, FALLBACK, Candidates, Retriever
from stereostore.ranking.rules import Ranked, ranked, varied, with_new_items
from stereostore.ranking.signals import SIGNALS

TIERS = ("first_screen", "few_shot", "warm")
RANKER = "ranker"
SIMPLE = {"blend": BLEND, "popularity": FALLBACK, "neighbours": "covisits.all"}
"""The simple models, each of which orders the candidates by one clue."""
LABELS = {"blend": "several signals agree", "user": "the number of the user's interactions"}
AUDIENCE_DRAWS = 25
"""How many users, on average, are tried for each new item besides those to whom the signals propose it."""


def tier_numbers(lengths: np.ndarray, warm_from: int) -> np.ndarray:
    return np.digitize(lengths, [1, warm_from])


def model_scores(model: str, ranker: Ranker | None, candidates: Candidates) -> np.ndarray:
    if model == RANKER and ranker:
        return ranker.scores(candidates)
    return candidates.values.get(SIMPLE[model], candidates.values[BLEND])


@dataclass(frozen=True)
class Lists:
    """One entry a place. Lists are in order of user and rank, and audiences in order of item and rank."""

    users: np.ndarray
    """Rows of the batch."""
    items: np.ndarray
    """Positions in the catalogue."""
    ranks: np.ndarray
    scores: np.ndarray
    tiers: np.ndarray

    def __len__(self) -> int:
        return len(self.users)


@dataclass(frozen=True)
class Stage:
    """What serves one pool of items."""

    retriever: Retriever
    ranker: Ranker | None
    models: list[str]
    """The model that serves each tier."""


Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Users, items and scores."""


@dataclass(frozen=True)
class Recommender:
    known: Stage
    new: Stage
    warm_from: int
    validation: dict[str, float]
    notes: list[str]

    @property
    def settings(self) -> Model:
        return self.known.retriever.settings

    @property
    def budget(self) -> Budget:
        return self.known.retriever.budget

    def handed_over(self, users: Users) -> np.ndarray:
        """Which users get no recommendations, since the team's own recommender serves them."""
        return (users.history.lengths >= self.warm_from) & self.settings.hand_over_warm

    def recommend(self, users: Users, n: int | None = None) -> Lists:
        return self._serve(users, n, "recommendations")["recommendations"]

    def recommend_new(self, users: Users, n: int | None = None) -> Lists:
        return self._serve(users, n, "new_item_recommendations")["new_item_recommendations"]

    def lists(self, users: Users) -> dict[str, Lists]:
        """All three tables. Merging the audiences of several batches by score, then by key, gives that of one."""
        return self._serve(users, None, "recommendations", "new_item_recommendations", "item_audiences")

    def explain(self, users: Users, item: int, *, new: bool = False) -> list[tuple[str, float]]:
        """What each signal adds to the item's score for the first user, largest first; `new` for the list of new items."""
        stage, user = self.new if new else self.known, users.take(np.arange(1))
        width = self._width(self.settings.list_length)
        candidates = stage.retriever.candidates(user, width, np.array([[item]]))
        column = np.append(np.flatnonzero((candidates.items[0] == item) & candidates.valid[0]), width)[0]
        model = stage.models[self._tiers(user)[0]]
        if model == RANKER and stage.ranker:
            shares = stage.ranker.contributions(candidates.matrix(stage.ranker.names)[0, column])
        else:
            shares = {SIMPLE[model]: float(model_scores(model, None, candidates)[0, column])}
        totals: dict[str, float] = Counter()  # type: ignore[assignment]
        for name, share in shares.items():
            signal = name.partition(".")[0]
            totals[LABELS.get(signal) or SIGNALS[signal].LABEL] += share
        return sorted(totals.items(), key=lambda entry: -entry[1])

    def save(self, folder: Path) -> None:
        def stage(part: Stage) -> dict[str, Any]:
            return {
                "tables": part.retriever.tables,
                "ranker": part.ranker and asdict(part.ranker),
                "models": part.models,
            }

        tree = {"known": stage(self.known), "new": stage(self.new), "content": self.known.retriever.content}
        facts = {"warm_from": self.warm_from, "validation": self.validation, "notes": self.notes}
        bundle.write(
            folder, tree | facts | {"settings": self.settings.model_dump(mode="json"), "budget": asdict(self.budget)}
        )

    @classmethod
    def load(cls, folder: Path, items: Items) -> Self:
        tree = bundle.read(folder)
        settings, budget = Model.model_validate(tree["settings"]), Budget(**tree["budget"])

        def stage(name: str) -> Stage:
            retriever = Retriever(items, tree["content"], name == "new", settings, budget, tree[name]["tables"])
            return Stage(retriever, tree[name]["ranker"] and Ranker(**tree[name]["ranker"]), tree[name]["models"])

        return cls(stage("known"), stage("new"), tree["warm_from"], tree["validation"], tree["notes"])

    def _tiers(self, users: Users) -> np.ndarray:
        return tier_numbers(users.history.lengths, self.warm_from)

    def _width(self, n: int) -> int:
        return max(self.budget.candidates, 2 * n, 2 * self.settings.list_length)

    def _serve(self, users: Users, n: int | None, *tables: str) -> dict[str, Lists]:
        n = self.settings.list_length if n is None else n
        if n < 1:
            raise InputError(f"A list needs a length of 1 or more, not {n}.")
        n = min(n, max(len(self.known.retriever.items), 1))
        nothing: Entries = np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32)
        parts = {table: [nothing] for table in ("recommendations", "new_item_recommendations", "item_audiences")}
        pool, slots = self.new.retriever.pool, self.settings.new_item_slots
        draws = min(len(pool), -(-AUDIENCE_DRAWS * len(pool) // self.budget.population)) * ("item_audiences" in tables)
        for rows in self.known.retriever.blocks(users, self._width(n) + draws):
            block, new = users.take(rows), None
            if len(pool) and (slots or tables != ("recommendations",)):
                starts = (draw(block.keys, 0) * len(pool)).astype(int)
                extra = pool[(starts[:, None] + np.arange(draws)) % len(pool)] if draws else None
                new, pairs = self._rank(self.new, block, n, extra)
                parts["new_item_recommendations"].append(_entries(rows, *new))
                if draws:
                    audiences = parts["item_audiences"]
                    audiences.append(_entries(rows, *pairs))
                    if sum(len(part[0]) for part in audiences[1:]) > max(len(audiences[0][0]), 2**20):
                        audiences[:] = [_audiences(audiences, users.keys, n)]
            served = np.flatnonzero(~self.handed_over(block))
            if "recommendations" in tables and len(served) and len(self.known.retriever.pool):
                top, _ = self._rank(self.known, block.take(served), n)
                if new and slots:
                    top = with_new_items(
                        top, (new[0][served], new[1][served]), self.known.retriever.items.variants, slots
                    )
                parts["recommendations"].append(_entries(rows[served], *top))
        parts["item_audiences"] = [_audiences(parts["item_audiences"], users.keys, n)]
        names, found = np.array(TIERS, object)[self._tiers(users)], {}
        for table in tables:
            rows, items, scores = map(np.concatenate, zip(*parts[table], strict=True))
            ranks = places(np.unique(items if table == "item_audiences" else rows, return_counts=True)[1]) + 1
            found[table] = Lists(rows, items, ranks.astype(np.int32), scores, names[rows])
        return found

    def _rank(self, stage: Stage, users: Users, n: int, extra: np.ndarray | None = None) -> tuple[Ranked, Ranked]:
        """The users' lists, and every pair that was tried with a score that is comparable between users."""
        width, tiers = self._width(n), self._tiers(users)
        candidates = stage.retriever.candidates(users, width, extra)
        common = RANKER if stage.ranker else "blend"
        models = {stage.models[tier] for tier in np.unique(tiers)} | ({common} if extra is not None else set())
        scores = {name: model_scores(name, stage.ranker, candidates) for name in models}
        own = np.zeros(candidates.items.shape, np.float32)
        for tier in np.unique(tiers):
            own[tiers == tier] = scores[stage.models[tier]][tiers == tier]
        lists = ranked(candidates.items[:, :width], candidates.valid[:, :width], own[:, :width])
        pairs = np.where(candidates.valid, candidates.items, -1), scores.get(common, own)
        return varied(lists, stage.retriever.content, self.settings.variety, n), pairs


def _entries(rows: np.ndarray, items: np.ndarray, scores: np.ndarray) -> Entries:
    filled = items >= 0
    return np.repeat(rows, filled.sum(axis=1)), items[filled], scores[filled]


def _audiences(parts: list[Entries], keys: np.ndarray, n: int) -> Entries:
    """The n best distinct users of each item."""
    rows, items, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort([rows, keys[rows], -scores, items])
    order = order[(np.diff(items[order], prepend=-1) != 0) | (np.diff(rows[order], prepend=-1) != 0)]
    order = order[places(np.unique(items[order], return_counts=True)[1]) < n]
    return rows[order], items[order], scores[order]
