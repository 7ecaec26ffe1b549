"""A small neural network that corrects a ranker's scores.

scikit-learn's takes no loss over a query's candidates, and torch is too large to ask of every reader and executor.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

RATE, WEIGHT_DECAY, MOMENTUM, MEMORY, WARM_UP = 0.006, 0.1, 0.9, 0.99, 0.1
"""Of AdamW. The rate rises over the first share of the steps, and then falls to zero."""
FIRST_OUTPUT = 0.1
"""The scale of the last layer at the start, so that training starts from the uncorrected scores."""
LARGEST_VALUE, VALUE_STEPS, WEIGHT_STEPS = 8, 32, 256
"""Values and weights are rounded to these steps a unit, and no weight passes 1. A sum of up to 250 products is then
exact in float32, so a score does not depend on the order in which BLAS adds them, which follows the batch's size."""

Batch = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""(examples, inputs) values, and the gradient of the loss as a function of the network's outputs."""


@dataclass(frozen=True)
class Network:
    """Layers of rectified linear units, and one linear output."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    @classmethod
    def fit(cls, sizes: list[int], batches: Iterator[Batch], steps: int, random: np.random.Generator) -> Self:
        """`sizes` has the number of inputs, and then of each hidden layer's units."""
        shapes = list(pairwise([*sizes, 1]))
        weights = [(random.uniform(-1, 1, shape) / np.sqrt(shape[0])).astype(np.float32) for shape in shapes]
        weights[-1] *= FIRST_OUTPUT
        network = cls(weights, [np.zeros(units, np.float32) for _, units in shapes])
        parameters = network.weights + network.biases
        means, squares = ([np.zeros_like(one) for one in parameters] for _ in range(2))
        for step, (inputs, loss_gradient) in zip(range(1, steps + 1), batches, strict=False):
            rate = RATE * min(step / steps / WARM_UP, (1 - step / (steps + 1)) / (1 - WARM_UP))
            gradients = network._gradients(inputs, loss_gradient)
            for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
                mean += (1 - MOMENTUM) * (gradient - mean)
                square += (1 - MEMORY) * (gradient**2 - square)
                parameter -= rate * (mean / (np.sqrt(square / (1 - MEMORY**step)) + 1e-6) + WEIGHT_DECAY * parameter)
                parameter.clip(-1, 1, out=parameter)
        return cls(*([np.rint(one * WEIGHT_STEPS) / WEIGHT_STEPS for one in part] for part in vars(network).values()))

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """From (examples, inputs) values."""
        values, least = inputs * np.float32(VALUE_STEPS), -LARGEST_VALUE
        for weights, biases in zip(self.weights, self.biases, strict=True):
            np.rint(values, out=values).clip(least * VALUE_STEPS, LARGEST_VALUE * VALUE_STEPS, out=values)
            values, least = values @ weights, 0
            values += biases * VALUE_STEPS
        return values[:, 0] / VALUE_STEPS

    def _gradients(self, inputs: np.ndarray, loss_gradient: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        layers = [inputs]
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            sums = layers[-1] @ weights
            layers.append(np.add(sums, biases, out=sums).clip(0, LARGEST_VALUE, out=sums))
        outputs = layers[-1] @ self.weights[-1] + self.biases[-1]
        errors = [loss_gradient(outputs[:, 0])[:, None]]
        for weights, layer in zip(self.weights[:0:-1], layers[:0:-1], strict=True):
            errors.insert(0, np.dot(errors[0], weights.T))
            errors[0] *= layer > 0
        ones = np.ones(len(inputs), np.float32)
        return [layer.T @ error for layer, error in zip(layers, errors, strict=True)] + [ones @ one for one in errors]
