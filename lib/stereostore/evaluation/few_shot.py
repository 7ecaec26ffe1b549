"""Users with 0 to 20 known interactions: the meta-learners against tuned baselines, over the whole catalogue."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stereostore.config.features import FeatureSpec
from stereostore.config.meta import Meta
from stereostore.evaluation.few_shot_baselines import LENGTH, settings, tuned
from stereostore.evaluation.few_shot_report import report
from stereostore.evaluation.few_shot_split import Split, regions, within
from stereostore.evaluation.metrics import list_metrics
from stereostore.evaluation.results import Findings, Measurement, Progress
from stereostore.meta.context import Context
from stereostore.meta.course import Course, fit_context
from stereostore.meta.learners import Learner, Maml, Prototypical
from stereostore.meta.lightgcn import lightgcn
from stereostore.meta.tasks import Episodes, Lessons, Tasks, make_tasks
from stereostore.meta.training import learners, overall, train
from stereostore.snapshot import Snapshot
from stereostore.solvers.top import top_n
from stereostore.stereotypes import discover

SEEDS = (0, 1, 2)
METRICS = ("ndcg_at_10", "ndcg_at_20", "recall_at_10", "recall_at_20")
TRIALS = (Meta(), Meta(temperature=0.3, learning_rate=0.02))
"""Every model is fitted once for each."""
QUICK_TRIALS = (Meta(episodes=4000, steps=300),)
MIN_TRAINING_USERS, MIN_HELD_OUT_USERS = 50, 5


@dataclass(frozen=True)
class Outcome:
    model: str
    features: str
    lists: np.ndarray
    """For the test episodes."""
    validation: dict[int, float]
    """NDCG@10 at each support size."""


def run(data: Snapshot, features: dict[str, dict[str, FeatureSpec]], *, quick: bool, progress: Progress) -> Findings:
    """Three seeds at every scale, with ablations on the whole data; if `quick`, one seed and nothing else."""
    everywhere = discover(features["item"], data.items).encode(data.items)
    scales = {"all": np.ones(len(data.items), bool)} | ({} if quick else regions(everywhere.points))
    findings, validation = Findings(), []
    for scale, inside in scales.items():
        part = within(data, inside)
        items = everywhere if scale == "all" else discover(features["item"], part.items).encode(part.items)
        for seed in SEEDS[:1] if quick else SEEDS:
            split = Split.of(part, items, features["user"], seed)
            if _too_small(split):
                findings.left_out.append(
                    f"Few-shot users, scale {scale}, seed {seed}: too few users have interactions."
                )
                continue
            say = partial(_say, progress, f"Few-shot users, scale {scale}, seed {seed}")
            for outcome in contest(split, QUICK_TRIALS if quick else TRIALS, seed, not quick and scale == "all", say):
                findings.measurements += measure(outcome, split.test, scale)
                if scale == "all":
                    validation += [(outcome.model, shots, value) for shots, value in outcome.validation.items()]
    if validation:
        findings.extend(report(findings.measurements, validation))
    return findings


def contest(
    split: Split, trials: tuple[Meta, ...], seed: int, ablations: bool, progress: Progress
) -> Iterator[Outcome]:
    """Every model, tuned on the validation users. The test users' truth is never read."""
    config = trials[0]
    progress("LightGCN and the baselines")
    context = fit_context(split.items, split.training, "stereotypes", config, seed)
    embeddings = [context.embedding, *(lightgcn(split.training.history.matrix(), trial, seed) for trial in trials[1:])]
    for model, scorers in settings(context, embeddings).items():
        yield Outcome(model, "none", *tuned(scorers, split.validation, split.test))

    progress("episodes")
    whole = _Material(Course.of(split.items, split.training, "stereotypes", config, seed), context, split)
    prepared, chosen = whole.prepare(config), {}
    for model, learner in learners(config).items():
        tried = [(_learn(model, learner, prepared, trial, seed, progress), trial) for trial in trials]
        outcome, chosen[model] = max(tried, key=lambda pair: overall(pair[0].validation))
        yield outcome
    if not ablations:
        return
    fixed: dict[str, Learner] = {"maml": Maml(inner_steps=0), "prototypical": Prototypical(adapts=False)}
    for model, learner in fixed.items():
        yield _learn(f"{model}_no_adaptation", learner, prepared, chosen[model], seed, progress)
    for dropped, material in whole.ablations():
        prepared = material.prepare(config)
        for model, learner in learners(config).items():
            yield _learn(f"{model}_no_{dropped}", learner, prepared, chosen[model], seed, progress)


def measure(outcome: Outcome, test: Episodes, scale: str) -> list[Measurement]:
    values = list_metrics(outcome.lists, test.truth)
    one = partial(Measurement, experiment="few_shot", model=outcome.model, features=outcome.features, scale=scale)
    return [
        one(metric=metric, shots=int(shots), value=float(per_user.mean()), per_user=per_user)
        for shots in np.unique(test.shots)
        for metric in METRICS
        for per_user in [values[metric][test.shots == shots]]
    ]


@dataclass(frozen=True)
class _Material:
    """The learners train on the course, and are validated and tested in the context that the baselines have."""

    course: Course
    context: Context
    split: Split

    def prepare(self, config: Meta) -> tuple[Lessons, Lessons, Tasks]:
        return (
            self.course.lessons(config.candidates),
            self.split.validation.lessons(self.context, config.candidates),
            make_tasks(self.context, self.split.test.users, config.candidates),
        )

    def ablations(self) -> Iterator[tuple[str, "_Material"]]:
        """Each context that the data has is taken from the candidates and the features alike."""

        def contexts(change: Callable[[Context], Context]) -> _Material:
            course = Course([(change(context), episodes) for context, episodes in self.course.folds])
            return replace(self, course=course, context=change(self.context))

        def alone(episodes: Episodes) -> Episodes:
            return replace(episodes, users=replace(episodes.users, circle=None))

        if self.context.points.any():
            yield "geography", contexts(Context.without_geography)
        if self.split.training.circle is not None:
            split = replace(self.split, validation=alone(self.split.validation), test=alone(self.split.test))
            course = Course([(context, alone(episodes)) for context, episodes in self.course.folds])
            yield "social", replace(self, course=course, split=split)
        if self.context.content.nnz or self.context.segments.nnz:
            yield "stereotypes", contexts(Context.without_stereotypes)


def _learn(
    model: str, learner: Learner, prepared: tuple[Lessons, Lessons, Tasks], config: Meta, seed: int, progress: Progress
) -> Outcome:
    lessons, validation, test = prepared
    trained, quality = train(learner, lessons, validation, config, seed, partial(_say, progress, model))
    lists = np.take_along_axis(test.items, top_n(trained.scores(test), LENGTH), axis=1)
    return Outcome(model, "none" if model.endswith("_no_stereotypes") else "stereotypes", lists, quality)


def _too_small(split: Split) -> bool:
    held_out = min(np.count_nonzero(part.shots == 0) for part in (split.validation, split.test))
    return bool(np.count_nonzero(split.training.history.lengths) < MIN_TRAINING_USERS or held_out < MIN_HELD_OUT_USERS)


def _say(progress: Progress, topic: str, text: str) -> None:
    progress(f"{topic}: {text}")
