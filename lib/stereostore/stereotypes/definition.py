"""The immutable meaning of every coordinate, named by a hash of its content."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from stereostore.stereotypes.encoder import Encoder

ENTITIES = ("item", "user")


@dataclass(frozen=True)
class Definition:
    item: Encoder
    user: Encoder

    @classmethod
    def from_json(cls, text: str | bytes) -> "Definition":
        content = json.loads(text)
        definition = cls(*(Encoder.from_content(content[entity]) for entity in ENTITIES))
        # A later version may add keys with defaults, which must not rename a stored definition.
        vars(definition)["json"] = _canonical(content)
        return definition

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"item": self.item, "user": self.user}

    @cached_property
    def json(self) -> str:
        return _canonical({entity: encoder.content() for entity, encoder in self.encoders.items()})

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.json.encode()).hexdigest()[:16]

    def describe(self) -> pa.Table:
        """One row a coordinate."""
        parts = {entity: encoder.describe() for entity, encoder in self.encoders.items()}
        return pa.concat_tables(part.add_column(0, "entity", pa.repeat(e, len(part))) for e, part in parts.items())

    def column_names(self) -> pa.Table:
        """The name of every column of the `stereotypes` and `raw` vectors."""
        parts = [
            encoder.describe(vector)
            .select(["index", "feature", "name"])
            .add_column(0, "vector", pa.repeat(vector, size := len(encoder.columns(vector))))
            .add_column(0, "entity", pa.repeat(entity, size))
            for entity, encoder in self.encoders.items()
            for vector in ("stereotypes", "raw")
        ]
        return pa.concat_tables(parts)

    def _repr_html_(self) -> str:
        return f"<p>Definition {self.id}</p>" + self.describe().to_pandas().to_html(index=False, max_rows=60, na_rep="")


def _canonical(content: dict) -> str:
    return json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
