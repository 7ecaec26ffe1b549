"""The trained model. Spark's batches and the reader both call it, and get the same lists."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Items, Users, draw
from stereostore.errors import InputError
from stereostore.ranking import bundle
from stereostore.ranking.budget import Budget
from stereostore.ranking.lists import Audiences, Collector, Lists
from stereostore.ranking.ranker import Ranker
from stereostore.ranking.retrieval import Retriever
from stereostore.ranking.rules import with_new_items
from stereostore.ranking.stage import TIERS, Stage, tier_numbers

TABLES = MAIN, NEW, AUDIENCES = "recommendations", "new_item_recommendations", "item_audiences"
DRAWS_PER_PLACE = 2.5


@dataclass(frozen=True)
class Recommender:
    known: Stage
    """Serves all the available items."""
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
        return self._serve(users, n, MAIN)[MAIN]

    def recommend_new(self, users: Users, n: int | None = None) -> Lists:
        return self._serve(users, n, NEW)[NEW]

    def lists(self, users: Users) -> dict[str, Lists]:
        """All three tables. Merging the audiences of several batches by score, then by key, gives that of one."""
        return self._serve(users, None, *TABLES)

    def explain(self, users: Users, item: int, *, new: bool = False) -> list[tuple[str, float]]:
        """What each signal adds to the item's score for the first user, largest first. `new` picks the list."""
        user = users.take(np.arange(1))
        tier = tier_numbers(user.history.lengths, self.warm_from)[0]
        return (self.new if new else self.known).explain(user, tier, item)

    def save(self, folder: Path) -> None:
        tree: dict[str, Any] = {"warm_from": self.warm_from, "validation": self.validation, "notes": self.notes}
        tree |= {"settings": self.settings.model_dump(mode="json"), "budget": asdict(self.budget)}
        for name, stage in ("known", self.known), ("new", self.new):
            ranker = stage.ranker and asdict(stage.ranker)
            tree[name] = {"tables": stage.retriever.tables, "ranker": ranker, "models": stage.models}
        bundle.write(folder, tree | {"content": self.known.retriever.content})

    @classmethod
    def load(cls, folder: Path, items: Items) -> Self:
        tree = bundle.read(folder)
        settings, budget = Model.model_validate(tree["settings"]), Budget(**tree["budget"])

        def stage(name: str) -> Stage:
            retriever = Retriever(items, tree["content"], name == "new", settings, budget, tree[name]["tables"])
            return Stage(retriever, tree[name]["ranker"] and Ranker(**tree[name]["ranker"]), tree[name]["models"])

        return cls(stage("known"), stage("new"), tree["warm_from"], tree["validation"], tree["notes"])

    def _serve(self, users: Users, n: int | None, *wanted: str) -> dict[str, Lists]:
        n = self.settings.list_length if n is None else n
        if n < 1:
            raise InputError(f"A list needs a length of 1 or more, not {n}.")
        items, pool, slots = self.known.retriever.items, self.new.retriever.pool, self.settings.new_item_slots
        tiers = tier_numbers(users.history.lengths, self.warm_from)
        names = np.array(TIERS, object)[tiers]
        tables = {MAIN: Collector(names), NEW: Collector(names), AUDIENCES: Audiences(names, users.keys, n)}
        # Each user is also tried on a run of new items that their key picks, so that every one gets an audience.
        draws = int(np.ceil(len(pool) * min(DRAWS_PER_PLACE * max(n, 10) / self.budget.population, 1)))
        draws, n = draws * (AUDIENCES in wanted), min(n, max(len(items), 1))
        for rows in self.known.retriever.blocks(users, self.known.width(n) + draws):
            block, new = users.take(rows), None
            if len(pool) and (NEW in wanted or slots):
                starts = (draw(block.keys, 0) * len(pool)).astype(int)
                extra = pool[(starts[:, None] + np.arange(draws)) % len(pool)] if draws else None
                new, pairs = self.new.rank(block, tiers[rows], n, extra)
                tables[NEW].add(rows, *new)
                if draws:
                    tables[AUDIENCES].add(rows, *pairs)
            served = np.flatnonzero(~self.handed_over(block))
            if MAIN in wanted and len(served) and len(self.known.retriever.pool):
                top, _ = self.known.rank(block.take(served), tiers[rows[served]], n)
                if new and slots:
                    top = with_new_items(top, new[0][served], items.variants, slots)
                tables[MAIN].add(rows[served], *top)
        return {name: tables[name].result() for name in wanted}
