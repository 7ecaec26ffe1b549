"""Users with 0 to 20 known interactions: the served model and the meta-learners against tuned baselines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from stereostore.backtesting.baselines import ItemNeighbours, RecentPopularity
from stereostore.backtesting.summary import SERVED
from stereostore.config.meta import Meta
from stereostore.config.model import Model
from stereostore.data import hash_ids
from stereostore.data.metrics import CUTOFF, list_metrics, ndcg
from stereostore.data.splits import period_of
from stereostore.model import TwoStage
from stereostore.research.evaluation.few_shot_report import report
from stereostore.research.evaluation.few_shot_split import UserSplit, regions, roles, within
from stereostore.research.evaluation.results import SERVED_META, Findings, Measurement, Progress
from stereostore.research.evaluation.views import Specs, View, encoded
from stereostore.snapshot import Snapshot

SEEDS = (0, 1, 2)
LENGTH = 20
METRICS = ("ndcg_at_10", "ndcg_at_20", "recall_at_10", "recall_at_20")
TRIALS = (Meta(), Meta(temperature=0.3, learning_rate=0.02))
"""LightGCN and each learner are fitted once for each."""
QUICK_TRIALS = (Meta(episodes=4000, steps=300),)
ABLATIONS = {
    "geography": ("places",),
    "social": ("friends",),
    "stereotypes": ("content.", "affinity.", "ridge.", "segments."),
}
"""A part of the data is dropped by dropping the signals whose names hold one of these."""


class Outcome(NamedTuple):
    model: str
    features: str
    lists: np.ndarray
    """For the test episodes."""
    validation: Sequence[tuple[int, float]] = ()
    """NDCG@10 at each support size."""


def run(
    data: Snapshot,
    features: Specs,
    *,
    quick: bool,
    progress: Progress,
    settings: Model = Model(),  # noqa: B008
    learners: bool = True,
) -> Findings:
    """Run the experiment.

    Args:
        data: The tables in memory.
        features: `Config.features`.
        quick: One seed. Otherwise there are three at every scale, with ablations on the whole data.
        progress: Takes a line of text at each step.
        settings: `Config.model`, for the served model.
        learners: Whether to include LightGCN and the meta-learners, which take most of the time.
    """
    findings, validation = Findings(), []
    if not (learners and find_spec("torch")):
        reason = "they need the extra `torch`" if learners else "they are off; `--experiment few_shot` tries them"
        findings.left_out.append(f"LightGCN and the meta-learners: {reason}.")
    trials = () if findings.left_out else QUICK_TRIALS if quick else TRIALS
    places = {name: spec for name, spec in features["item"].items() if spec.type == "location" and not quick}
    for scale, inside in {"all": None, **regions(encoded(places, data.items)[1].points)}.items():
        part = data if inside is None else within(data, inside)
        items = encoded(features["item"], part.items)
        for seed in SEEDS[:1] if quick else SEEDS:
            topic = f"Few-shot users, scale {scale}, seed {seed}"
            known = ~np.any(roles(hash_ids(part.users.column(0)), seed), axis=0)
            view = View.of(encoded(features["user"], part.users, known, private=True), items)
            if not (split := UserSplit.of(view.apply(part.dataset(view.items, view.users)), seed, settings)):
                findings.left_out.append(f"{topic}: too few users have interactions.")
                continue
            say, whole = partial(_say, progress, topic), inside is None
            for outcome in compete(split, settings, trials, seed, say, served=whole, ablations=whole and not quick):
                findings.measurements += _measure(outcome, split, scale)
                validation += [(outcome.model, *point) for point in outcome.validation if whole]
    if validation:
        findings.extend(report(findings.measurements, validation))
    return findings


def compete(
    split: UserSplit, own: Model, trials: Sequence[Meta], seed: int, progress: Progress, served: bool, ablations: bool
) -> Iterator[Outcome]:
    """Every model, tuned on the validation users. The test users' truth is never read."""
    # What a user will ever take hardly depends on what is in fashion, so the baselines get the log without its clock.
    settings, timeless = own.model_copy(update={"meta": None, "repeats": False}), replace(split.past, now=None)
    for model, kind in ("popularity", RecentPopularity), ("item_knn", ItemNeighbours):
        yield _tuned(model, list(kind.variants(timeless, settings, None)), split)
    if served:
        progress("the served model")
        fitted = TwoStage.fit(split.past, settings)
        yield Outcome(SERVED, own.features, fitted.recommend(split.test.users, LENGTH).items)
    if trials:
        yield from _with_torch(split, settings, trials, seed, progress, served, ablations)


def _with_torch(
    split: UserSplit, own: Model, trials: Sequence[Meta], seed: int, progress: Progress, served: bool, ablations: bool
) -> Iterator[Outcome]:
    from stereostore.research.meta import lightgcn, source, tasks, training
    from stereostore.research.meta.learners import Maml, Prototypical, learners_of

    progress("LightGCN")
    fits = (lightgcn.LightGcn.fit(split.past, own.model_copy(update={"meta": one}), seed) for one in trials)
    yield _tuned("lightgcn", [variant for fit in fits for variant in fit.variants()], split)

    progress("the sources, without the users of the episodes")
    settings = own.model_copy(update={"meta": trials[0]})
    width, horizon = trials[0].candidates, period_of(split.past, own)
    folds = training.training_folds(split.past, settings, horizon, seed)
    retriever, chosen, best = tasks.fit_sources(split.past, settings, horizon), dict[str, Meta](), dict[str, Any]()
    every = tasks.signal_names(retriever, split.past.users)
    subsets = {f"_no_{part}": [n for n in every if not any(w in n for w in words)] for part, words in ABLATIONS.items()}
    variants = {"": every} | {key: one for key, one in subsets.items() if ablations and one != every}
    for suffix, names in variants.items():
        answered = [training.LabelledTasks.of(part, names, width) for part in (folds, [(retriever, split.validation)])]
        test, learners = tasks.Tasks.of(retriever, split.test.users, names, width), learners_of(trials[0])
        if ablations and not suffix:
            learners |= {"maml_no_adaptation": Maml(0), "prototypical_no_adaptation": Prototypical(adapts=False)}
        for model, learner in learners.items():
            family, say = model.partition("_")[0], partial(_say, progress, model + suffix)
            configs = [chosen[family]] if family in chosen else trials
            tried = [(training.train(learner, answered[0], answered[1], one, seed, say), one) for one in configs]
            trained, chosen[family] = max(tried, key=lambda pair: pair[0].quality)
            best.setdefault(family, trained)
            lists = test.ranked(trained.scores(test)).items[:, :LENGTH]
            yield Outcome(model + suffix, own.features, lists, trained.validation)
    if served:
        progress("the served model with the meta-learners")
        fitted = TwoStage.fit(split.past, settings, sources=source.sources_with(best))
        yield Outcome(SERVED_META, own.features, fitted.recommend(split.test.users, LENGTH).items)


def _tuned(model: str, variants: Sequence[Any], split: UserSplit) -> Outcome:
    """At each support size, by the variant that validates best there."""
    lists, sizes = np.full((len(split.test), LENGTH), -1), split.test.users.history.lengths
    quality: list[tuple[int, float]] = []
    for shots in np.unique(sizes).tolist():
        asked, best = split.validation.take(np.flatnonzero(split.validation.users.history.lengths == shots)), 0
        if len(asked):
            scores = [ndcg(one.recommend(asked.users, CUTOFF).items, asked.truth).mean() for one in variants]
            best, quality = int(np.argmax(scores)), [*quality, (shots, float(max(scores)))]
        rows = np.flatnonzero(sizes == shots)
        lists[rows] = variants[best].recommend(split.test.users.take(rows), LENGTH).items
    return Outcome(model, "none", lists, quality)


def _measure(outcome: Outcome, split: UserSplit, scale: str) -> Iterable[Measurement]:
    values, sizes = list_metrics(outcome.lists, split.test.truth), split.test.users.history.lengths
    for shots in np.unique(sizes).tolist():
        for metric in METRICS:
            own = values[metric][sizes == shots]
            yield Measurement("few_shot", outcome.model, outcome.features, metric, float(own.mean()), shots, scale, own)


def _say(progress: Progress, topic: str, text: str) -> None:
    progress(f"{topic}: {text}")
