"""Stores for tests that need no Spark: the frozen ones, and releases of one small table."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from shop import Shop
from stereostore.store.address import Address
from stereostore.store.delta_log import read_state
from stereostore.store.files import Location
from stereostore.store.release import Release
from stereostore.store.store import Store


def frozen(version, folder, spark=None):
    """A shop with two nights and one forgotten user, as a released version wrote it."""
    shop = Shop(folder, spark)
    shutil.unpack_archive(Path(__file__).parent / "store" / f"format-{version}.zip", folder)
    return shop


def opened(tables, files=None):
    return Store(Address(str(tables), Location(str(files or tables))))


def drafted(store, value="a", date=None, table="recommendations", **fields):
    """A release with one row and a bundle, which is not yet live."""
    name, now = store.live.next_id(), datetime.now(UTC)
    release = Release(release_id=name, parent_id=None, date=date or now, started=now, definition_id="d", **fields)
    store.write(release, table, pa.table({"user_id": [value]}))
    (store.files / "definitions" / "d.json").save(b"{}")
    with store.bundle(name).writing() as folder:
        (folder / "model").write_text(str(value))
    release.bundle = name
    return release


def night(store, value="a", date=None, keep=2):
    with store.changing():
        store.publish(release := drafted(store, value, date), keep)
        store.prune()
    return release


def shown_parts(folder, table):
    """The parts that a plain Delta reader sees in a public table."""
    state = read_state(*Location(f"{folder}/{table}").filesystem())
    return {file.partition("/")[0] for file in state.files} if state else set()
