"""Trains and validates the rankers on folds, in each of which the sources are fitted without the answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stereostore.config.model import Model
from stereostore.data import Dataset, draw
from stereostore.data.splits import BANDS, Fold, Questions, forward, held_out
from stereostore.model.budget import USUAL_CANDIDATES, Budget
from stereostore.model.compute import Compute, in_threads
from stereostore.model.content import Content
from stereostore.model.examples import EXAMPLES, MISSES, examples
from stereostore.model.ranker import Examples, Ranker
from stereostore.model.retrieval import VOTES, Retriever
from stereostore.model.sources import Source
from stereostore.model.sources.base import Training
from stereostore.model.stage import RANKER, TIERS, Stage
from stereostore.model.validation import Validation

MIN_USERS, MIN_HITS = 100, 200
"""With fewer users who have interactions, or fewer hits among their candidates, the votes serve and no ranker."""
HELD_OUT_FOLDS = 5
FEWEST_HIDDEN = 0.08
"""The least share of the items that a held-out fold hides, where there are new items to be ranked."""
FOLD_SEED, VALIDATION_SEED = 7001, 7005
VALIDATION_SHARE = 0.25
VALIDATION_PART = 5
"""Validation asks one question for every so many that training may."""
MOST_CUTS, CUT_STEP = 12, 0.75
"""Forward cuts lie this many horizons apart."""
FEWEST_LAUNCHES, MOST_STAND_INS = 600, 0.15
"""The new items that a forward fold should have, and the largest share of the older ones that may stand in."""
MOST_WIDENING = 6
"""A fold may rank up to this many times the usual number of new items."""
MIN_PAST = 0.15
"""The least share of the events that lies before a cut. With less, the sources are too unlike those that serve."""
CUT_INTERACTIONS = 5_000_000
"""The sources are fitted for as many forward cuts as add up to about this many interactions, and for at least one."""


class Learned(NamedTuple):
    stage: Stage
    validation: Validation | None


@dataclass(frozen=True)
class Stages:
    """All that training learns beside the sources' tables, and so all that `--keep-model` keeps."""

    main: Stage
    new: Stage
    warm_from: int
    validation: dict[str, float]

    def absent(self, offered: list[set[str]]) -> set[str]:
        """The signals that a stage reads and is not offered."""
        return (self.main.inputs - offered[0]) | (self.new.inputs - offered[1])


@dataclass(frozen=True)
class Trainer:
    data: Dataset
    content: Content
    new: np.ndarray
    """Tonight's new items."""
    horizon: float | None
    settings: Model
    budget: Budget
    kinds: Mapping[str, type[Source]]
    compute: Compute
    progress: Callable[[str], None]
    offered: list[set[str]] | None = None
    """The signals that each stage may read, if not all that the last fold gives."""

    def retriever(self, data: Dataset, eligible: np.ndarray, new: np.ndarray) -> Retriever:
        context = self.content, eligible, new, self.horizon, self.settings, self.budget, self.compute
        return Retriever.fit(Training(data, *context), self.kinds)

    def stages(self) -> Stages:
        """Forward cuts teach a ranker where they hold enough hits, and held-out users and items where they do not."""
        stages = [
            Stage(new=False, cold=False),
            Stage(new=True, cold=not (self.horizon and self.data.counts[self.new].any())),
        ]
        wanted = stages if self.new.any() and not self.content.is_empty else stages[:1]
        learned: dict[bool, Learned] = {}
        if self.horizon:
            learned = self._learn(wanted, self._forward_folds(hide_items=wanted[-1].new), forward=True)
        if untaught := [one for one in wanted if one.new not in learned or not learned[one.new].stage.ranker]:
            folds = self._held_out_folds(hide_items=untaught[-1].new)
            kinds = {name: kind for name, kind in self.kinds.items() if kind.COLD or not untaught[0].new}
            fallback = replace(self, kinds=kinds)._learn(
                [replace(one, cold=one.new) for one in untaught], folds, forward=False
            )
            for kind, found in fallback.items():
                if found.stage.ranker or kind not in learned or not learned[kind].validation:
                    learned[kind] = found
        checked, figures = learned[False].validation, dict[str, float]()
        warm_from = self.settings.warm_from or (checked.warm_from() if checked else int(BANDS[-1]))
        for kind, (stage, validation) in learned.items():
            stages[kind], measured = validation.with_models(stage, warm_from) if validation else (stage, {})
            figures |= measured
        return Stages(stages[0], stages[1], warm_from, figures)

    def _fold_count(self, interactions: int, most: int) -> int:
        return int(np.clip(interactions // max(len(self.data.users.history.items), 1), 1, most))

    def _forward_folds(self, hide_items: bool) -> list[Callable[[], Fold]]:
        """The last ends with the log and validates. The answers of all the others come before its cut."""
        assert self.data.now is not None
        assert self.horizon
        now, horizon = np.nextafter(self.data.now, np.inf), self.horizon
        earlier = now - horizon * (1 + CUT_STEP * np.arange(self._fold_count(CUT_INTERACTIONS, MOST_CUTS)))
        times = self.data.events.times
        earlier = [end for end in earlier[::-1] if np.mean(~(times >= end - horizon)) >= MIN_PAST]
        # A few launches would be learned by heart, so in the folds that train, some older items stand in for more.
        had, had_before = self.data.counts > 0, np.zeros(len(self.data.items), bool)
        had_before[self.data.events.items[times < now - horizon]] = True
        lacking = FEWEST_LAUNCHES - np.count_nonzero(had & ~had_before) if hide_items else 0
        share, draws = np.clip(lacking / max(had.sum(), 1), 0, MOST_STAND_INS), draw(self.data.items.keys, FOLD_SEED)
        stand_ins = [(draws + number * share) % 1 < share for number in range(len(earlier))]
        return [
            partial(forward, self.data, end - horizon, end, self.settings, hide)
            for end, hide in zip([*earlier, now], [*stand_ins, None], strict=True)
        ]

    def _held_out_folds(self, hide_items: bool) -> list[Callable[[], Fold]]:
        data = self.data
        questions = np.digitize(data.users.history.lengths, BANDS + 1).sum() / HELD_OUT_FOLDS
        needed = int(np.clip(np.ceil(self.budget.queries / max(questions, 1)), 1, HELD_OUT_FOLDS))
        count = self._fold_count(self.budget.held_out_interactions, needed)
        # Hidden items thin out the main lists' examples, so about as many are hidden as are new tonight.
        share = np.clip(self.new.sum() / max(len(self.new), 1), FEWEST_HIDDEN, 1 / HELD_OUT_FOLDS)
        users = (draw(data.users.keys, FOLD_SEED) * HELD_OUT_FOLDS).astype(int)
        items = np.where(hide_items & (data.counts > 0), draw(data.items.keys, FOLD_SEED) // share, -1)
        return [partial(held_out, data, users == fold, items == fold, self.settings) for fold in range(count)]

    def _learn(self, stages: list[Stage], folds: list[Callable[[], Fold]], forward: bool) -> dict[bool, Learned]:
        """The last fold validates: all of it if it is a forward cut, and otherwise some users that it sets aside."""
        trains = np.count_nonzero(self.data.users.history.lengths) >= MIN_USERS
        folds = folds if trains else folds[-1:]
        found: dict[bool, list[list[Examples]]] = {stage.new: [] for stage in stages}
        checks: dict[bool, Questions] = {}
        nobody = self.data.users.take(np.arange(0))
        for number, make in enumerate(folds, 1):
            self.progress(f"Fitting the sources without the answers, {number} of {len(folds)}")
            fold = make()
            retriever = self.retriever(fold.past, fold.eligible, fold.new)
            for stage in stages:
                questions = fold.new_questions if stage.new else fold.questions
                limit = self.budget.queries // len(folds)
                if number == len(folds):
                    checks[stage.new] = questions
                if not forward and number == len(folds):
                    aside = draw(questions.users.keys, VALIDATION_SEED) < VALIDATION_SHARE
                    checks[stage.new], questions = (questions.take(np.flatnonzero(part)) for part in (aside, ~aside))
                if stage.new:  # with fewer candidates a hit is rarer, and a question cheaper
                    limit = limit * USUAL_CANDIDATES // self.budget.candidates // 2
                asked = questions.sample(limit if trains else 0)
                found[stage.new].append(self._examples(retriever, stage, asked, len(folds)))
            if number < len(folds):
                del fold, retriever, questions, asked  # or their tables would stay in memory beside the next fold's

        def readable(stage: Stage) -> set[str]:
            """The last fold's sources validate the ranker, so it reads only what they give."""
            names = {VOTES, *retriever.signals(nobody, stage.new, stage.cold)}
            return names & self.offered[stage.new] if self.offered else names

        def trained(stage: Stage, count: int) -> Stage:
            parts = [part for fold in found[stage.new][:count] for part in fold if part.labels.any()]
            if sum(part.labels.sum() for part in parts) < MIN_HITS:
                return stage
            ranker = Ranker.fit(Examples.joined(parts, readable(stage)), self.budget.networks, stage.new, forward)
            return replace(stage, ranker=ranker, models=(RANKER,) * len(TIERS))

        self.progress("Training the rankers")
        judged = in_threads(lambda stage: trained(stage, len(folds) - forward), stages)
        # The latest period is the most like the next, so the ranker that serves learns from it too.
        served = in_threads(lambda one: trained(one, len(folds)) if one.ranker and forward else one, judged)
        learned = {}
        for before, after in zip(judged, served, strict=True):
            questions = checks[after.new].sample(self.budget.queries // VALIDATION_PART)
            context = self.content, readable(after), self.compute
            learned[after.new] = Learned(
                after, Validation.of(retriever, before, questions, *context) if len(questions) else None
            )
        return learned

    def _examples(self, retriever: Retriever, stage: Stage, asked: Questions, folds: int) -> list[Examples]:
        """The candidates are as large a share of the fold's new items as they will be of tonight's.

        A ranker that had only seen the best of many could not order all of a few.
        """
        width = retriever.width(stage.new)
        if stage.new:
            width = int(width * np.clip(len(retriever.pools[1].order) / max(self.new.sum(), width), 1, MOST_WIDENING))
        parts, misses = list(retriever.blocks(asked.users, width)), max(EXAMPLES // (folds * len(asked) + 1), MISSES)
        return self.compute.map("examples", examples, (retriever, stage, asked, width, misses), parts)
