"""A store: which release is live, how another takes its place, and what is kept."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds

from stereostore.errors import ConflictError, SetupError
from stereostore.stereotypes import Definition
from stereostore.store.address import Address
from stereostore.store.files import Location
from stereostore.store.folder import Folder
from stereostore.store.release import FORMAT_VERSION, KEYS, LIVE, PRIVATE, Live, Release
from stereostore.store.tables import Rows, Tables, archive

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

RESERVED = {*KEYS, *map(archive, KEYS), "releases", "forgotten", "bundles", "definitions"}
KEPT_ASIDE = 3
"""How many backfills, and how many candidate definitions, keep their tables."""


class Store:
    def __init__(self, address: Address, spark: "SparkSession | None" = None) -> None:
        self.address, self.files = address, Location(str(address.files))
        self.alone = False  # whether it holds the lock, so that no other command can be writing
        self.tables: Tables
        if address.catalog and spark:
            from stereostore.store.catalog import Catalog

            self.tables = Catalog(spark, address.tables, address.unity)
        else:
            self.tables = Folder(address.tables)
        found = self._read_live()
        self.created, self.live = found is not None, found or Live()

    @property
    def release(self) -> Release:
        """The live release."""
        if self.live.release is None:
            raise SetupError(f"The store at {self.address.tables} has no release yet. `stereostore run` makes one.")
        return self.live.release

    def reload(self) -> None:
        self.live = self._read_live() or self.live

    def releases(self) -> dict[str, Release]:
        """Every run by its id, the earliest first."""
        rows = self.tables.records("releases").to_pylist()
        found = [Release.model_validate_json(row["record"]) for row in rows]
        found += [self.live.release] if self.live.release else []
        found.sort(key=lambda release: (release.release_id.partition("-")[0], release.date))
        return {release.release_id: release for release in found}

    def definition(self, definition_id: str) -> Definition:
        path = self.files / "definitions" / f"{definition_id}.json"
        if not definition_id.isalnum() or not (content := path.load()):
            raise SetupError(f"{self.files} has no definition {definition_id}. `stereostore releases` lists them.")
        return Definition.from_json(content)

    def save_definition(self, definition: Definition) -> None:
        (self.files / "definitions" / f"{definition.id}.json").save(definition.json.encode())

    def bundle(self, name: str) -> Location:
        """The folder of a serving bundle, by the name that `Release.bundle` gives."""
        return self.files / "bundles" / name

    def scratch(self, release_id: str) -> Location:
        """A folder that a run shares with its executors. It is deleted when the run ends, or else by a later one."""
        return self.files / "scratch" / release_id

    def frame(self, spark: "SparkSession", release: Release, table: str) -> "DataFrame":
        return self.tables.frame(spark, table, release.parts[table])

    def scan(self, release: Release, table: str, ids: tuple[str, pa.Array] | None = None) -> ds.Scanner:
        if table not in release.parts:
            has = ", ".join(name for name in KEYS if name in release.parts and name not in PRIVATE)
            raise SetupError(f"Release {release.release_id} has no table {table!r}. It has: {has}.")
        return self.tables.scan(table, release.parts[table], ids)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Create the store if need be, and finish what a killed command left. A local store admits one at a time."""
        with self._lock():
            if not self.created:
                self.tables.create_live(Live().row())
                self.created = True
            if (self._read_live() or Live()).version != self.live.version:
                raise self._conflict()
            self._settle()
            yield

    def write(self, release: Release, table: str, rows: Rows, suffix: str = "") -> None:
        """Give the release's table one more part."""
        part = release.release_id + suffix
        self.tables.write(table, part, rows)
        release.parts[table] = [*release.parts.get(table, []), part]

    def record(self, release: Release) -> None:
        self.tables.append("releases", release.row())

    def advance(self, **changes: Any) -> None:
        """Change `live` in one commit, unless another command has changed it since this one read it."""
        live = self.live.model_copy(update={**changes, "version": self.live.version + 1})
        self._stage(live)
        if not self.tables.swap_live(self.live.version, live.row()):
            raise self._conflict()
        self.live = live
        self._settle(staged=True)

    def publish(self, release: Release, keep: int) -> None:
        kept = list(dict.fromkeys([release.release_id, *self.live.kept]))
        self.advance(release=release, kept=kept[:keep])

    def retained(self) -> list[Release]:
        """The releases whose parts are whole."""
        releases = self.releases()
        aside = [
            [r for r in releases.values() if r.outcome == kind][-KEPT_ASIDE:] for kind in ("backfill", "candidate")
        ]
        return [releases[release_id] for release_id in self.live.kept] + aside[0] + aside[1]

    def prune(self, failed: str | None = None) -> None:
        """Delete the parts and bundles that no retained release has, and that no running job could yet publish."""
        self.reload()
        retained, names = self.retained(), self.tables.names()

        def keep(part: str, held: set[str | None]) -> bool:
            running = not self.alone and self.live.in_flight(part) and not (failed and part.startswith(failed))
            return part in held or running

        for table in KEYS:
            if archive(table) in names:
                parts: set[str | None] = {part for release in retained for part in release.parts.get(table, [])}
                self.tables.drop(table, lambda part, parts=parts: keep(part, parts))  # type: ignore[misc]
        for folder, held in ("bundles", {release.bundle for release in retained}), ("scratch", set()):
            for name in (self.files / folder).names():
                if re.fullmatch(r"\d{6}-[0-9a-f]{6}", name) and not keep(name, held):
                    (self.files / folder / name).delete()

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

    def _shown(self, live: Live) -> dict[str, list[str]]:
        parts, names = live.release.parts if live.release else {}, self.tables.names()
        return {table: parts.get(table, []) for table in KEYS if table not in PRIVATE and archive(table) in names}

    def _stage(self, live: Live) -> None:
        for table, parts in self._shown(live).items():
            self.tables.stage(table, parts)

    def _settle(self, staged: bool = False) -> None:
        """Bring everything that follows `live` up to it. Doing so twice is harmless."""
        if not (release := self.live.release):
            return
        if not staged:
            self._stage(self.live)
        for table, parts in self._shown(self.live).items():
            self.tables.show(table, parts)
        self.bundle("live").save((release.bundle or "").encode())
        if all(row["release_id"] != release.release_id for row in self.tables.records("releases").to_pylist()):
            self.record(release)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        if not self.address.local:
            yield
            return
        Path(self.address.tables).mkdir(parents=True, exist_ok=True)
        with Path(self.address.tables, ".lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError("Another command is changing this store. Run again when it has ended.") from None
            self.alone = True
            try:
                yield
            finally:
                self.alone = False

    def _conflict(self) -> ConflictError:
        return ConflictError("Another command changed the store first, so this one changed nothing. Run it again.")
