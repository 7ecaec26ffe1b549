"""Any number of labels an entity. A stereotype is one label, or a group of labels that belong together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import NO_ENCODER, LabelsSpec
from stereostore.stereotypes import grouping, hierarchy
from stereostore.stereotypes.feature import (
    MAX_RAW_COLUMNS,
    Block,
    Entries,
    Evidence,
    FitOptions,
    Stereotype,
    distinct,
    leading,
    nested,
)
from stereostore.stereotypes.grouping import Cooccurrence
from stereostore.stereotypes.sentences import SentenceModel
from stereostore.stereotypes.vocabulary import Counts, VocabularyFeature, Words, key_of
from stereostore.values.fields import list_lengths
from stereostore.wording import counted

MAX_NOTED_LABELS, FORMAT_1_NAME_LABELS = 20, 4
ONE_PASS = 5000
"""Up to this many labels are paired as they are counted."""
MAX_HOMES = 4
"""The most stereotypes that hold one label."""
POOL_WEIGHT = 0.4
"""What one label gives a pool. Only definitions of store format 1 have pools, in which rare labels share columns."""


@dataclass(kw_only=True)
class LabelEvidence(Evidence):
    labels: list[str]
    """The labels that were grouped, the most frequent first."""
    together: Cooccurrence


@dataclass(frozen=True)
class LabelCounts(Counts):
    together: Cooccurrence | None
    """None once there are too many labels to pair them all. A second pass then pairs the frequent ones."""

    def __add__(self, other: "LabelCounts") -> "LabelCounts":  # type: ignore[override]
        counts, both = super().__add__(other), self.together and other.together and self.together + other.together
        return LabelCounts(counts.spellings, counts.rows, both if both and len(both.labels) <= ONE_PASS else None)


class Labels(VocabularyFeature):
    spec: LabelsSpec
    groups: list[list[int]]
    """Each stereotype's labels, as positions in the vocabulary."""
    parents: list[int | None] | None = None
    """The broader group that holds each group. A definition of store format 1 has no such list."""
    pools: int = 0
    """How many of the last groups are pools."""
    model: SentenceModel | None = None
    """The encoder that read the labels' names. Encoding a row does not need it."""
    everywhere: tuple[str, ...] = ()
    """Labels that every row had. They have no column, but are not unknown."""

    @staticmethod
    def tally(spec: LabelsSpec, column: pa.Array) -> LabelCounts:
        keys, flags, spellings = Words.of(spec, column.flatten(), list_lengths(column))
        return LabelCounts(spellings, len(column), Cooccurrence.of(keys, flags) if len(keys) <= ONE_PASS else None)

    @staticmethod
    def second_pass(spec: LabelsSpec, tally: LabelCounts) -> Callable[[pa.Array], Cooccurrence] | None:
        if tally.together:
            return None
        return partial(_cooccurrence, spec, _grouped(spec, _vocabulary(spec, tally, FitOptions())[0]))

    @classmethod
    def fit(
        cls, spec: LabelsSpec, tally: LabelCounts, second: Cooccurrence, options: FitOptions
    ) -> tuple[Self, Evidence]:
        vocabulary, everywhere, notes = _vocabulary(spec, tally, options)
        labels, seen = vocabulary[: spec.max_labels], (tally.together or second).among(_grouped(spec, vocabulary))
        model = None if spec.encoder == NO_ENCODER else options.load_encoder(spec.encoder)
        parents: list[int | None]
        if spec.penalty == "absolute":
            tree = grouping.ward(seen.correlation(), absolute=True)
            groups, reason = grouping.groups(tree, grouping.cut(tree), len(labels)), "the iteration ratio only rises"
            parents = [None] * len(groups)
        else:
            together, apart = (_positions(spec, rules, seen.labels) for rules in (spec.together, spec.apart))
            meanings = model.encode(labels) if model and labels else None
            (groups, parents), reason = hierarchy.find(seen, meanings, together, apart), "no labels clearly go together"
        if all(len(group) == 1 for group in groups):
            notes.append(f"no groups: {reason}")
        if seen.skipped:
            limit = grouping.MAX_ROW_LABELS
            notes.append(f"{counted(seen.skipped, 'row')} with over {limit} labels, left out of the correlations")
        feature = cls(
            spec=spec, vocabulary=vocabulary, groups=groups, parents=parents, everywhere=everywhere, model=model
        )
        return feature, LabelEvidence(notes, labels=labels, together=seen)

    def block(self, column: pa.Array) -> Block:
        words = column.flatten()
        rows, labels = np.repeat(np.arange(len(column)), list_lengths(column)), self.positions(words)
        known, size = labels >= 0, len(column)
        strange = ~known & ~np.asarray(pc.is_in(words, pa.array(self.everywhere))) if self.everywhere else ~known
        missing, unknown = np.bincount(rows, minlength=size) == 0, np.bincount(rows[strange], minlength=size) > 0
        raw = distinct(rows[known], labels[known])
        homes = self._homes[raw.columns]
        keys, counts = np.unique((raw.rows[:, None] << 32 | homes)[homes >= 0], return_counts=True)
        groups = keys & 0xFFFFFFFF
        values = np.where(groups < len(self.groups) - self.pools, 1, POOL_WEIGHT * np.log2(1 + counts))
        return Block(Entries(keys >> 32, groups, values), raw, missing, unknown)

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        named = [[self.vocabulary[label] for label in group] for group in self.groups]
        if self.parents is not None:
            return nested(_short_names(named, self.parents), named, self.parents)
        own = len(named) - self.pools
        names = [_listed(labels, " + ") for labels in named[:own]]
        names += [f"(rare) {_listed(labels, ' / ')}" for labels in named[own:-1]]
        names += ["(any label)"] if self.pools else []
        return list(map(Stereotype, names, named))

    def find(self, name: str) -> int | None:
        """By its name, or else the finest stereotype that holds a label."""
        named = super().find(name)
        return self._home(name) if named is None else named

    def unmatched(self) -> list[str]:
        labels = chain(*self.spec.together, *self.spec.apart)
        return super().unmatched() + [label for label in labels if self._home(label) is None]

    def _home(self, label: str) -> int | None:
        (position,) = self.positions(pa.array([_cased(self.spec, label)]))
        return next((number for number, group in enumerate(self.groups) if position in group), None)

    @cached_property
    def _homes(self) -> np.ndarray:
        """For each label, the stereotypes that hold it, padded with -1."""
        homes, filled = np.full((len(self.vocabulary), MAX_HOMES), -1), np.zeros(len(self.vocabulary), int)
        for number, group in enumerate(self.groups):
            homes[group, filled[group]] = number
            filled[group] += 1
        return homes[:, : filled.max(initial=0)]


def _short_names(groups: list[list[str]], parents: list[int | None]) -> list[str]:
    """A group is named after its most frequent labels, and a broader one after the first label of each part."""
    parts: dict[int | None, list[str]] = {}
    for labels, parent in zip(groups, parents, strict=True):
        parts.setdefault(parent, []).append(labels[0])
    names = []
    for number, labels in enumerate(groups):
        firsts = set(parts.get(number, labels))
        shown = leading([label for label in labels if label in firsts])
        rest = [label for label in labels if label not in shown]
        rest = rest if len(rest) < 2 else [f"{len(rest)} more"]
        names.append((" / " if number in parts else " + ").join(shown + rest))
    return names


def _cased(spec: LabelsSpec, label: str) -> str:
    """A label of the config, as it would be read from a row."""
    return label.lower() if spec.lowercase else label


def _positions(spec: LabelsSpec, rules: tuple[tuple[str, ...], ...], keys: list[str]) -> list[list[int]]:
    """Each rule's labels as positions among the keys, without those that are absent."""
    known = {key: position for position, key in enumerate(keys)}
    return [[known[key] for label in rule if (key := key_of(spec, _cased(spec, label))) in known] for rule in rules]


def _listed(labels: list[str], joint: str) -> str:
    """A name as store format 1 made it."""
    shown, rest = labels[:FORMAT_1_NAME_LABELS], labels[FORMAT_1_NAME_LABELS:]
    return joint.join([*shown, f"{len(rest)} more"] if rest else shown)


def _vocabulary(spec: LabelsSpec, tally: Counts, options: FitOptions) -> tuple[list[str], tuple[str, ...], list[str]]:
    """The labels worth a column, those on every row, and notes."""
    labels, counts, notes = tally.ranked(options)
    everywhere, rare = counts == tally.rows, counts < spec.min_count
    kept = labels.filter(~everywhere & ~rare)
    aside = tuple(labels.filter(everywhere).to_pylist())
    notes += [f"{label!r} is on every row, and was set aside" for label in aside[:MAX_NOTED_LABELS]]
    if rare.any():
        examples = ", ".join(map(repr, labels.filter(rare)[:3].to_pylist()))
        notes.append(f"{counted(rare.sum(), 'label')} on fewer than {spec.min_count} rows left out, such as {examples}")
    if len(kept) > spec.max_labels:
        notes.append(f"no group for {counted(len(kept) - spec.max_labels, 'label')} past max_labels")
    if len(kept) > MAX_RAW_COLUMNS:
        notes.append(f"no raw column for {counted(len(kept) - MAX_RAW_COLUMNS, 'label')} past {MAX_RAW_COLUMNS:,}")
    return kept[:MAX_RAW_COLUMNS].to_pylist(), aside, notes


def _grouped(spec: LabelsSpec, vocabulary: list[str]) -> list[str]:
    return [key_of(spec, label) for label in vocabulary[: spec.max_labels]]


def _cooccurrence(spec: LabelsSpec, wanted: list[str], column: pa.Array) -> Cooccurrence:
    keys, flags, _ = Words.of(spec, column.flatten(), list_lengths(column))
    return Cooccurrence.of(keys, flags, wanted)
