"""The outer loop, and the trained learner that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stereostore.config.meta import Meta
from stereostore.meta.device import best_device, torch
from stereostore.meta.learners import Batch, Learner, Maml, Prototypical, query_loss
from stereostore.meta.tasks import Lessons, Tasks

BATCH_USERS = 48
SCORED_USERS = 128
CHECKPOINTS = 5


def learners(config: Meta) -> dict[str, Learner]:
    return {"maml": Maml(config.inner_steps, config.first_order), "prototypical": Prototypical()}


@dataclass(frozen=True)
class Trained:
    learner: Learner
    weights: dict[str, np.ndarray]
    """With `centre` and `gain`, which standardise the features."""

    def scores(self, tasks: Tasks) -> np.ndarray:
        """(users, candidates); -inf for padding. Worked in float64 and rounded, so that no batch leaves a trace."""
        weights = {name: torch.tensor(value, dtype=torch.float64) for name, value in self.weights.items()}
        scores = np.empty(tasks.items.shape, np.float32)
        with torch.no_grad():
            for start in range(0, len(scores), SCORED_USERS):
                rows = slice(start, start + SCORED_USERS)
                scores[rows] = self.learner.scores(weights, _batch(tasks.take(rows), weights)).numpy()
        return np.where(tasks.items >= 0, scores, -np.inf)


def train(
    learner: Learner, lessons: Lessons, validation: Lessons, config: Meta, seed: int, progress: Callable[[str], None]
) -> tuple[Trained, dict[int, float]]:
    """The best of a few checkpoints, and its NDCG@10 on the validation users at each support size."""
    device, rng = best_device(), np.random.default_rng(seed)
    start = learner.start(lessons.tasks.query.shape[2], torch.Generator().manual_seed(seed))
    weights = {name: value.to(device).requires_grad_() for name, value in start.items()}
    optimiser = torch.optim.AdamW(weights.values(), config.learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, config.steps)
    weights |= {name: torch.tensor(value, device=device) for name, value in _standardise(lessons.tasks).items()}
    useful = np.flatnonzero(lessons.gains.any(axis=1)) if lessons.gains.any() else np.arange(len(lessons.gains))
    checkpoints = []
    for step in range(1, config.steps + 1):
        rows = rng.choice(useful, BATCH_USERS)
        gains = torch.tensor(lessons.gains[rows], device=device)
        optimiser.zero_grad()
        query_loss(learner, weights, _batch(lessons.tasks.take(rows), weights), gains).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 5, foreach=True)
        optimiser.step()
        schedule.step()
        if step * CHECKPOINTS % config.steps < CHECKPOINTS:
            trained = Trained(learner, {name: value.detach().cpu().numpy().copy() for name, value in weights.items()})
            quality = validation.ndcg(trained.scores(validation.tasks))
            checkpoints.append((trained, quality))
            progress(f"step {step} of {config.steps}, validation NDCG@10 {overall(quality):.4f}")
    return max(checkpoints, key=lambda checkpoint: overall(checkpoint[1]))


def overall(quality: dict[int, float]) -> float:
    return float(np.mean(list(quality.values())))


def _standardise(tasks: Tasks) -> dict[str, np.ndarray]:
    """A feature that never varied in training is switched off, since its weights have learned nothing."""
    sample = tasks.query[:: max(len(tasks.query) // 500, 1)].reshape(-1, tasks.query.shape[2]).astype(np.float64)
    spread = sample.std(axis=0)
    gain = 1 / np.where(spread > 1e-5, spread, np.inf)
    return {"centre": sample.mean(axis=0).astype(np.float32), "gain": gain.astype(np.float32)}


def _batch(tasks: Tasks, weights: dict[str, torch.Tensor]) -> Batch:
    centre, gain = weights["centre"], weights["gain"]
    support, query = (torch.from_numpy(part).to(centre).sub(centre).mul_(gain) for part in (tasks.support, tasks.query))
    known, real = np.arange(support.shape[1]) < tasks.shots[:, None], tasks.items >= 0
    return Batch(support, torch.tensor(known, device=centre.device), query, torch.tensor(real, device=centre.device))
