"""Forgotten users, kept as keyed hashes: the table alone does not tell whether an id is among them."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pyarrow as pa

from stereostore.errors import SetupError
from stereostore.store.store import Store

if TYPE_CHECKING:
    from pyspark.sql import Column


class Tombstones:
    def __init__(self, store: Store) -> None:
        self.store, self.path = store, store.files / "forgotten.key"
        self.hashes = {row["hash"] for row in store.tables.records("forgotten").to_pylist()}
        if self.hashes and not self.path.exists():
            raise SetupError(f"{self.path} is missing, so forgotten users would return. Restore it from a backup.")
        self.key = self.path.read_text("utf-8") if self.path.exists() else secrets.token_hex(16)

    def add(self, ids: Iterable[str]) -> None:
        if new := {hashlib.sha256(f"{self.key}{user}".encode()).hexdigest() for user in ids} - self.hashes:
            self.path.save(self.key.encode())
            self.store.tables.append("forgotten", pa.table({"hash": sorted(new)}))
            self.hashes |= new

    def marks(self, user_id: "Column") -> "Column":
        """True for a forgotten user."""
        from pyspark.sql import functions as sf

        digest = sf.sha2(sf.concat(sf.lit(self.key), user_id.cast("string")), 256)
        return digest.isin(sorted(self.hashes))
