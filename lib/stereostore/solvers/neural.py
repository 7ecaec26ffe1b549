"""The paper's network: one layer of neurons over a user's and an item's features, side by side (section 6.1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from stereostore.errors import require
from stereostore.solvers.base import Pairs
from stereostore.solvers.cells import collapse

SMOTE_BLOCK = 500


@dataclass
class Neural:
    """With targets it is a regression. Without, it is the NNSR, whose two-way softmax is a logistic output."""

    neurons: int = 32
    steps: int = 300
    batch: int = 1024
    rate: float = 0.01
    decay: float = 1e-4
    max_pairs: int = 30_000
    """The NNSR trains on a sample of this many pairs, and twice as many random ones."""
    smote: bool = False
    """Whether SMOTE evens the NNSR's classes. Otherwise weights do."""
    seed: int = 0

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        random = np.random.default_rng(self.seed)
        self._classifies, self._split = pairs.targets is None, users.shape[1]
        if self._classifies:
            self._train(*self._classes(users, items, pairs, random), random)
        else:
            cells = collapse(users, items, pairs)
            joined = sp.hstack([cells.users[cells.rows], cells.items[cells.columns]], format="csr")
            self._train(joined, cells.targets, cells.weights, random)
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        left, right = self._halves(users, items)
        return self._output(left[pairs.users] + right[pairs.items])

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        left, right = self._halves(users, items)
        return np.array([self._output(row + right) for row in left]).reshape(len(left), len(right))

    def _halves(self, users: sp.csr_array, items: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        return users @ self._first[: self._split] + self._bias, items @ self._first[self._split :]

    def _output(self, inputs: np.ndarray) -> np.ndarray:
        output = np.maximum(inputs, 0) @ self._second + self._offset
        return expit(output) if self._classifies else output

    def _classes(
        self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs, random: np.random.Generator
    ) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
        kept = random.permutation(len(pairs.users))[: self.max_pairs]
        kept = kept[np.argsort(pairs.items[kept], kind="stable")]  # so that a block holds its rows' neighbours
        rows, columns = (random.integers(side.shape[0], size=2 * len(kept)) for side in (users, items))
        others = sp.hstack([users[rows], items[columns]], format="csr")
        consumed = sp.hstack([users[pairs.users[kept]], items[pairs.items[kept]]], format="csr")
        if self.smote and len(kept) > 5 and consumed.shape[1]:
            consumed = self._doubled(consumed, others[:1])
        sizes = [consumed.shape[0], others.shape[0]]
        weights = np.repeat([sizes[1] / max(sizes[0], 1), 1], sizes)
        return sp.vstack([consumed, others], format="csr"), np.repeat([1, 0], sizes), weights

    def _doubled(self, consumed: sp.csr_array, other: sp.csr_array) -> sp.csr_array:
        """SMOTE in blocks, because its search for neighbours is quadratic. It insists on a row of another class."""
        smote, blocks = require("imblearn.over_sampling", "evaluate").SMOTE, []
        for rows in np.array_split(np.arange(consumed.shape[0]), max(consumed.shape[0] // SMOTE_BLOCK, 1)):
            sampler = smote(sampling_strategy={1: 2 * len(rows)}, random_state=self.seed)
            classes = np.repeat([0, 1], [1, len(rows)])
            blocks.append(sampler.fit_resample(sp.csr_matrix(sp.vstack([other, consumed[rows]])), classes)[0][1:])
        return sp.csr_array(sp.vstack(blocks))

    def _train(
        self, joined: sp.csr_array, targets: np.ndarray, weights: np.ndarray, random: np.random.Generator
    ) -> None:
        torch = require("torch", "torch")
        joined, size = joined.astype(np.float32), self.neurons
        # A column that training never meets must add nothing.
        first = random.normal(0, 0.05, (joined.shape[1], size)) * (abs(joined).sum(axis=0) > 0)[:, None]
        arrays = [
            np.asarray(array, np.float32) for array in (first, np.zeros(size), random.normal(0, size**-0.5, size), [0])
        ]
        self._first, self._bias, self._second, self._offset = arrays
        if not len(targets):
            return
        layer, bias, second, offset = tensors = [torch.from_numpy(array).requires_grad_() for array in arrays]
        groups = [{"params": [layer], "weight_decay": self.decay}, {"params": tensors[1:]}]
        optimiser = torch.optim.Adam(groups, self.rate, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, self.steps)
        losses = torch.nn.functional
        loss = losses.binary_cross_entropy_with_logits if self._classifies else losses.mse_loss
        for rows in random.choice(len(targets), (self.steps, self.batch), p=weights / weights.sum()):
            # SciPy multiplies the sparse first layer, several times faster than torch does on a CPU.
            batch = joined[rows]
            inputs = torch.from_numpy(batch @ self._first).requires_grad_()
            optimiser.zero_grad()
            loss((inputs + bias).relu() @ second + offset, torch.from_numpy(np.float32(targets[rows]))).backward()
            layer.grad = torch.from_numpy(batch.T @ inputs.grad.numpy())
            optimiser.step()
            schedule.step()
