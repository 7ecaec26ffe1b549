"""One value an entity. Each common value is a stereotype, and the rare ones share one."""

from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import CategorySpec
from stereostore.stereotypes.feature import MAX_RAW_COLUMNS, Block, Entries, Evidence, FitOptions, Stereotype
from stereostore.stereotypes.vocabulary import Counts, VocabularyFeature, Words
from stereostore.wording import counted


class Category(VocabularyFeature):
    spec: CategorySpec
    common: int
    """How many values of the vocabulary are stereotypes of their own."""
    withheld: bool = False
    """Whether rare values were kept out of the vocabulary. They belong to the stereotype of the rare values."""

    @staticmethod
    def tally(spec: CategorySpec, column: pa.Array) -> Counts:
        return Counts(Words.of(spec, column, np.ones(len(column), int)).spellings, len(column))

    @classmethod
    def fit(cls, spec: CategorySpec, tally: Counts, second: None, options: FitOptions) -> tuple[Self, Evidence]:
        values, counts, notes = tally.ranked(options)
        total = tally.spellings.filter(pc.field("word") != "")["count"].to_numpy().sum()
        common = int((counts[:MAX_RAW_COLUMNS] >= spec.min_share * total).sum())
        notes += [f"{len(values) - common:,} rare values were pooled"] if common < len(values) else []
        if len(values) > MAX_RAW_COLUMNS:
            notes.append(f"no column for {counted(len(values) - MAX_RAW_COLUMNS, 'value')} past {MAX_RAW_COLUMNS:,}")
        vocabulary, withheld = values[:MAX_RAW_COLUMNS].to_pylist(), bool(counts.sum() < total)
        return cls(spec=spec, vocabulary=vocabulary, common=common, withheld=withheld), Evidence(notes)

    def block(self, column: pa.Array) -> Block:
        values, missing = self.positions(column), column.is_null().to_numpy(zero_copy_only=False)
        known = np.flatnonzero(values >= 0)
        placed = np.flatnonzero(~missing) if len(self.stereotypes) > self.common else known
        stereotypes = np.where(values >= 0, np.minimum(values, self.common), self.common)[placed]
        return Block(
            Entries.flags(placed, stereotypes), Entries.flags(known, values[known]), missing, ~missing & (values < 0)
        )

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        rare = self.vocabulary[self.common :]
        pool = [Stereotype("(rare values)", rare)] if rare or self.withheld else []
        return [Stereotype(value, [value]) for value in self.vocabulary[: self.common]] + pool
