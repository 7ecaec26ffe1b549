"""The outer loop, and the trained learner that it leaves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import stacked
from stereostore.config.meta import Meta
from stereostore.config.model import Model
from stereostore.data import Dataset, draw
from stereostore.data.metrics import gains, ideal_dcg
from stereostore.data.splits import Questions
from stereostore.model.ranker import KNEE, LOWEST_KNEE
from stereostore.model.retrieval import Retriever
from stereostore.research.meta.device import best_device, torch
from stereostore.research.meta.episodes import episodes, without_users
from stereostore.research.meta.learners import Learner, TaskBatch, query_loss
from stereostore.research.meta.tasks import Tasks, fit_sources

FOLDS, FOLD_SEED = 3, 9100
TRAINING_SHOTS = (0, 1, 3, 5, 10, 20)
BATCH_USERS, SCORED_USERS, SCALING_USERS = 48, 128, 500
"""The users of one update, of one call at scoring time, and from whom the features' scales are taken."""
CHECKPOINTS = 5
WEIGHT_DECAY, MAX_GRADIENT = 0.05, 5
"""AdamW's decay, and the norm at which a gradient is clipped."""
MIN_SPREAD = 1e-5
"""A feature that varies less than this counts as constant."""

EpisodeFold = tuple[Retriever, Questions]
"""Episodes, and sources that were fitted without their users."""


class LabelledTasks(NamedTuple):
    """Tasks whose features are the signals of `names`, with what each user went on to like."""

    names: list[str]
    tasks: Tasks
    truth: sp.csr_array

    @classmethod
    def of(cls, folds: Sequence[EpisodeFold], names: list[str], width: int) -> "LabelledTasks":
        tasks = Tasks.joined([Tasks.of(retriever, asked.users, names, width) for retriever, asked in folds])
        return cls(names, tasks, stacked([asked.truth for _, asked in folds]))


def training_folds(data: Dataset, settings: Model, horizon: float | None, seed: int) -> list[EpisodeFold]:
    """Sources that held the episodes' answers would teach the learners to trust them too much.

    Each fold costs a fit of the sources, so there are only as many as it takes to find enough long histories.
    """
    wanted = (settings.meta or Meta()).episodes // len(TRAINING_SHOTS)
    supply = np.count_nonzero(data.users.history.lengths > TRAINING_SHOTS[-2]) / FOLDS
    used, found = int(np.clip(round(wanted / max(supply, 1)), 1, FOLDS)), []
    folds = (draw(data.users.keys, FOLD_SEED + seed) * FOLDS).astype(int)
    for fold in range(used):
        past = without_users(data, folds == fold, settings)
        if len(asked := episodes(data, past, np.flatnonzero(folds == fold), settings, wanted // used, TRAINING_SHOTS)):
            found.append((fit_sources(past, settings, horizon), asked))
    return found


@dataclass(frozen=True)
class TrainedLearner:
    learner: Learner
    names: list[str]
    """The signals that it reads."""
    weights: dict[str, np.ndarray]
    """With `knee`, `centre` and `gain`, which standardise the features."""
    validation: Sequence[tuple[int, float]] = ()
    """NDCG@10 at each support size."""

    @property
    def quality(self) -> float:
        return float(np.mean([value for _, value in self.validation]))

    def scores(self, tasks: Tasks) -> np.ndarray:
        """(users, candidates); -inf for padding. Worked in float64 and rounded, so that no batch leaves a trace."""
        weights = {name: torch.tensor(value, dtype=torch.float64) for name, value in self.weights.items()}
        scores = np.empty(tasks.items.shape, np.float32)
        with torch.no_grad():
            for start in range(0, len(scores), SCORED_USERS):
                rows = slice(start, start + SCORED_USERS)
                scores[rows] = self.learner.scores(weights, _batch(_scaled(tasks.take(rows), self.weights), weights))
        return np.where(tasks.items >= 0, scores, -np.inf)


def train(
    learner: Learner,
    training: LabelledTasks,
    validation: LabelledTasks,
    config: Meta,
    seed: int,
    progress: Callable[[str], None],
) -> TrainedLearner:
    """The best of a few checkpoints on the validation users."""
    device, random, scaling = best_device(), np.random.default_rng(seed), _scaling(training.tasks)
    start = learner.start(len(training.names), torch.Generator().manual_seed(seed))
    weights = {name: value.to(device).requires_grad_() for name, value in start.items()}
    optimiser = torch.optim.AdamW(weights.values(), config.learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, config.steps)
    worth = (gains(training.tasks.items, training.truth) / ideal_dcg(training.truth)[:, None]).astype(np.float32)
    useful, checkpoints = np.flatnonzero(worth.any(axis=1) | ~worth.any()), []
    for step in range(1, config.steps + 1):
        rows = random.choice(useful, BATCH_USERS)
        batch = _batch(_scaled(training.tasks.take(rows), scaling), weights)
        optimiser.zero_grad()
        query_loss(learner, weights, batch, torch.tensor(worth[rows], device=device)).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), MAX_GRADIENT, foreach=True)
        optimiser.step()
        schedule.step()
        if step * CHECKPOINTS % config.steps < CHECKPOINTS:
            arrays = {name: value.detach().cpu().numpy().copy() for name, value in weights.items()}
            trained = TrainedLearner(learner, training.names, arrays | scaling)
            quality = validation.tasks.ndcg_by_shots(trained.scores(validation.tasks), validation.truth)
            checkpoints.append(replace(trained, validation=list(quality.items())))
            progress(f"step {step} of {config.steps}, validation NDCG@10 {checkpoints[-1].quality:.4f}")
    return max(checkpoints, key=lambda checkpoint: checkpoint.quality)


def _scaling(tasks: Tasks) -> dict[str, np.ndarray]:
    """The ranker's scale, standardised. A feature that never varied is switched off: its weights learned nothing."""
    sample = tasks.take(slice(None, None, len(tasks.items) // SCALING_USERS + 1))
    values = sample.query[sample.items >= 0].astype(float)
    sizes = [column[column > 0] if column.any() else np.ones(1) for column in np.abs(values).T]
    knee = np.array([max(np.quantile(one, KNEE), one.mean() * LOWEST_KNEE) for one in sizes])
    values = np.arcsinh(values / knee)
    gain = 1 / np.where(values.std(axis=0) > MIN_SPREAD, values.std(axis=0), np.inf)
    return dict(zip(("knee", "centre", "gain"), np.array([knee, values.mean(axis=0), gain], np.float32), strict=True))


def _scaled(tasks: Tasks, scaling: dict[str, np.ndarray]) -> Tasks:
    knee, centre, gain = scaling["knee"], scaling["centre"], scaling["gain"]
    support, query = ((np.arcsinh(part / knee) - centre) * gain for part in (tasks.support, tasks.query))
    return replace(tasks, support=support, query=query)


def _batch(tasks: Tasks, weights: dict[str, torch.Tensor]) -> TaskBatch:
    like = weights["w0"]
    support, query = (torch.from_numpy(part).to(like) for part in (tasks.support, tasks.query))
    known, real = np.arange(support.shape[1]) < tasks.shots[:, None], tasks.items >= 0
    return TaskBatch(support, torch.tensor(known, device=like.device), query, torch.tensor(real, device=like.device))
