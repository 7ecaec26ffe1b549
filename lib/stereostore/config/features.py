"""The types of feature: where each is read from, and how its stereotypes are found."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from stereostore.config.section import Section

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
NO_ENCODER = "none"
MAX_UNREADABLE = 0.5
"""If more than this share of a column's values cannot be read, it is most likely the wrong column."""

EncoderName = Annotated[str, BeforeValidator(lambda name: NO_ENCODER if name is None else name), Field(min_length=1)]
Name = Annotated[str, Field(min_length=1)]


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return pattern


class ColumnSpec(Section):
    """How the values of a column are written."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    column: str | None = None
    """The source column, or a nested field such as details.brand; by default, the feature's name."""
    missing: tuple[str, ...] = ()
    """Values that stand for no value, such as (no genres listed) or -1."""
    pattern: Annotated[str, AfterValidator(_regex)] | None = None
    """A regular expression. Its first group, or else its match, is the part of a text that is read."""


class NominalSpec(ColumnSpec):
    """How labels and categories are spelled."""

    lowercase: bool | None = None
    """If unset, Red and RED are one value under its commonest spelling. True writes it as red; false keeps two."""


class LabelsSpec(NominalSpec):
    """Any number of labels for each entity, such as genres."""

    type: Literal["labels"] = "labels"
    separator: str | None = Field(default=None, min_length=1)
    """What divides the labels in a text column."""
    flags: tuple[str, ...] = ()
    """In place of `column`: true-or-false columns, each named after its label."""
    penalty: Literal["signed", "absolute"] = "signed"
    """`absolute` is the paper's exact method."""
    encoder: EncoderName = NO_ENCODER
    """A sentence encoder, by its hub name or folder. With one, labels are also grouped by what their names mean."""
    min_count: int = Field(default=2, ge=1)
    """Labels on fewer entities are left out."""
    max_labels: int = Field(default=5000, ge=2, le=20_000)
    """Only this many of the most frequent labels are grouped."""
    together: tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...] = ()
    """Lists of labels that must share a stereotype."""
    apart: tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...] = ()
    """Lists of labels of which no two may share a stereotype."""
    rename: dict[str, Name] = {}  # noqa: RUF012
    """New names for stereotypes, each found by its present name or by one of its labels."""

    @model_validator(mode="before")
    @classmethod
    def _without_column_share(cls, keys: Any) -> Any:
        """Stored definitions and their configs may hold `column_share`, which has no effect."""
        return {key: keys[key] for key in keys if key != "column_share"} if isinstance(keys, dict) else keys

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if self.flags and (self.column or self.separator):
            raise ValueError("`flags` goes without `column` and `separator`")
        if self.penalty == "absolute" and (self.encoder != NO_ENCODER or self.together or self.apart):
            raise ValueError("`penalty: absolute` is the paper's method, without `encoder`, `together` and `apart`")
        return self


class CategorySpec(NominalSpec):
    """One value for each entity, such as a certificate."""

    type: Literal["category"] = "category"
    min_share: float = Field(default=0.005, ge=0, le=1)
    """Rarer values are pooled into one stereotype."""


class NumberSpec(ColumnSpec):
    """A quantity, price or date."""

    type: Literal["number"] = "number"
    decimal: Literal[".", ","] | None = None
    """The decimal mark in text. If unset it is a point, and a decimal comma stops the run."""
    date_format: str | None = None
    """How dates are written, in strptime's codes, such as %d/%m/%Y; or `spreadsheet` for day numbers."""
    max_unreadable: float = Field(default=MAX_UNREADABLE, ge=0, le=1)
    """The share of the values that may be unreadable, and so missing, before the run stops."""


class LocationSpec(Section):
    """A point on the globe."""

    type: Literal["location"] = "location"
    columns: tuple[str, str]
    """The latitude and longitude columns, in degrees."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in text. If unset it is a point, and a decimal comma stops the run."""


class TextSpec(ColumnSpec):
    """Free text, such as a title or a description. It gives words, topics and a sentence vector."""

    type: Literal["text"] = "text"
    encoder: EncoderName = DEFAULT_ENCODER
    """The sentence encoder: the name of an ONNX model on the Hugging Face hub, a folder, or `none` for words alone."""
    max_characters: int = Field(default=2000, ge=1, le=100_000)
    """A longer text is cut here."""
    min_count: int = Field(default=2, ge=1)
    """Words in fewer texts are left out."""
    rename: dict[str, Name] = {}  # noqa: RUF012
    """New names for topics, each found by its present name."""


class VectorSpec(Section):
    """An embedding of your own, such as a photo's: a list of numbers, of one length in every row."""

    type: Literal["vector"] = "vector"
    column: str | None = None
    """The source column, or a nested field; by default, the feature's name."""
    rename: dict[str, Name] = {}  # noqa: RUF012
    """New names for clusters, each found by its present name."""


FeatureSpec = Annotated[
    LabelsSpec | CategorySpec | NumberSpec | LocationSpec | TextSpec | VectorSpec, Field(discriminator="type")
]
