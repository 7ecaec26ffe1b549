"""Forgotten users, kept as keyed hashes: the table alone does not tell whether an id is among them."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from stereostore.errors import SetupError
from stereostore.store.store import Store

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class Tombstones:
    """The hashes in the table `forgotten`, and their key. A key that did not make them is refused."""

    def __init__(self, store: Store) -> None:
        self.store, self.path = store, store.files / "forgotten.key"
        rows, key = store.tables.records("forgotten"), self.path.load()
        self.hashes = pc.unique(rows["hash"]) if len(rows) else pa.array([], pa.string())
        remedy = "so forgotten users would return. Restore it from a backup."
        if len(self) < store.live.purged:
            raise SetupError(f"The table `forgotten` has lost rows, {remedy}")
        # Format 1 kept no fingerprint, so there only the key's form can be checked.
        usable = key and re.fullmatch(b"[0-9a-f]{32}", key) and store.live.key_fingerprint in (None, _sha256(key))
        if len(self) and not usable:
            raise SetupError(f"{self.path} is {'missing' if key is None else 'not the key of this store'}, {remedy}")
        self.key = key.decode() if key and usable else secrets.token_hex(16)
        self.fingerprint = _sha256(self.key.encode())

    def __len__(self) -> int:
        return len(self.hashes)

    def add(self, ids: Iterable[str]) -> None:
        """Bar these users. The key and its fingerprint are stored before any hash that needs them."""
        hashes = pc.unique(self._hashed(ids))
        if not len(self):
            self.path.save(self.key.encode())
        if self.store.live.key_fingerprint != self.fingerprint:
            self.store.advance(key_fingerprint=self.fingerprint)
        if len(new := hashes.filter(pc.invert(pc.is_in(hashes, self.hashes))).sort()):
            self.store.tables.append("forgotten", pa.table({"hash": new}))
            self.hashes = pa.concat_arrays([self.hashes, new])

    def among(self, ids: pa.Array) -> pa.Array:
        """Those of the ids that are forgotten."""
        return ids.filter(pc.is_in(self._hashed(ids.to_pylist()), self.hashes))

    def remover(
        self, spark: "SparkSession", keep: "Callable[[DataFrame], DataFrame]"
    ) -> "Callable[[DataFrame, str], DataFrame]":
        """A function that takes rows and the name of their column of user ids, and drops the forgotten users' rows.

        It is a broadcast join on 64 bits of each hash, which Spark holds far more cheaply than text.
        """
        from pyspark.sql import functions as sf

        barred = keep(self.store.tables.frame(spark, "forgotten", None).select(sf.xxhash64("hash").alias("_barred")))

        def without_forgotten(rows: "DataFrame", column: str) -> "DataFrame":
            digest = sf.xxhash64(sf.sha2(sf.concat(sf.lit(self.key), sf.col(column).cast("string")), 256))
            return rows.join(sf.broadcast(barred), digest == sf.col("_barred"), "left_anti")

        return without_forgotten

    def _hashed(self, ids: Iterable[str | int]) -> pa.Array:
        return pa.array([_sha256(f"{self.key}{user}".encode()) for user in ids], pa.string())


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
