"""Any number of labels an entity. A stereotype is a group of correlated labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.config.features import LabelsSpec
from stereostore.stereotypes import grouping
from stereostore.stereotypes.feature import MAX_RAW_COLUMNS, Block, Entries, Evidence, Feature, Stereotype, look_up
from stereostore.stereotypes.grouping import Cooccurrence
from stereostore.stereotypes.tally import Counts


@dataclass(kw_only=True)
class LabelEvidence(Evidence):
    labels: list[str]
    """The labels that were grouped, the most frequent first."""
    correlation: np.ndarray
    tree: np.ndarray
    merges: int


class Labels(Feature):
    spec: LabelsSpec
    vocabulary: list[str]
    """The raw columns, the most frequent first."""
    groups: list[list[int]]
    """Each stereotype's labels, as positions in the vocabulary."""

    @staticmethod
    def tally(column: pa.Array) -> Counts:
        labels = pc.dictionary_encode(column.flatten(), null_encoding="encode")
        flags = _flags(_parents(column), labels.indices.to_numpy(), len(column), len(labels.dictionary))
        counts = np.bincount(flags.indices, minlength=flags.shape[1])
        table = pa.table({"label": labels.dictionary.cast(pa.string()), "count": counts})
        return Counts(table.drop_null(), len(column))

    @staticmethod
    def second_pass(spec: LabelsSpec, tally: Counts) -> Callable[[pa.Array], Cooccurrence]:
        grouped = _vocabulary(spec, tally)[0][: spec.max_labels]
        return partial(_cooccurrence, {label: position for position, label in enumerate(grouped)})

    @classmethod
    def fit(cls, spec: LabelsSpec, tally: Counts, second: Cooccurrence) -> tuple[Self, Evidence]:
        vocabulary, notes = _vocabulary(spec, tally)
        correlation = second.correlation()
        tree = grouping.ward(correlation, spec.penalty == "absolute")
        merges = grouping.cut(tree)
        if not merges:
            notes.append("no groups: the iteration ratio has no minimum, so each label stands alone")
        if second.skipped:
            limit = grouping.MAX_ROW_LABELS
            notes.append(f"{second.skipped:,} rows with over {limit} labels were left out of the correlations")
        feature = cls(spec=spec, vocabulary=vocabulary, groups=grouping.groups(tree, merges, len(correlation)))
        labels = vocabulary[: len(correlation)]
        return feature, LabelEvidence(
            notes, labels=labels, correlation=correlation.astype(np.float32), tree=tree, merges=merges
        )

    def block(self, column: pa.Array) -> Block:
        rows, labels = _parents(column), look_up(column.flatten(), self._positions)
        known, size = labels >= 0, len(column)
        missing, unknown = np.bincount(rows, minlength=size) == 0, np.bincount(rows[~known], minlength=size) > 0
        raw = _distinct(rows[known], labels[known])
        groups = self._group_of[raw.columns]
        return Block(_distinct(raw.rows[groups >= 0], groups[groups >= 0]), raw, missing, unknown)

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        named = ([self.vocabulary[label] for label in group] for group in self.groups)
        return [Stereotype(" + ".join(g[:4]) + (f" + {len(g) - 4} more" if len(g) > 4 else ""), g) for g in named]

    @property
    def raw_names(self) -> list[str]:
        return self.vocabulary

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.vocabulary)}

    @cached_property
    def _group_of(self) -> np.ndarray:
        group_of = np.full(len(self.vocabulary), -1)
        for number, group in enumerate(self.groups):
            group_of[group] = number
        return group_of


def _vocabulary(spec: LabelsSpec, tally: Counts) -> tuple[list[str], list[str]]:
    """The labels worth a column, and notes on the others."""
    labels, counts = tally.ranked()
    everywhere, rare = counts == tally.rows, counts < spec.min_count
    kept = labels.filter(~everywhere & ~rare)
    notes = [f"{label!r} is on every row, and was set aside" for label in labels.filter(everywhere)[:20].to_pylist()]
    if rare.any():
        examples = ", ".join(map(repr, labels.filter(rare)[:3].to_pylist()))
        notes.append(f"{rare.sum():,} labels on fewer than {spec.min_count} rows were left out, such as {examples}")
    if len(kept) > spec.max_labels:
        notes.append(f"{len(kept) - spec.max_labels:,} labels past max_labels ({spec.max_labels:,}) are in no group")
    if len(kept) > MAX_RAW_COLUMNS:
        notes.append(f"{len(kept) - MAX_RAW_COLUMNS:,} labels past the first {MAX_RAW_COLUMNS:,} have no raw column")
    return kept[:MAX_RAW_COLUMNS].to_pylist(), notes


def _cooccurrence(positions: dict[str, int], column: pa.Array) -> Cooccurrence:
    labels = look_up(column.flatten(), positions)
    known = labels >= 0
    return Cooccurrence.of(_flags(_parents(column)[known], labels[known], len(column), len(positions)))


def _parents(column: pa.Array) -> np.ndarray:
    """The row of each label in `column.flatten()`."""
    return np.repeat(np.arange(len(column)), pc.list_value_length(column).fill_null(0).to_numpy())


def _flags(rows: np.ndarray, labels: np.ndarray, height: int, width: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(rows), np.int32), (rows, labels)), shape=(height, width)).sign()


def _distinct(rows: np.ndarray, columns: np.ndarray) -> Entries:
    keys = np.sort(rows << 32 | columns)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Entries.flags(keys >> 32, keys & 0xFFFFFFFF)
