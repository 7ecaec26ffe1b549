"""Any number of labels an entity. A stereotype is a group of correlated labels, one label, or a pool of rare ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import LabelsSpec
from stereostore.stereotypes import grouping
from stereostore.stereotypes.feature import MAX_RAW_COLUMNS, Block, Entries, Evidence, Stereotype, list_lengths
from stereostore.stereotypes.grouping import Cooccurrence
from stereostore.stereotypes.vocabulary import Counts, Worded, Words, key_of

ONE_PASS = 5000
"""Up to this many labels are paired as they are counted."""
MIN_COLUMNS = 100
"""A feature with no more groups than this is compact already."""
FREQUENT_SHARE = 0.2
"""The part of the columns that the most frequent groups keep for themselves."""
POOLS_A_LABEL = 3
POOL_WEIGHT = 0.4
"""What one label gives a pool. At full weight, a row's many rare labels would drown its frequent ones."""


@dataclass(kw_only=True)
class LabelEvidence(Evidence):
    labels: list[str]
    """The labels that were grouped, the most frequent first."""
    correlation: np.ndarray
    tree: np.ndarray
    merges: int
    """No later merge made a group. Under `absolute`, every earlier one did."""


@dataclass(frozen=True)
class LabelCounts(Counts):
    together: Cooccurrence | None
    """None once there are too many labels to pair them all. A second pass then pairs the frequent ones."""

    def __add__(self, other: "LabelCounts") -> "LabelCounts":  # type: ignore[override]
        counts, both = super().__add__(other), self.together and other.together and self.together + other.together
        return LabelCounts(counts.spellings, counts.rows, both if both and len(both.labels) <= ONE_PASS else None)


class Labels(Worded):
    spec: LabelsSpec
    groups: list[list[int]]
    """Each stereotype's labels, as positions in the vocabulary."""
    pools: int = 0
    """How many of the last groups are pools."""
    everywhere: tuple[str, ...] = ()
    """Labels that every row had. They have no column, but are not unknown."""

    @staticmethod
    def tally(spec: LabelsSpec, column: pa.Array) -> LabelCounts:
        keys, flags, spellings = Words.of(spec, column.flatten(), list_lengths(column))
        return LabelCounts(spellings, len(column), Cooccurrence.of(keys, flags) if len(keys) <= ONE_PASS else None)

    @staticmethod
    def second_pass(spec: LabelsSpec, tally: LabelCounts) -> Callable[[pa.Array], Cooccurrence] | None:
        return None if tally.together else partial(_cooccurrence, spec, _grouped(spec, _vocabulary(spec, tally)[0]))

    @classmethod
    def fit(cls, spec: LabelsSpec, tally: LabelCounts, second: Cooccurrence) -> tuple[Self, Evidence]:
        vocabulary, everywhere, notes = _vocabulary(spec, tally)
        second = tally.together.among(_grouped(spec, vocabulary)) if tally.together else second
        correlation = second.correlation()
        tree = grouping.ward(correlation, spec.penalty == "absolute")
        pools: list[list[int]] = []
        if spec.penalty == "absolute":
            merges = grouping.cut(tree)
            groups, reason = grouping.groups(tree, merges, len(correlation)), "the iteration ratio has no minimum"
        else:
            groups, merges = grouping.clear_groups(tree, correlation, second)
            columns = len(groups)
            (groups, pools), reason = _within(columns, groups, second.pairs.diagonal()), "no labels clearly go together"
        if not merges:
            notes.append(f"no groups: {reason}")
        if pools:
            pooled = len(correlation) - sum(map(len, groups))
            notes.append(f"{pooled:,} rare labels share {len(pools) - 1:,} pools, to keep within column_share")
        if second.skipped:
            limit = grouping.MAX_ROW_LABELS
            notes.append(f"{second.skipped:,} rows with over {limit} labels were left out of the correlations")
        feature = cls(spec=spec, vocabulary=vocabulary, groups=groups + pools, pools=len(pools), everywhere=everywhere)
        labels = vocabulary[: len(correlation)]
        return feature, LabelEvidence(
            notes, labels=labels, correlation=correlation.astype(np.float32), tree=tree, merges=merges
        )

    def block(self, column: pa.Array) -> Block:
        words = column.flatten()
        rows, labels = np.repeat(np.arange(len(column)), list_lengths(column)), self.positions(words)
        known, size = labels >= 0, len(column)
        strange = ~known & ~np.asarray(pc.is_in(words, pa.array(self.everywhere))) if self.everywhere else ~known
        missing, unknown = np.bincount(rows, minlength=size) == 0, np.bincount(rows[strange], minlength=size) > 0
        raw = _distinct(rows[known], labels[known])
        homes = self._homes[raw.columns]
        keys, counts = np.unique((raw.rows[:, None] << 32 | homes)[homes >= 0], return_counts=True)
        groups = keys & 0xFFFFFFFF
        values = np.where(groups < len(self.groups) - self.pools, 1, POOL_WEIGHT * np.log2(1 + counts))
        return Block(Entries(keys >> 32, groups, values), raw, missing, unknown)

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        named = [[self.vocabulary[label] for label in group] for group in self.groups]
        own = len(named) - self.pools
        names = [_listed(labels, " + ") for labels in named[:own]]
        names += [f"(rare) {_listed(labels, ' / ')}" for labels in named[own:-1]] + ["(any label)"] * bool(self.pools)
        return list(map(Stereotype, names, named))

    @cached_property
    def _homes(self) -> np.ndarray:
        """For each label, the stereotypes that hold it, padded with -1."""
        homes, filled = np.full((len(self.vocabulary), POOLS_A_LABEL + 1), -1), np.zeros(len(self.vocabulary), int)
        for number, group in enumerate(self.groups):
            homes[group, filled[group]] = number
            filled[group] += 1
        return homes[:, : filled.max(initial=0)]


def _within(columns: int, groups: list[list[int]], counts: np.ndarray) -> tuple[list[list[int]], list[list[int]]]:
    """The groups that keep a column, and pools that hold the rest in the other columns.

    Merging rare labels with their neighbours loses what tells similar items apart. So each is dealt into
    several pools, by its rank modulo consecutive numbers, and the combination still names it. The last pool
    holds every label, which lets a solver separate how many a row has from which ones.
    """
    if len(groups) <= columns:
        return groups, []
    ranked, frequent = sorted(groups, key=lambda group: -counts[group].sum()), int(FREQUENT_SHARE * columns)
    own = (ranked[:frequent] + [group for group in ranked[frequent:] if len(group) > 1])[: columns // 2]
    firsts = {group[0] for group in own}
    rest, most = [group for group in ranked if group[0] not in firsts], (columns - len(own) - 1) // POOLS_A_LABEL
    sizes = range(most, most - POOLS_A_LABEL, -1)
    pools = [sorted(chain(*rest[start::size])) for size in sizes for start in range(size)]
    return sorted(own), [*pools, list(range(len(counts)))]


def _listed(labels: list[str], joint: str) -> str:
    return joint.join(labels[:4] + [f"{len(labels) - 4} more"] * (len(labels) > 4))


def _vocabulary(spec: LabelsSpec, tally: Counts) -> tuple[list[str], tuple[str, ...], list[str]]:
    """The labels worth a column, those on every row, and notes."""
    labels, counts, notes = tally.ranked()
    everywhere, rare = counts == tally.rows, counts < spec.min_count
    kept = labels.filter(~everywhere & ~rare)
    aside = tuple(labels.filter(everywhere).to_pylist())
    notes += [f"{label!r} is on every row, and was set aside" for label in aside[:20]]
    if rare.any():
        examples = ", ".join(map(repr, labels.filter(rare)[:3].to_pylist()))
        notes.append(f"{rare.sum():,} labels on fewer than {spec.min_count} rows were left out, such as {examples}")
    if len(kept) > spec.max_labels:
        notes.append(f"{len(kept) - spec.max_labels:,} labels past max_labels ({spec.max_labels:,}) are in no group")
    if len(kept) > MAX_RAW_COLUMNS:
        notes.append(f"{len(kept) - MAX_RAW_COLUMNS:,} labels past the first {MAX_RAW_COLUMNS:,} have no raw column")
    return kept[:MAX_RAW_COLUMNS].to_pylist(), aside, notes


def _grouped(spec: LabelsSpec, vocabulary: list[str]) -> list[str]:
    return [key_of(spec, label) for label in vocabulary[: spec.max_labels]]


def _cooccurrence(spec: LabelsSpec, wanted: list[str], column: pa.Array) -> Cooccurrence:
    keys, flags, _ = Words.of(spec, column.flatten(), list_lengths(column))
    return Cooccurrence.of(keys, flags, wanted)


def _distinct(rows: np.ndarray, columns: np.ndarray) -> Entries:
    keys = np.sort(rows << 32 | columns)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Entries.flags(keys >> 32, keys & 0xFFFFFFFF)
