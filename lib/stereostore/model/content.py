"""Items' metadata as the sources read it. A row depends on that item alone, so one that arrives at noon fits in."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, normalised, scaled, subsampled, where
from stereostore.config.model import FeatureSet
from stereostore.data import Features
from stereostore.kernels import Quantised, pair_dots

MAX_ENTRIES = 200
"""Of an item's labels, and of its words. One long row among everybody's candidates would slow every list."""
GROUP_WEIGHT = 0.3
"""Beside the raw columns that it groups, a stereotype at full weight would blur more than it adds."""
SHARES = {"labels": 0.25, "words": 0.4, "vectors": 0.35}
"""What each kind of metadata adds to the similarity of two items, where the catalogue has all three."""


@dataclass(frozen=True)
class Content:
    """The dot product of two items' rows and vectors is their similarity, which is 1 at most."""

    matrix: sp.csr_array
    vectors: Quantised
    """Of no dimensions, where no feature gives one."""
    is_word: np.ndarray

    @classmethod
    def of(
        cls, features: Features, is_word: np.ndarray, view: FeatureSet, is_group: np.ndarray | None = None
    ) -> "Content":
        matrix, plain = compact(features.view(view)), np.zeros(features.stereotypes.shape[1], bool)
        if view == "both" and is_group is not None:
            matrix = scaled(matrix, columns=np.where(np.append(is_group, np.zeros_like(is_word)), GROUP_WEIGHT, 1))
        is_word = {"stereotypes": plain, "raw": is_word, "both": np.append(plain, is_word)}[view]
        vectors = features.vectors
        if vectors is None or view == "stereotypes":
            vectors = np.zeros((matrix.shape[0], 0), np.float32)
        present = {"labels": not is_word.all(), "words": is_word.any(), "vectors": vectors.shape[1] > 0}
        total = sum(SHARES[kind] for kind in SHARES if present[kind]) or 1
        weights = {kind: (share / total) ** 0.5 for kind, share in SHARES.items()}
        labels, words = (
            normalised(subsampled(where(matrix, is_word[matrix.indices] == wanted), MAX_ENTRIES), 2)
            for wanted in (False, True)
        )
        coded = Quantised.of(vectors)
        lengths = np.sqrt(np.einsum("ij,ij->i", coded.codes, coded.codes, dtype=np.int32).clip(1))
        matrix = compact(labels * weights["labels"] + words * weights["words"])
        return cls(matrix, Quantised(coded.codes, (weights["vectors"] / lengths).astype(np.float32)), is_word)

    @classmethod
    def plain(cls, matrix: sp.csr_array) -> "Content":
        """Of rows with no words and no vectors."""
        return cls(matrix, Quantised.of(np.zeros((matrix.shape[0], 0), np.float32)), np.zeros(matrix.shape[1], bool))

    def __len__(self) -> int:
        return self.matrix.shape[0]

    @property
    def has_vectors(self) -> bool:
        return self.vectors.codes.shape[1] > 0

    @property
    def is_empty(self) -> bool:
        return not self.matrix.nnz and not self.has_vectors

    def take(self, rows: np.ndarray | slice) -> "Content":
        return Content(self.matrix[rows], self.vectors.take(rows), self.is_word)

    def similarity(self, other: "Content", rows: np.ndarray) -> np.ndarray:
        """Of each item here to the items of `other` that its row of `rows` names."""
        found = pair_dots(self.matrix, other.matrix, rows)
        return found + self.vectors.dots(other.vectors, rows) if self.has_vectors else found

    def labels(self, rarity: np.ndarray) -> "Content":
        """Without words and vectors, and with a rare label counting for more."""
        matrix = normalised(scaled(where(self.matrix, ~self.is_word[self.matrix.indices]), columns=rarity), 2)
        return Content.plain(matrix)

    def by_rarity(self, rarity: np.ndarray) -> sp.csr_array:
        return normalised(scaled(self.matrix, columns=rarity), 2)
