"""A release's serving bundle: the definition, the catalogue and the model, with no row for any user."""

import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from stereostore.data import Items, Users
from stereostore.errors import SetupError
from stereostore.model import rows, serialise
from stereostore.model.two_stage import TwoStage
from stereostore.stereotypes import Definition

FORMAT_VERSION = 2
FACTS = "bundle.json"
SHOWN_COLUMNS = ("display", "attributes")
"""The columns of the item coordinates that a list is shown and filtered with."""


@dataclass(frozen=True)
class Bundle:
    release_id: str
    definition: Definition
    items: Items
    table: pa.Table
    """item_id and any of the SHOWN_COLUMNS, in the order of `items`."""
    model: TwoStage

    def users(self, state: pa.Table, friends: pa.Table | None = None) -> Users:
        """From rows of `user_state`, and the rows of those whom their `friends` name."""
        return rows.users_of(self.definition.user, self.items, state, friends)

    def save(self, folder: Path) -> None:
        serialise.write(folder, [self.items, self.table, self.model])
        (folder / FACTS).write_text(json.dumps({"release_id": self.release_id, "format_version": FORMAT_VERSION}))
        self.definition.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        if not (folder / "definition.json").exists():
            raise SetupError(f"There is no serving bundle at {folder}.")
        if not (folder / FACTS).exists():
            raise SetupError("This model is of store format 1. `stereostore run` migrates the store.")
        facts = json.loads((folder / FACTS).read_text())
        if facts["format_version"] > FORMAT_VERSION:
            raise SetupError(f"The bundle has format {facts['format_version']}, which needs a later stereostore.")
        return cls(facts["release_id"], Definition.load(folder), *serialise.read(folder))
