"""The immutable meaning of every coordinate, named by a hash of its content."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from stereostore.stereotypes.encoder import Encoder
from stereostore.stereotypes.sentences import Fetch

ENTITIES = ("item", "user")


@dataclass(frozen=True)
class Definition:
    """The encoders of the items and of the users."""

    item: Encoder
    user: Encoder
    fetch: Fetch | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_json(cls, text: str | bytes, fetch: Fetch | None = None) -> "Definition":
        """Read a definition.

        Args:
            text: Its `json`.
            fetch: Gives a local copy of each of its `encoder_folders`, when a text is first encoded.
        """
        content = json.loads(text)
        item, user = (Encoder.from_content(content[entity], fetch) for entity in ENTITIES)
        definition = cls(item, user, fetch)
        # A later version may add keys with defaults, which must not rename a stored definition.
        vars(definition)["json"] = _canonical(content)
        if "id" in content:  # scrubbing changed the content, and left the id
            vars(definition)["id"] = content["id"]
        return definition

    @classmethod
    def load(cls, folder: Path) -> "Definition":
        """Read what `save` wrote."""
        return cls.from_json((folder / "definition.json").read_bytes(), folder.joinpath)

    def save(self, folder: Path) -> None:
        """Write all that encoding needs into a folder, such as a bundle's. The JSON comes last."""
        for encoder in self.encoders.values():
            for name, model in encoder.sentence_models.items():
                if name in encoder.dimensions and not (folder / model.relative_folder).exists():
                    shutil.copytree(model.folder, folder / model.relative_folder)
        (folder / "definition.json").write_text(self.json, "utf-8")

    def encoder_folders(self) -> dict[str, Path]:
        """For each sentence encoder, its place among a store's files, and a local folder that holds it."""
        models = [model for encoder in self.encoders.values() for model in encoder.sentence_models.values()]
        return {model.relative_folder: model.folder for model in models}

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"item": self.item, "user": self.user}

    @cached_property
    def json(self) -> str:
        return _canonical({entity: encoder.content() for entity, encoder in self.encoders.items()})

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.json.encode()).hexdigest()[:16]

    def salt(self, entity: str) -> str:
        """A text that changes whenever the same row of this entity may get other coordinates."""
        return self.id + "".join(f" {name}" for name, one in self.encoders[entity].features.items() if one.revised)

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
