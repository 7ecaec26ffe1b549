"""What labels, categories and texts share: counting words under all their spellings, and looking them up."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.arrays import indptr_of
from stereostore.config.features import ColumnSpec, NominalSpec
from stereostore.stereotypes.feature import MIN_USERS, Feature, FitOptions
from stereostore.values.scalars import folded
from stereostore.wording import counted

MAX_DISTINCT = 5_000_000
WITHHELD = "(withheld "


def key_of(spec: ColumnSpec, word: str) -> str:
    """What the spellings of one word have in common."""
    return folded(word) if isinstance(spec, NominalSpec) and spec.lowercase is None else word


def withheld(key: str) -> str:
    """What stands in a scrubbed vocabulary for a word that a few users still have. It finds the word's column."""
    return f"{WITHHELD}{hashlib.sha256(key.encode()).hexdigest()[:12]})"


class Words(NamedTuple):
    """The words of a batch of rows."""

    keys: list[str]
    flags: sp.csr_array
    """(rows, keys)"""
    spellings: pa.Table
    """Each `word` with its `key` and its `uses`. The `count`s of a key add up to the rows that have it."""

    @classmethod
    def of(cls, spec: ColumnSpec, words: pa.Array, lengths: np.ndarray) -> Self:
        """`lengths` says how many of the words each row has."""
        coded = pc.dictionary_encode(words.cast(pa.string()).fill_null(""))
        codes, own = coded.indices.to_numpy(), [key_of(spec, word) for word in coded.dictionary.to_pylist()]
        columns, keys = pd.factorize(np.array(own, object))
        entries = np.ones(len(codes), np.int32), columns[codes], indptr_of(lengths)
        flags = sp.csr_array(entries, shape=(len(lengths), len(keys)))
        flags.sum_duplicates()
        flags.data[:] = 1
        counts = np.zeros(len(own), int)
        counts[np.unique(columns, return_index=True)[1]] = np.bincount(flags.indices, minlength=len(keys))
        table = {"key": pa.array(own, pa.string()), "word": coded.dictionary, "count": counts}
        return cls(keys.tolist(), flags, pa.table(table | {"uses": np.bincount(codes, minlength=len(own))}))


@dataclass(frozen=True)
class Counts:
    """How many of `rows` entities have each word. The sum is the same for any order and partitioning of the rows."""

    spellings: pa.Table
    rows: int

    def __add__(self, other: "Counts") -> "Counts":
        if len(self.spellings) > MAX_DISTINCT:  # the feature will be refused, so stop growing
            return self
        groups = pa.concat_tables([self.spellings, other.spellings]).group_by(["key", "word"])
        summed = groups.aggregate([("count", "sum"), ("uses", "sum")])
        return Counts(summed.rename_columns({"count_sum": "count", "uses_sum": "uses"}), self.rows + other.rows)

    def ranked(self, options: FitOptions) -> tuple[pa.Array, np.ndarray, list[str]]:
        """Words in their commonest spelling, the most frequent first and ties by name; their counts; and notes."""
        table = self.spellings.filter(pc.field("word") != "").sort_by([("uses", "descending"), ("word", "ascending")])
        table = table.group_by("key", use_threads=False).aggregate(
            [("word", "first"), ("word", "last"), ("count", "sum")]
        )
        table = table.sort_by([("count_sum", "descending"), ("word_first", "ascending")])
        notes = []
        if options.private:
            if rare := len(table) - len(table := table.filter(pc.field("count_sum") >= MIN_USERS)):
                notes.append(f"no column for {counted(rare, 'value')} that fewer than {MIN_USERS} users have")
        elif len(joined := table.filter(pc.field("word_first") != pc.field("word_last"))):
            example = f"{joined['word_last'][0].as_py()!r} as {joined['word_first'][0].as_py()!r}"
            notes.append(
                f"{counted(len(joined), 'value')} with several spellings, read in the commonest, such as {example}; "
                "`lowercase: false` keeps them apart"
            )
        return table["word_first"].combine_chunks(), table["count_sum"].to_numpy(), notes


class VocabularyFeature(Feature):
    """A feature whose raw columns are words."""

    vocabulary: list[str]
    """The raw columns, the most frequent first."""

    @property
    def raw_names(self) -> list[str]:
        return self.vocabulary

    def positions(self, words: pa.Array) -> np.ndarray:
        """-1 for a word that is not in the vocabulary. Arrow's `index_in` would hash all of that at every call."""
        coded, known = pc.dictionary_encode(words, null_encoding="encode"), self._positions
        found = [known[word] if word in known else self._respelled(word or "") for word in coded.dictionary.to_pylist()]
        return np.array(found, np.int64)[coded.indices.to_numpy()]

    def shows(self, word: str) -> bool:
        """Whether the vocabulary holds this very word, in the clear."""
        position = self._positions.get(word)
        return position is not None and self.vocabulary[position] == word and not word.startswith(WITHHELD)

    def _respelled(self, word: str) -> int:
        key = key_of(self.spec, word)
        return self._positions.get(key, self._positions.get(withheld(key), -1) if self._scrubbed else -1)

    @cached_property
    def _scrubbed(self) -> bool:
        return any(word.startswith(WITHHELD) for word in self.vocabulary)

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {word: position for position, word in enumerate(self.vocabulary)}
        return {key_of(self.spec, word): position for word, position in exact.items()} | exact
