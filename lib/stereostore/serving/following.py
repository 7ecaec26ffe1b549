"""Following a store's live release, without ever making a request depend on the store's answer."""

import logging
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from stereostore.config import Config, ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.serving.snapshot import ReleaseSnapshot
from stereostore.store.address import Address, locate, location_of
from stereostore.store.files import Location
from stereostore.store.store import Store

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PATIENCE_SECONDS = 2
"""How long the request that starts a poll waits for it. A slower poll goes on in the background."""


def address_of(source: ConfigLike) -> Address:
    """From a config, or from the path or URI of a store, of its `files` or of one bundle."""
    if isinstance(source, Config | dict) or Path(source).is_file():
        return locate(load_config(source))
    folder = location_of(str(source))
    if not folder.exists():
        raise SetupError(f"There is no config, store or bundle at {source}.")
    return Address(folder.uri, folder)


class ReleaseFollower:
    """Holds a snapshot of the live release, and replaces it when the store changes.

    Args:
        address: Where the store lies.
        interval: The seconds between polls, or None for no polls.
        spark: A session, for the tables of a store in a catalog.
        model: A bundle to serve in place of the release's own.
    """

    def __init__(
        self, address: Address, interval: float | None, spark: "SparkSession | None", model: Location | None
    ) -> None:
        self._address, self._interval, self._spark, self._model = address, interval, spark, model
        self._poller: threading.Thread | None = None
        self._version: object = None
        self._snapshot: ReleaseSnapshot
        self._pid, self._polled = os.getpid(), time.monotonic()
        self._update()

    def current(self) -> ReleaseSnapshot:
        if self._pid != os.getpid():  # a forked child must not share its parent's connections
            self._pid = os.getpid()
            self._snapshot.reconnect()
        due = self._interval is not None and time.monotonic() - self._polled >= self._interval
        if due and not (self._poller and self._poller.is_alive()):
            self._polled, poller = time.monotonic(), threading.Thread(target=self._poll, daemon=True)
            poller.start()
            self._poller = poller
            poller.join(PATIENCE_SECONDS)
        return self._snapshot

    def refresh(self) -> None:
        """Move to the live release now, or raise what prevents it."""
        if self._poller:
            self._poller.join()
        self._update()

    def _poll(self) -> None:
        try:
            self._update()
        except Exception as error:
            message = "Still serving release %s, since the store cannot be read: %s"
            logging.getLogger("stereostore").warning(message, self._snapshot.release_id, error)

    def _update(self) -> None:
        address, held = self._address, getattr(self, "_snapshot", None)
        bundles, store, available = address.files / "bundles", None, None
        has_tables = self._spark if address.catalog else (Location(address.tables) / "live").exists()
        if has_tables or (held and held.store):
            store = Store(address, self._spark)
            name = store.release.bundle
            bundle, version = bundles / name if name else None, (store.live.version, store.release.release_id)
        elif (address.files / "definition.json").exists():
            bundle, version = address.files, (0, "")
        elif pointer := (bundles / "live").load():
            available = (bundles / "available.parquet").load()
            bundle, version = bundles / pointer.decode(), (hash(available), pointer.decode())
        else:
            raise SetupError(f"{address.files} has no release yet. `stereostore run` makes one.")
        if version != self._version:
            ids = pq.read_table(pa.BufferReader(available))["item_id"] if available else None
            snapshot = ReleaseSnapshot(self._model or bundle, store, ids)
            if held:
                snapshot.warm_like(held)
            self._snapshot, self._version = snapshot, version
        self._polled = time.monotonic()
