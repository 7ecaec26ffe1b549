"""What every type of feature provides: a pass or two to find its stereotypes, and a way to encode rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from stereostore.data import Features
from stereostore.stereotypes import sentences

MAX_RAW_COLUMNS = 2_000_000
"""The most labels, categories or words of one feature that get a column. It only bounds the size of a definition."""
MIN_USERS = 5
"""A definition holds no value that fewer users than this have."""
NAME_WORDS, NAME_LENGTH = 3, 36


class Stereotype(NamedTuple):
    """One coordinate: a set of labels, an interval [lower, upper), a region, a topic or a cluster."""

    name: str
    labels: list[str] | None = None
    lower: float | None = None
    upper: float | None = None
    level: int = 0
    """0 for the finest stereotypes of a feature, and 1 or 2 for the broader ones."""
    parent: int | None = None
    """The position, among the feature's stereotypes, of the broader one that holds it."""


@dataclass(frozen=True)
class FitOptions:
    """What a fit needs to know beside the data."""

    private: bool = False
    """Whether the rows are people, whose rare values must stay out of the definition and the notes."""
    load_encoder: Callable[[str], sentences.SentenceModel] = sentences.load


class Entries(NamedTuple):
    """The entries of a sparse matrix, each at most once, and each row's in order of column."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def flags(cls, rows: np.ndarray, columns: np.ndarray) -> "Entries":
        return cls(rows, columns, np.ones(len(rows), np.float32))


class Block(NamedTuple):
    """One feature of a batch of rows, encoded."""

    stereotypes: Entries
    raw: Entries
    missing: np.ndarray
    unknown: np.ndarray
    """Rows with a value that the definition does not know, or that is outside the range it saw."""
    points: np.ndarray | None = None
    vectors: np.ndarray | None = None


@dataclass
class Evidence:
    """What discovery saw. It is shown in notes and tables, and is no part of the definition."""

    notes: list[str] = field(default_factory=list)


class Feature(BaseModel, ABC):
    """The stereotypes of one feature. The fields are its part of the definition."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    spec: Any
    private: bool = False
    """Whether it was fitted to people, and so without the values that only a few of them had."""
    revised: bool = False
    """Whether scrubbing has changed how rows are encoded, so that they must be encoded again."""

    @staticmethod
    @abstractmethod
    def tally(spec: Any, column: pa.Array) -> Any:
        """The first pass: a bounded summary of a batch, which `+` merges with another."""

    @staticmethod
    def second_pass(spec: Any, tally: Any) -> Callable[[pa.Array], Any] | None:
        """Another such summary, if the feature needs a second look at the rows."""
        return None

    @classmethod
    @abstractmethod
    def fit(cls, spec: Any, tally: Any, second: Any, options: FitOptions) -> tuple[Self, Evidence]:
        """Find the stereotypes from the summaries of the two passes."""

    @abstractmethod
    def block(self, column: pa.Array) -> Block:
        """Encode a typed column."""

    @property
    @abstractmethod
    def stereotypes(self) -> list[Stereotype]:
        """The meaning of each coordinate, before the config renames any."""

    @property
    @abstractmethod
    def raw_names(self) -> list[str]:
        """The name of each raw column."""

    @property
    def dimensions(self) -> int:
        """The length of its dense vector, if it has one."""
        return 0

    def find(self, name: str) -> int | None:
        """The position of the stereotype that a key of the config's `rename` stands for."""
        return next((position for position, one in enumerate(self.stereotypes) if one.name == name), None)

    def unmatched(self) -> list[str]:
        """The names and labels in the feature's config that stand for nothing."""
        return [name for name in getattr(self.spec, "rename", ()) if self.find(name) is None]

    @cached_property
    def renamed(self) -> list[Stereotype]:
        """The stereotypes, under the names that the config gives them."""
        names = {self.find(old): new for old, new in sorted(getattr(self.spec, "rename", {}).items())}
        return [one._replace(name=names[at]) if at in names else one for at, one in enumerate(self.stereotypes)]

    def encode(self, column: pa.Array | pa.ChunkedArray) -> Features:
        """Encode a typed column, as if this were the only feature."""
        return assemble([self], [self.block(contiguous(column))], len(column))


def nested(names: list[str], labels: Sequence[list[str] | None], parents: list[int | None]) -> list[Stereotype]:
    """Stereotypes with their levels. Each comes before its parent."""
    levels = [0] * len(names)
    for child, parent in enumerate(parents):
        if parent is not None:
            levels[parent] = max(levels[parent], levels[child] + 1)
    rows = zip(names, labels, levels, parents, strict=True)
    return [Stereotype(name, held, level=level, parent=parent) for name, held, level, parent in rows]


def leading(words: list[str]) -> list[str]:
    """As many of the first words as suit a short name."""
    first = words[:NAME_WORDS]
    while len(first) > 1 and sum(map(len, first)) > NAME_LENGTH:
        first.pop()
    return first


def distinct(rows: np.ndarray, columns: np.ndarray) -> Entries:
    """Flags for these cells, which may repeat."""
    keys = np.sort(rows << 32 | columns)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Entries.flags(keys >> 32, keys & 0xFFFFFFFF)


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def assemble(features: Sequence[Feature], blocks: Sequence[Block], rows: int) -> Features:
    """The blocks side by side."""
    stereotypes = _stack([block.stereotypes for block in blocks], [len(f.stereotypes) for f in features], rows)
    raw = _stack([block.raw for block in blocks], [len(f.raw_names) for f in features], rows)
    points = next((block.points for block in blocks if block.points is not None), None)
    dense = [block.vectors for block in blocks if block.vectors is not None and block.vectors.shape[1]]
    return Features(stereotypes, raw, points, np.hstack(dense) if dense else None)


def _stack(parts: list[Entries], widths: list[int], height: int) -> sp.csr_array:
    if not parts:
        return sp.csr_array((height, 0), dtype=np.float32)
    offsets = np.cumsum([0, *widths])
    rows = np.concatenate([part.rows for part in parts]).astype(np.int32)
    columns = np.concatenate([part.columns + start for part, start in zip(parts, offsets, strict=False)])
    values = np.concatenate([part.values for part in parts]).astype(np.float32)
    order = np.argsort(rows, kind="stable")
    indptr = np.searchsorted(rows[order], np.arange(height + 1)).astype(np.int32)
    return sp.csr_array((values[order], columns[order].astype(np.int32), indptr), shape=(height, offsets[-1]))
