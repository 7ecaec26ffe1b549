"""The one encoder: typed metadata in, sparse coordinates and raw features out."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Literal

import numpy as np
import pyarrow as pa

from stereostore.config.features import FeatureSpec
from stereostore.config.model import FeatureSet
from stereostore.data import Features
from stereostore.errors import InputError
from stereostore.stereotypes.categories import Category
from stereostore.stereotypes.embeddings import Embedding
from stereostore.stereotypes.feature import Block, Evidence, Feature, Stereotype, assemble, contiguous
from stereostore.stereotypes.labels import Labels
from stereostore.stereotypes.numbers import Number
from stereostore.stereotypes.regions import Regions
from stereostore.stereotypes.sentences import Fetch, SentenceModel
from stereostore.stereotypes.texts import Text

TYPES: dict[str, type[Feature]] = {
    "labels": Labels,
    "category": Category,
    "number": Number,
    "location": Regions,
    "text": Text,
    "vector": Embedding,
}

DESCRIPTION = pa.schema(
    {
        "feature": pa.string(),
        "index": pa.int32(),
        "name": pa.string(),
        "labels": pa.list_(pa.string()),
        "lower": pa.float64(),
        "upper": pa.float64(),
        "level": pa.int32(),
        "parent": pa.int32(),
    }
)


@contextmanager
def naming(feature: str) -> Iterator[None]:
    """Put the feature's name into any error about its values."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Feature {feature!r}: {error}") from None


@dataclass(frozen=True)
class Encoder:
    """The stereotypes of items or of users. Features are in order of name, and so are the columns."""

    features: dict[str, Feature]
    evidence: dict[str, Evidence] = field(default_factory=dict, compare=False, repr=False)
    """Only an encoder that was just discovered has it."""

    @classmethod
    def from_content(cls, content: Mapping[str, dict], fetch: Fetch | None = None) -> "Encoder":
        """The inverse of `content`. `fetch` finds the files of its sentence encoders."""
        context = {"fetch": fetch} if fetch else None
        parts = sorted(content.items())
        return cls({name: TYPES[part["spec"]["type"]].model_validate(part, context=context) for name, part in parts})

    def content(self) -> dict[str, dict]:
        """Its part of a definition's JSON."""
        return {name: feature.model_dump(mode="json") for name, feature in self.features.items()}

    @property
    def sentence_models(self) -> dict[str, SentenceModel]:
        """The sentence encoder of each feature that has one."""
        worded = {name: feature for name, feature in self.features.items() if isinstance(feature, Text | Labels)}
        return {name: feature.model for name, feature in worded.items() if feature.model}

    @property
    def dimensions(self) -> dict[str, int]:
        """The features that have a part in `Features.vectors`, in its order, and the length of each part."""
        return {name: feature.dimensions for name, feature in self.features.items() if feature.dimensions}

    @cached_property
    def specs(self) -> dict[str, FeatureSpec]:
        return {name: feature.spec for name, feature in self.features.items()}

    @property
    def notes(self) -> list[str]:
        return [f"{name}: {note}" for name, evidence in self.evidence.items() for note in evidence.notes]

    def blocks(self, table: pa.Table) -> list[Block]:
        """Each feature, encoded."""
        blocks = []
        for name, feature in self.features.items():
            with naming(name):
                blocks.append(feature.block(contiguous(table[name])))
        return blocks

    def encode(self, table: pa.Table) -> Features:
        """Encode rows. A row's result never depends on the other rows.

        Args:
            table: A typed column for each feature, as `stereostore.values.typed` gives them.

        Returns:
            The rows' stereotypes, raw columns, points and dense vectors.
        """
        return assemble(list(self.features.values()), self.blocks(table), len(table))

    def columns(self, which: Literal["stereotypes", "raw"]) -> list[tuple[str, Stereotype]]:
        """The feature and the meaning of each column."""
        return self._stereotypes if which == "stereotypes" else self._raw

    def spans(self, which: Literal["stereotypes", "raw"]) -> dict[str, slice]:
        """The columns of each feature."""
        widths = [len(f.stereotypes if which == "stereotypes" else f.raw_names) for f in self.features.values()]
        return dict(zip(self.features, starmap(slice, pairwise(accumulate(widths, initial=0))), strict=True))

    @cached_property
    def _stereotypes(self) -> list[tuple[str, Stereotype]]:
        """Here a parent is a position among the stereotypes of all the features."""
        return [
            (name, one if one.parent is None else one._replace(parent=span.start + one.parent))
            for name, span in self.spans("stereotypes").items()
            for one in self.features[name].renamed
        ]

    @cached_property
    def _raw(self) -> list[tuple[str, Stereotype]]:
        return [(name, Stereotype(raw)) for name, feature in self.features.items() for raw in feature.raw_names]

    def names(self, which: FeatureSet = "stereotypes") -> list[str]:
        """Readable and distinct names of the columns of `Features.view`."""
        return self._names[which]

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names = [f"{feature}: {column.name}" for feature, column in self.columns("stereotypes")]
        width = len(names)
        names += [f"{feature} = {column.name}" for feature, column in self.columns("raw")]
        uses = Counter(names)
        names = [name if uses[name] == 1 else f"{name} #{index}" for index, name in enumerate(names)]
        return {"stereotypes": names[:width], "raw": names[width:], "both": names}

    def describe(self, which: Literal["stereotypes", "raw"] = "stereotypes") -> pa.Table:
        """One row a column."""
        columns = self.columns(which)
        fields = {field: [one[at] for _, one in columns] for at, field in enumerate(Stereotype._fields)}
        places = {"feature": [name for name, _ in columns], "index": np.arange(len(columns)), "name": self.names(which)}
        return pa.table(fields | places, DESCRIPTION)

    def reasons(self, indices: np.ndarray) -> list[str]:
        """Why a row has each of its stereotypes, from its indices in the view `both`."""
        stereotypes, raw, reasons = self.columns("stereotypes"), self.columns("raw"), []
        held = {(raw[at][0], raw[at][1].name) for at in indices - len(stereotypes) if at >= 0}
        for index in indices[indices < len(stereotypes)]:
            feature, stereotype = stereotypes[index]
            kind, own = self.specs[feature].type, [one for one in stereotype.labels or [] if (feature, one) in held]
            if kind == "vector" or (kind == "text" and not own):
                why = f"its {feature} is the most like those in it"
            elif stereotype.labels is not None:
                why = f"it has {', '.join(own) or 'a value that the definition does not know'}"
            elif stereotype.lower is not None:
                why = f"its {feature} lies in [{stereotype.lower:.10g}, {stereotype.upper:.10g})"
            else:
                why = "that centre is the nearest" if kind == "location" else "it has no value"
            reasons.append(f"{self.names()[index]}, because {why}")
        return reasons

    def _repr_html_(self) -> str:
        return self.describe().to_pandas().to_html(index=False, max_rows=60, na_rep="")
