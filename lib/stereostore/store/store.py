"""A store: which release is live, how another takes its place, and what is kept."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from stereostore.errors import ConflictError, SetupError
from stereostore.stereotypes import Definition
from stereostore.store import ownership
from stereostore.store.address import Address
from stereostore.store.files import Location
from stereostore.store.folder import Folder
from stereostore.store.release import FORMAT_VERSION, ID_PATTERN, KEYS, LIVE, PRIVATE, Live, Release, kept_ids
from stereostore.store.tables import IdFilter, Rows, Tables, archive

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

RESERVED = {*KEYS, *map(archive, KEYS), "releases", "forgotten", "bundles", "definitions", "encoders"}
KEPT_ASIDE = 3
"""How many backfills, and how many candidate definitions, keep their tables."""


class Store:
    """The tables and files at an address. Anything that changes them runs within `changing`.

    Args:
        address: where the store lies. It need not exist yet.
        spark: the session through which a store in a catalog is reached.
    """

    def __init__(self, address: Address, spark: "SparkSession | None" = None) -> None:
        self.address, self.files = address, address.files
        self.locked = False  # while it holds the lock, no other command can be writing
        self.tables: Tables
        if address.catalog and spark:
            from stereostore.store.catalog import Catalog

            self.tables = Catalog(spark, address)
        else:
            self.tables = Folder(address.tables)
        self.live = self._read_live() or Live()

    @property
    def release(self) -> Release:
        """The live release."""
        if self.live.release is None:
            raise SetupError(f"The store at {self.address.tables} has no release yet. `stereostore run` makes one.")
        return self.live.release

    def reload(self) -> None:
        self.live = self._read_live() or self.live

    def releases(self) -> dict[str, Release]:
        """Every run by its id, in the order in which they were made."""
        found = [Release.model_validate_json(row["record"]) for row in self.tables.records("releases").to_pylist()]
        found += [self.live.release] if self.live.release else []
        long_ago = datetime.min.replace(tzinfo=UTC)  # format 1 did not record when a run started
        found.sort(key=lambda one: (int(one.release_id.partition("-")[0]), one.started or long_ago, one.date))
        return {release.release_id: release for release in found}

    def retained(self) -> list[Release]:
        """The releases whose parts are whole: the kept ones, the live one first, then backfills and candidates."""
        releases = self.releases()
        found = [releases[release_id] for release_id in self.live.kept]
        for outcome in "backfill", "candidate":
            found += [release for release in releases.values() if release.outcome == outcome][-KEPT_ASIDE:]
        return found

    def definition(self, definition_id: str) -> Definition:
        path = self.files / "definitions" / f"{definition_id}.json"
        if not definition_id.isalnum() or not (content := path.load()):
            raise SetupError(f"{self.files} has no definition {definition_id}. `stereostore releases` lists them.")
        return Definition.from_json(content, self.files.folder)

    def save_definition(self, definition: Definition) -> None:
        for relative, folder in definition.encoder_folders().items():
            if not (self.files / relative).is_complete():
                (self.files / relative).put(folder)
        (self.files / "definitions" / f"{definition.id}.json").save(definition.json.encode())

    def bundle(self, name: str) -> Location:
        """The folder of a serving bundle, by the name that `Release.bundle` gives."""
        return self.files / "bundles" / name

    def scratch(self, release_id: str) -> Location:
        """A folder that a run shares with its executors. It is deleted when the run ends, or else by a later one."""
        return self.files / "scratch" / release_id

    def frame(self, spark: "SparkSession", release: Release, table: str) -> "DataFrame":
        return self.tables.frame(spark, table, release.parts[table])

    def scan(
        self, release: Release, table: str, ids: IdFilter = None, columns: Sequence[str] | None = None
    ) -> ds.Scanner:
        """A release's table as Arrow: only the rows with one of the `ids`, and those of the `columns` that it has."""
        return self.tables.scan(table, _parts(release, table), ids, columns)

    def dataset(self, release: Release, table: str) -> ds.FileSystemDataset | None:
        """The Parquet files of a release's table, for point reads. A catalog does not give its files."""
        return self.tables.dataset(table, _parts(release, table)) if isinstance(self.tables, Folder) else None

    def available(self, release: Release) -> pa.Table:
        """The `item_id` of each item that the release may recommend."""
        items = self.scan(release, "item_coordinates", columns=["item_id", "available"]).to_table()
        return items.filter(items["available"]).select(["item_id"])

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Create the store if need be, and finish what a killed command left. A local store admits one at a time."""
        ownership.check_owner(self.address, self.live.release)
        with self._lock():
            if not self._read_live():
                self.tables.create_live(Live().row())
            self.check_version()
            ownership.claim(self.address)
            self.settle()
            if self.locked or (self.files / "scratch").names():
                self.prune()
            yield

    @contextmanager
    def after_swap(self) -> Iterator[None]:
        """For the work that follows a change of `live`. The command has succeeded, so a failure is only a warning."""
        try:
            yield
        except Exception as error:
            logging.getLogger("stereostore").warning(
                f"The change is made, but tidying up failed, so public tables may lag behind it ({error}). "
                "The next command that changes the store finishes that."
            )

    def write(self, release: Release, table: str, rows: Rows, suffix: str = "") -> None:
        """Give the release's table one more part."""
        part = release.release_id + suffix
        self.tables.write(table, part, rows)
        release.parts[table] = [*release.parts.get(table, []), part]

    def record(self, release: Release) -> None:
        self.tables.append("releases", release.row())

    def amend(self, releases: Iterable[Release]) -> None:
        """Replace the records of these releases."""
        changed = {release.release_id: release for release in releases}
        self.check_version()
        self._rewrite_records(self.releases() | changed)
        if self.release.release_id in changed:
            self.advance(release=changed[self.release.release_id])
            self.settle()

    def check_version(self) -> None:
        """Raise a ConflictError if another command has changed `live` since this one read it."""
        if (self._read_live() or Live()).version != self.live.version:
            raise _conflict()

    def advance(self, **changes: Any) -> None:
        """Change `live` in one commit, unless another command has changed it since this one read it."""
        live = self.live.model_copy(update={**changes, "version": self.live.version + 1})
        try:
            swapped = self.tables.swap_live(self.live.version, live.row())
        except Exception:  # a checkpoint or a connection can fail after the commit itself has gone through
            if not (swapped := (self._read_live() or Live()).row() == live.row()):
                raise
        if not swapped:
            raise _conflict()
        self.live = live

    def make_live(self, release: Release, kept: Sequence[str], rolling_back: bool = False) -> None:
        """Swap the release in. If this raises, the last one is still live."""
        self.check_version()
        for table, parts in self._shown(release).items():
            self.tables.stage(table, parts)
        self.advance(release=release, kept=list(dict.fromkeys([release.release_id, *kept])), rolling_back=rolling_back)

    def publish(self, release: Release, keep: int, days: int | None = None) -> None:
        """Make a new release live. The latest `keep` stay, and so does the last one of each of the latest `days`."""
        releases = self.releases()
        self.make_live(release, kept_ids([release, *(releases[kept] for kept in self.live.kept)], keep, days or keep))
        with self.after_swap():
            self.settle(staged=True)

    def settle(self, staged: bool = False) -> None:
        """Bring everything that follows `live` up to it. Doing so twice is harmless."""
        if not (release := self.live.release):
            return
        for table, parts in self._shown(release).items():
            if not staged:
                self.tables.stage(table, parts)
            self.tables.show(table, parts)
        # A reader that has only `files` goes by these two.
        if release.bundle and not release.bundle.endswith(release.release_id):
            pq.write_table(self.available(release), buffer := pa.BufferOutputStream())
            self.bundle("available.parquet").save(buffer.getvalue().to_pybytes())
        else:
            self.bundle("available.parquet").delete()
        self.bundle("live").save((release.bundle or "").encode())
        records = {row["release_id"]: row["record"] for row in self.tables.records("releases").to_pylist()}
        if release.release_id not in records:
            self.record(release)
        elif Release.model_validate_json(records[release.release_id]).bundle != release.bundle:
            self._rewrite_records(self.releases())  # `amend` was killed between its two commits

    def in_flight(self, name: str) -> bool:
        """Whether another command could still publish the part or the bundle of this name."""
        return not self.locked and int(name.partition("-")[0]) > self.live.version

    def prune(self, ended: str | None = None) -> None:
        """Delete what the store wrote and no longer needs. `ended` is the id of the caller's own run."""
        self.reload()
        retained, stored = self.retained(), {table: self.tables.parts(table) for table in KEYS}

        def expired(names: Iterable[str], held: Iterable[str | None]) -> list[str]:
            unheld = {name for name in names if name} - set(held)
            return sorted(name for name in unheld if not self.in_flight(name) or (ended and name.startswith(ended)))

        # A bundle is the store's if one of its runs had that id, or if it has the name of a rebuilt one.
        runs = {*self.releases(), *(part for parts in stored.values() for part in parts)}
        rebuilt = re.compile(rf"{ID_PATTERN}\.{ID_PATTERN}")
        bundles = [name for name in (self.files / "bundles").names() if name in runs or rebuilt.fullmatch(name)]
        for name in expired(bundles, [release.bundle for release in retained]):
            self.bundle(name).delete()
        for name in expired(filter(re.compile(ID_PATTERN).fullmatch, (self.files / "scratch").names()), []):
            self.scratch(name).delete()
        for table, parts in stored.items():
            if dropped := expired(parts, [part for release in retained for part in release.parts.get(table, [])]):
                self.tables.drop(table, dropped)

    def _read_live(self) -> Live | None:
        rows = self.tables.records("live")
        if rows.column_names and set(LIVE.names) <= set(rows.column_names):
            if not len(rows):
                return None
            if (version := rows["format_version"][0].as_py()) > FORMAT_VERSION:
                raise SetupError(f"The store has format {version}, which needs a later version of stereostore.")
            return Live.model_validate_json(rows["record"][0].as_py())
        if taken := (self.tables.names() & RESERVED) | ({"live"} if rows.column_names else set()):
            raise SetupError(
                f"{self.address.tables} is not a store, but holds {', '.join(sorted(taken))}, which a store "
                "would overwrite. Set `store` to a place of its own."
            )
        return None

    def _rewrite_records(self, releases: dict[str, Release]) -> None:
        self.tables.append("releases", pa.concat_tables(one.row() for one in releases.values()), replace=True)

    def _shown(self, release: Release) -> dict[str, list[str]]:
        return {table: release.parts.get(table, []) for table in self.tables.archived() if table not in PRIVATE}

    @contextmanager
    def _lock(self) -> Iterator[None]:
        if not self.address.local:
            yield
            return
        lock = FileLock(f"{self.address.tables}/.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ConflictError("Another command is changing this store. Run again when it has ended.") from None
        self.locked = True
        try:
            yield
        finally:
            self.locked = False
            with suppress(OSError):
                lock.release()


def _parts(release: Release, table: str) -> list[str]:
    if table not in release.parts:
        has = ", ".join(name for name in KEYS if name in release.parts and name not in PRIVATE)
        raise SetupError(f"Release {release.release_id} has no table {table!r}. It has: {has}.")
    return release.parts[table]


def _conflict() -> ConflictError:
    return ConflictError("Another command changed the store first, so this one changed nothing. Run it again.")
