"""Free text. Its raw columns are words, weighted by rarity, and its stereotypes are topics."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stereostore.config.features import NO_ENCODER, TextSpec
from stereostore.stereotypes import clusters, words
from stereostore.stereotypes.clusters import Sample
from stereostore.stereotypes.feature import (
    MAX_RAW_COLUMNS,
    Block,
    Entries,
    Evidence,
    FitOptions,
    Stereotype,
    leading,
    nested,
)
from stereostore.stereotypes.sentences import SentenceModel
from stereostore.stereotypes.vocabulary import Counts, VocabularyFeature, Words
from stereostore.wording import counted

TOPIC_WORDS = 24
"""How many telling words describe a topic. Without an encoder, they also define it."""


@dataclass(frozen=True)
class TextCounts(Counts):
    sample: Sample

    def __add__(self, other: "TextCounts") -> "TextCounts":  # type: ignore[override]
        counts = super().__add__(other)
        return TextCounts(counts.spellings, counts.rows, self.sample + other.sample)


class Text(VocabularyFeature):
    spec: TextSpec
    rarities: list[float]
    """Each word's inverse document frequency."""
    model: SentenceModel | None = None
    mean: list[float] = []  # noqa: RUF012
    """What is subtracted from each sentence vector."""
    topics: list[list[int]] = []  # noqa: RUF012
    """Each topic's telling words, the best first, as positions in the vocabulary. The finest topics come first."""
    parents: list[int | None] = []  # noqa: RUF012
    centres: list[list[int]] = []  # noqa: RUF012
    """For each of the finest topics, a sentence vector; or without an encoder, the weights of its telling words."""

    @staticmethod
    def tally(spec: TextSpec, column: pa.Array) -> TextCounts:
        texts = [text for text in _plain(spec, column) if text]
        spellings = Words.of(spec, *_words(texts)).spellings
        return TextCounts(spellings, len(texts), Sample.of(pa.array(texts, pa.string()), texts))

    @classmethod
    def fit(cls, spec: TextSpec, tally: TextCounts, second: None, options: FitOptions) -> tuple[Self, Evidence]:
        found, counts, notes = tally.ranked(options)
        stops = np.asarray(pc.is_in(found, pa.array(sorted(words.stop_words()))))
        kept = np.flatnonzero(~stops & (counts >= spec.min_count))
        if len(kept) > MAX_RAW_COLUMNS:
            notes.append(f"no column for {counted(len(kept) - MAX_RAW_COLUMNS, 'word')} past {MAX_RAW_COLUMNS:,}")
        kept = kept[:MAX_RAW_COLUMNS]
        rarities = (np.log((1 + tally.rows) / (1 + counts[kept])) + 1).round(3)
        fields: dict[str, Any] = {"vocabulary": found.take(kept).to_pylist(), "rarities": rarities.tolist()}
        texts = tally.sample.values.to_pylist()
        weights = cls(spec=spec, **fields).tf_idf(texts)
        if spec.encoder == NO_ENCODER:
            weights = vectors = weights[np.diff(weights.indptr) > 0]
        else:
            model = options.load_encoder(spec.encoder)
            sentences = model.encode(texts or [""], remember=True)[: len(texts)]
            fields |= {"model": model, "mean": clusters.mean_direction(sentences)}
            vectors = clusters.centred(sentences, fields["mean"])
        centres, parents, members = clusters.find(vectors)
        topics = _telling_words(members, weights)
        if spec.encoder == NO_ENCODER:
            centres = [centres[[topic]][:, topics[topic]].toarray()[0] for topic in range(centres.shape[0])]
        if not topics:
            notes.append("no topics: there are too few distinct texts")
        centres = [centre.astype(int).tolist() for centre in centres]
        return cls(spec=spec, topics=topics, parents=parents, centres=centres, **fields), Evidence(notes)

    def tf_idf(self, texts: list[str]) -> sp.csr_array:
        """(texts, words): one plus the logarithm of each word's count, times its rarity, in rows of length one."""
        found, lengths = _words(texts)
        rows, columns = np.repeat(np.arange(len(texts)), lengths), self.positions(found)
        known = columns >= 0
        matrix = sp.csr_array((np.ones(known.sum()), (rows[known], columns[known])), (len(texts), len(self.vocabulary)))
        matrix.data = (1 + np.log(matrix.data)) * self._rarities[matrix.indices]
        return clusters.unit_rows(matrix).sorted_indices()

    def block(self, column: pa.Array) -> Block:
        texts = _plain(self.spec, column)
        present = np.array([bool(text) for text in texts], bool)
        rows, weights, vectors = np.flatnonzero(present), self.tf_idf(texts), None
        if self.model:
            vectors = np.zeros((len(texts), self.dimensions), np.float32)
            if len(rows):
                vectors[rows] = clusters.centred(self.model.encode([texts[row] for row in rows]), self.mean)
        homes = clusters.nearest((weights if vectors is None else vectors)[rows], self._centres)
        raw, unknown = weights.tocoo(), present & (np.diff(weights.indptr) == 0) & (self.model is None)
        topics = clusters.with_ancestors(rows, homes, self.parents)
        return Block(topics, Entries(raw.row, raw.col, raw.data), ~present, unknown, vectors=vectors)

    @cached_property
    def stereotypes(self) -> list[Stereotype]:
        described = [[self.vocabulary[word] for word in topic] for topic in self.topics]
        names = [", ".join(leading(list(filter(_is_readable, topic)) or topic)) for topic in described]
        names = [name or f"topic {number + 1}" for number, name in enumerate(names)]
        return nested(names, described, self.parents)

    @property
    def dimensions(self) -> int:
        return len(self.mean)

    @cached_property
    def _rarities(self) -> np.ndarray:
        return np.array(self.rarities)

    @cached_property
    def _centres(self) -> Any:
        if self.model:
            return np.array(self.centres, np.float32)
        matrix = sp.lil_array((len(self.centres), len(self.vocabulary)), dtype=np.float32)
        for topic, weights in enumerate(self.centres):
            matrix[topic, self.topics[topic]] = weights
        return matrix.tocsr()


def _plain(spec: TextSpec, column: pa.Array) -> list[str]:
    cut = pc.utf8_slice_codeunits(column.cast(pa.large_string()), 0, spec.max_characters)
    return [words.plain(text) if text else "" for text in cut.to_pylist()]


def _words(texts: list[str]) -> tuple[pa.Array, np.ndarray]:
    """The words of all the texts, and how many each text has."""
    found = list(map(words.words, texts))
    return pa.array(chain.from_iterable(found), pa.string()), np.array(list(map(len, found)), int)


def _telling_words(members: sp.csr_array, weights: sp.csr_array) -> list[list[int]]:
    """For each topic, the words that add the most to its divergence from all the texts. One text alone adds nothing."""
    flags = weights.sign()
    counts, usual, topics = members @ flags, flags.sum(axis=0) / max(flags.shape[0], 1), []
    for topic, size in enumerate(members.sum(axis=1)):
        row = counts[[topic]].sorted_indices()
        divergence = (row.data - 1) * np.log(row.data / size / usual[row.indices])
        topics.append(row.indices[np.argsort(-divergence.round(9), kind="stable")[:TOPIC_WORDS]].tolist())
    return topics


def _is_readable(word: str) -> bool:
    """Numbers and single letters make poor names."""
    return not word[0].isdigit() and (len(word) > 1 or not word.isascii())
