"""MAML and the prototypical network: two ways from a user's support to scores, over the same features."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

from stereostore.config.meta import Meta
from stereostore.research.meta.device import torch

HIDDEN, PROTOTYPE = 32, 16
"""The widths of a hidden layer and of a prototype. They are small because MAML adapts a copy for each user."""
NEGATIVE_STRIDE = 5
"""The inner step contrasts the support with every so-manyth candidate."""
EXCLUDED = -1e4
"""The score of padding. Minus infinity would make gradients NaN."""
PRIOR_SHOTS = 10
"""The inner step has half its full pull at this size of support."""
FIRST_RATE, FIRST_PRIOR, FIRST_LOG_WEIGHT = 0.02, 0.5, 3.0
"""Where the inner step's sizes, the prior prototype and the log of its weight start. Training moves them."""

Weights = dict[str, torch.Tensor]


class TaskBatch(NamedTuple):
    support: torch.Tensor
    """(users, support, features)."""
    known: torch.Tensor
    """(users, support): false for padding."""
    query: torch.Tensor
    """(users, candidates, features)."""
    real: torch.Tensor
    """(users, candidates): false for padding."""


class Learner(Protocol):
    def start(self, features: int, generator: torch.Generator) -> Weights:
        """Untrained weights."""

    def scores(self, weights: Weights, batch: TaskBatch) -> torch.Tensor:
        """(users, candidates), after adapting to each user."""


def _layers(sizes: list[int], generator: torch.Generator) -> Weights:
    weights = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights[f"w{layer}"] = torch.randn(inputs, outputs, generator=generator) / (2 * inputs) ** 0.5
        weights[f"b{layer}"] = torch.zeros(outputs)
    return weights


def network(weights: Weights, values: torch.Tensor) -> torch.Tensor:
    for layer in range(2):
        values = torch.nn.functional.silu(values @ weights[f"w{layer}"] + weights[f"b{layer}"])
    return values @ weights["w2"] + weights["b2"]


def support_loss(weights: Weights, task: TaskBatch) -> torch.Tensor:
    """For one user: how badly each known item stands out from the candidates. More known items pull harder."""
    rivals = network(weights, task.query[::NEGATIVE_STRIDE])[:, 0].where(task.real[::NEGATIVE_STRIDE], EXCLUDED)
    losses = torch.nn.functional.softplus(rivals.logsumexp(0) - network(weights, task.support)[:, 0])
    return (losses * task.known).sum() / (task.known.sum() + PRIOR_SHOTS)


@dataclass(frozen=True)
class Maml:
    """Finn et al. 2017, with a learned step size for each weight (Li et al. 2017)."""

    inner_steps: int = 1
    first_order: bool = False

    def start(self, features: int, generator: torch.Generator) -> Weights:
        weights = _layers([features, HIDDEN, HIDDEN // 2, 1], generator)
        return weights | {f"rate_{name}": torch.full_like(value, FIRST_RATE) for name, value in weights.items()}

    def scores(self, weights: Weights, batch: TaskBatch) -> torch.Tensor:
        def adapted(task: TaskBatch) -> torch.Tensor:
            fast = {name: value for name, value in weights.items() if f"rate_{name}" in weights}
            for _ in range(self.inner_steps):
                slopes = torch.func.grad(support_loss)(fast, task)
                if self.first_order:
                    slopes = {name: slope.detach() for name, slope in slopes.items()}
                fast = {name: value - weights[f"rate_{name}"] * slopes[name] for name, value in fast.items()}
            return network(fast, task.query)[:, 0]

        return torch.func.vmap(adapted)(batch)


@dataclass(frozen=True)
class Prototypical:
    """Snell et al. 2017. The prototype starts from a learned prior, so it exists before any interaction."""

    adapts: bool = True

    def start(self, features: int, generator: torch.Generator) -> Weights:
        prior = {"prior": torch.full((PROTOTYPE,), FIRST_PRIOR), "prior_weight": torch.tensor(FIRST_LOG_WEIGHT)}
        return _layers([features, HIDDEN, HIDDEN, PROTOTYPE], generator) | prior

    def scores(self, weights: Weights, batch: TaskBatch) -> torch.Tensor:
        known, strength = (batch.known & self.adapts)[..., None], weights["prior_weight"].exp()
        total = strength * weights["prior"] + (network(weights, batch.support) * known).sum(1)
        prototypes = total / (strength + known.sum(1))
        return -(network(weights, batch.query) - prototypes[:, None]).square().sum(2)


def learners_of(config: Meta) -> dict[str, Learner]:
    return {"maml": Maml(config.inner_steps, config.first_order), "prototypical": Prototypical()}


def query_loss(learner: Learner, weights: Weights, batch: TaskBatch, gains: torch.Tensor) -> torch.Tensor:
    """Softmax cross-entropy over the candidates, each hit weighted by what it is worth in NDCG."""
    chances = learner.scores(weights, batch).where(batch.real, EXCLUDED).log_softmax(1)
    return -(chances * gains).sum(1).mean()
