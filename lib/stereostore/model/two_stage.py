"""The served model. The night's batches and the reader both call it, and get the same lists."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Self

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from stereostore.arrays import row_numbers
from stereostore.config.model import Model
from stereostore.data import Dataset, Features, Users, draw
from stereostore.data.splits import is_new, period_of
from stereostore.errors import SetupError
from stereostore.model.base import Lists
from stereostore.model.budget import Budget
from stereostore.model.compute import Compute
from stereostore.model.content import Content
from stereostore.model.paging import list_length, paged
from stereostore.model.retrieval import VOTES, Candidates, Retriever
from stereostore.model.rules import Variants, hidden, varied, with_new_items
from stereostore.model.sources import SOURCES, Source
from stereostore.model.stage import Stage, tiers_of
from stereostore.model.training import Stages, Trainer


@dataclass(frozen=True)
class TwoStage:
    """A `Recommender` in which sources propose candidates, a ranker orders them, and the shop's rules come last."""

    retriever: Retriever
    stages: Stages
    content: Content
    is_word: np.ndarray
    is_group: np.ndarray
    variants: Variants
    horizon: float | None
    """The seconds ahead for which it was trained; None for a log without real times."""

    @classmethod
    def fit(
        cls,
        data: Dataset,
        settings: Model,
        *,
        reuse: "TwoStage | None" = None,
        sources: Mapping[str, type[Source]] = SOURCES,
        compute: Compute = Compute(),  # noqa: B008
        fold_compute: Compute = Compute(),  # noqa: B008
        progress: Callable[[str], None] = lambda _: None,
    ) -> Self:
        """With `reuse`, keep that model's rankers, tiers and figures, and fit only the sources.

        `compute` fits the sources that serve, and `fold_compute` those on which the rankers are trained.
        """
        items, budget = data.items, Budget.of(len(data.users), settings)
        if reuse:  # the kept rankers would misread signals that are summed over longer tables than they knew
            budget = replace(budget, candidates=min(budget.candidates, reuse.retriever.budget.candidates))
        content = Content.of(items.features, items.is_word, settings.features, items.is_group)
        horizon = period_of(data, settings)
        horizon = horizon and ((reuse and reuse.horizon) or horizon)
        new = is_new(data, settings) & items.available
        trainer = Trainer(data, content, new, horizon, settings, budget, sources, fold_compute, progress)
        import_module("scipy.linalg")  # SciPy has a BLAS of its own, and the limit binds only those that are loaded
        with threadpool_limits(1):  # BLAS sums in another order on each number of threads
            stages = reuse.stages if reuse else trainer.stages()  # first, so that no fold's tables lie beside tonight's
            progress("Fitting the sources on all the interactions")
            retriever = replace(trainer, compute=compute).retriever(data, items.available, new)
            nobody = data.users.take(np.arange(0))
            offered = [{VOTES, *retriever.signals(nobody, kind, cold=False)} for kind in (False, True)]
            if not reuse and stages.absent(offered):  # a source that spoke in the folds has nothing to say tonight
                stages = replace(trainer, offered=offered).stages()
        stages = replace(stages, warm_from=settings.warm_from or stages.warm_from)
        if absent := stages.absent(offered):
            raise SetupError(f"The kept ranker reads {min(absent)}, which this data no longer gives. Train a new one.")
        return cls(retriever, stages, content, items.is_word, items.is_group, Variants.of(items.variants), horizon)

    @property
    def settings(self) -> Model:
        return self.retriever.settings

    def tiers(self, users: Users) -> np.ndarray:
        """Each user's place in `TIERS`."""
        return tiers_of(users, self.stages.warm_from)

    def handed_over(self, users: Users) -> np.ndarray:
        """Which users get no recommendations from the night, since the team's own recommender serves them."""
        return (users.history.lengths >= self.stages.warm_from) & self.settings.hand_over_warm

    def recommend(
        self, users: Users, n: int | None = None, allowed: np.ndarray | None = None, *, new: bool = False
    ) -> Lists:
        """The best n items of each user, among a mask of items if one is given, and with `new` among the new ones.

        A longer list starts with the shorter one, and a list is short only when too few items are eligible.
        """
        n = list_length(self.settings.list_length if n is None else n, len(self.content))
        first, twins = _twins(users)
        users, found = users.take(first), Lists.empty(len(first), n)
        for rows in self.retriever.blocks(users):
            found.put(rows, self._block(users.take(rows), n, allowed, new))
        return found.take(twins)

    def score_new(self, users: Users, items: Features | np.ndarray) -> np.ndarray:
        """(users, items) scores on the scale of the lists of new items, which can be compared between users.

        `items` is the metadata of items that the catalogue need not have, or (users, n) positions of new items.
        """
        retriever, stage, noon = self.retriever, self.stages.new, isinstance(items, Features)
        if isinstance(items, Features):
            content = self.content_of(items)
            sources = {name: one.for_items(items, content) for name, one in retriever.sources.items() if one.COLD}
            retriever, items = replace(retriever, sources=sources), np.tile(np.arange(len(content)), (len(users), 1))
        signals = retriever.signals(users, new=True, cold=stage.cold)
        if noon and stage.ranker:  # nobody has had such an item, so the other sources' signals are zero
            signals = dict.fromkeys(stage.ranker.names, np.zeros_like) | signals
        return stage.pair_scores(Candidates(items, items >= 0, np.zeros(items.shape, np.float32), signals))

    def content_of(self, features: Features) -> Content:
        return Content.of(features, self.is_word, self.settings.features, self.is_group)

    def barred(self, users: Users) -> sp.csr_array:
        """(users, items): what each user has had and may not be offered again, with its variants."""
        return self.variants.spread(hidden(users.history, self.settings))

    def _block(self, users: Users, n: int, allowed: np.ndarray | None, new: bool) -> Lists:
        slots, length = self.settings.new_item_slots, self.settings.list_length
        if new or not slots:
            return self._lists(self.stages.new if new else self.stages.main, users, n, allowed)
        lists = self._lists(self.stages.main, users, max(n, length), allowed)
        fresh = self._lists(self.stages.new, users, length, allowed)
        return with_new_items(lists, fresh, self.variants, max(length - slots, 0), length).first(n)

    def _lists(self, stage: Stage, users: Users, n: int, allowed: np.ndarray | None) -> Lists:
        def page(rows: np.ndarray, barred: sp.csr_array, width: int) -> tuple[Candidates, Lists]:
            left = users if len(rows) == len(users) else users.take(rows)
            signals = self.retriever.signals(left, stage.new, stage.cold)
            found = self.retriever.candidates(signals, stage.new, width, barred, allowed)
            ranked = Lists.ranked(found.items, found.valid, stage.served_scores(self.tiers(left), found))
            return found, varied(self.variants.one_of_each(ranked), self.content, self.settings.variety, n)

        if not len(self.retriever.pools[stage.new].order):
            return Lists.empty(len(users), n)
        return paged(page, hidden(users.history, self.settings), self.variants, self.retriever.width(stage.new), n)


def _twins(users: Users) -> tuple[np.ndarray, np.ndarray]:
    """One of each group of users who have the same attributes and nothing else, and each user's group."""
    apart, features = users.history.lengths > 0, users.features
    if users.friends is not None:
        apart |= np.diff(users.friends.links.indptr) > 0
    if features.points is not None:
        apart |= features.points.any(axis=1)
    if (~apart).sum() < 2:
        return np.arange(len(users)), np.arange(len(users))
    matrix = features.view("both")
    hashes = np.bincount(row_numbers(matrix), matrix.data * draw(matrix.indices.astype(np.uint64), 0), len(users))
    groups = np.column_stack([np.where(apart, np.arange(len(users)), -1), hashes])
    return np.unique(groups, axis=0, return_index=True, return_inverse=True)[1:]
