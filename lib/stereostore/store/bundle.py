"""A release's serving bundle: the definition, the catalogue and the model, with nothing about any one user."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from stereostore.data import Features, Items, Users
from stereostore.errors import SetupError
from stereostore.ranking import Recommender
from stereostore.ranking import bundle as arrays
from stereostore.stereotypes import Definition, rows
from stereostore.store.release import FORMAT_VERSION
from stereostore.store.rows import Shelf


@dataclass(frozen=True)
class Bundle:
    release_id: str
    definition: Definition
    shelf: Shelf
    model: Recommender

    def users(self, state: pa.Table) -> Users:
        """From rows of `user_state`."""
        return self.shelf.users(rows.features(self.definition.user, state), state)

    def save(self, folder: Path) -> None:
        items = self.shelf.items
        self.model.save(folder / "model")
        tree = {"counts": items.counts, "available": items.available, "variants": items.variants}
        facts = {"release_id": self.release_id, "format_version": FORMAT_VERSION}
        arrays.write(
            folder / "items", {"items": tree, "features": vars(items.features), "keys": self.shelf.keys} | facts
        )
        ids = pa.table({"item_id": items.ids})
        with pa.ipc.new_file(folder / "item_ids.arrow", ids.schema) as file:
            file.write_batch(pa.record_batch([items.ids], ids.schema))
        (folder / "definition.json").write_text(self.definition.json, "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        """The arrays are memory-mapped, so all the workers of a machine share them."""
        if not (folder / "definition.json").exists():
            raise SetupError(f"There is no serving bundle at {folder}. Every executor must be able to open `files`.")
        tree = arrays.read(folder / "items")
        if tree["format_version"] > FORMAT_VERSION:
            raise SetupError(f"The bundle has format {tree['format_version']}, which needs a later stereostore.")
        ids = pa.ipc.open_file(pa.memory_map(str(folder / "item_ids.arrow"))).get_batch(0).column(0)
        items = Items(ids, Features(**tree["features"]), **tree["items"])
        definition = Definition.from_json((folder / "definition.json").read_bytes())
        return cls(
            tree["release_id"], definition, Shelf(items, tree["keys"]), Recommender.load(folder / "model", items)
        )
