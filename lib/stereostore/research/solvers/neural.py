"""The paper's network: one layer of neurons over a user's and an item's features, side by side (section 6.1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn.neural_network import MLPClassifier, MLPRegressor

from stereostore.arrays import column_counts
from stereostore.errors import require
from stereostore.research.solvers.base import Pairs
from stereostore.research.solvers.cells import collapse, side_by_side

SMOTE_BLOCK, SMOTE_NEIGHBOURS = 500, 5


@dataclass
class Neural:
    """With targets it is a regression. Without, it is the NNSR, whose two-way softmax is a logistic output."""

    neurons: int = 32
    steps: int = 300
    batch: int = 1024
    rate: float = 0.003
    decay: float = 1e-4
    max_pairs: int = 30_000
    """The NNSR trains on a sample of this many pairs, and twice as many random ones."""
    smote: bool = False
    """Whether SMOTE evens the NNSR's classes. Otherwise weights do."""
    seed: int = 0

    def fit(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> Self:
        random = np.random.default_rng(self.seed)
        if pairs.targets is None:
            joined, targets, weights = self._classes(users, items, pairs, random)
        else:
            cells = collapse(users, items, pairs)
            joined = side_by_side(cells.users, cells.items, cells.rows, cells.columns)
            targets, weights = cells.targets, cells.weights
        if not len(targets):
            joined, targets, weights = sp.csr_matrix((1, joined.shape[1])), np.zeros(1), np.ones(1)
        kind = MLPClassifier if pairs.targets is None else MLPRegressor
        settings = {"batch_size": self.batch, "learning_rate_init": self.rate, "random_state": self.seed}
        self.network = kind(hidden_layer_sizes=[self.neurons], alpha=self.decay * self.batch, shuffle=False, **settings)
        rows = random.choice(len(targets), self.steps * self.batch, p=weights / weights.sum())
        classes = {"classes": [0, 1]} if pairs.targets is None else {}
        self.network.partial_fit(joined[rows].astype(np.float32), targets[rows], **classes)
        self.network.coefs_[0][column_counts(joined) == 0] = 0  # a column that training never met must add nothing
        return self

    def predict(self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs) -> np.ndarray:
        left, right = self._halves(users, items)
        return self._output(left[pairs.users] + right[pairs.items])

    def scores(self, users: sp.csr_array, items: sp.csr_array) -> np.ndarray:
        left, right = self._halves(users, items)
        return np.array([self._output(row + right) for row in left]).reshape(len(left), len(right))

    def _halves(self, users: sp.csr_array, items: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The first layer is a sum of a user's part and an item's, so scoring all pairs needs no joined rows."""
        first, split = self.network.coefs_[0], users.shape[1]
        return users @ first[:split] + self.network.intercepts_[0], items @ first[split:-1]

    def _output(self, inputs: np.ndarray) -> np.ndarray:
        output = np.maximum(inputs, 0) @ self.network.coefs_[1][:, 0] + self.network.intercepts_[1]
        return expit(output) if isinstance(self.network, MLPClassifier) else output

    def _classes(
        self, users: sp.csr_array, items: sp.csr_array, pairs: Pairs, random: np.random.Generator
    ) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
        kept = random.permutation(len(pairs.users))[: self.max_pairs]
        kept = kept[np.argsort(pairs.items[kept], kind="stable")]  # so that a block holds its rows' neighbours
        rows, columns = (random.integers(side.shape[0], size=2 * len(kept)) for side in (users, items))
        others = side_by_side(users, items, rows, columns)
        consumed = side_by_side(users, items, pairs.users[kept], pairs.items[kept])
        if self.smote and len(kept) > SMOTE_NEIGHBOURS:
            consumed = self._doubled(consumed, others[:1])
        sizes = [consumed.shape[0], others.shape[0]]
        weights = np.repeat([sizes[1] / max(sizes[0], 1), 1], sizes)
        return sp.vstack([consumed, others], format="csr"), np.repeat([1, 0], sizes), weights

    def _doubled(self, consumed: sp.csr_array, other: sp.csr_array) -> sp.csr_array:
        """SMOTE in blocks, because its search for neighbours is quadratic. It insists on a row of another class."""
        smote, blocks = require("imblearn.over_sampling", "evaluate").SMOTE, []
        for rows in np.array_split(np.arange(consumed.shape[0]), max(consumed.shape[0] // SMOTE_BLOCK, 1)):
            sampler = smote(sampling_strategy={1: 2 * len(rows)}, k_neighbors=SMOTE_NEIGHBOURS, random_state=self.seed)
            classes = np.repeat([0, 1], [1, len(rows)])
            blocks.append(sampler.fit_resample(sp.csr_matrix(sp.vstack([other, consumed[rows]])), classes)[0][1:])
        return sp.csr_array(sp.vstack(blocks))
