"""A `files` folder belongs to one store. Two would move each other's pointer and delete each other's bundles."""

import os

from stereostore.errors import SetupError
from stereostore.store.address import Address
from stereostore.store.files import Location
from stereostore.store.release import Release

OWNER = "stereostore.owner"
"""The file that names the store, by a relative path where it can, so that the two can be moved together."""


def check_owner(address: Address, live: Release | None) -> None:
    """Refuse a `files` folder that another store is using. A store that has moved is still its owner."""
    files, owner = address.files, (address.files / OWNER).load()
    if owner is None and files.uri != address.tables and _holds_store(files):
        owner = b"."
    has_ours = live is not None and (files / "definitions" / f"{live.definition_id}.json").exists()
    if owner is None:  # format 1 named no owner
        taken = (files / "bundles" / "live").exists() and not has_ours
    elif owner == _signature(address):
        taken = False
    else:
        was = Location(os.path.normpath(f"{files}/{owner.decode()}")) if owner.startswith(b".") else None
        taken = not (has_ours and address.local and was and not _holds_store(was))
    if taken:
        raise SetupError(
            f"{files} holds the files of another store. Set `files` to a place of this store's own. "
            f"If the folder is this store's, or a copy made for it, delete {OWNER} there."
        )


def claim(address: Address) -> None:
    """Name the store as the owner of its `files`."""
    if (address.files / OWNER).load() != _signature(address):
        (address.files / OWNER).save(_signature(address))


def _signature(address: Address) -> bytes:
    if address.tables == address.files.uri:
        return b"."
    if address.local and not address.files.is_uri:
        return f"./{os.path.relpath(address.tables, address.files.uri)}".encode()
    return address.tables.encode()


def _holds_store(folder: Location) -> bool:
    return (folder / "live" / "_delta_log").exists()
