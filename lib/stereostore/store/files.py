"""A store's plain files, on a disk, a Databricks Volume or an object store, and each machine's cache of them."""

import hashlib
import os
import posixpath
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pyarrow import fs

from stereostore.environment import on_databricks
from stereostore.errors import SetupError

MARKER = "_COMPLETE"
"""The last file written to a folder. It holds a random token, which tells a cached copy from a later upload."""


@dataclass(frozen=True)
class Location:
    """A file or a folder, by its absolute path or its URI. It is only text, so it can be sent to executors.

    >>> from stereostore.store.files import Location
    >>> (Location("s3://bucket/shop") / "bundles").uri
    's3://bucket/shop/bundles'
    """

    uri: str

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def is_uri(self) -> bool:
        return "://" in self.uri

    @property
    def on_disk(self) -> bool:
        """Whether it can be mapped, renamed and locked, which neither an object store nor a Volume promises."""
        return not self.is_uri and not (on_databricks() and self.uri.startswith(("/Volumes/", "/dbfs/")))

    @property
    def for_spark(self) -> str:
        """Its name in Spark, whatever Spark's default file system is."""
        if self.on_disk:
            return f"file://{self.uri}"
        return re.sub("^s3:", "s3a:", self.uri) if self.is_uri else f"dbfs:{self.uri.removeprefix('/dbfs')}"

    def filesystem(self) -> tuple[fs.FileSystem, str]:
        """Arrow's file system for it, and its path there."""
        if not self.is_uri:
            return fs.LocalFileSystem(), self.uri
        scheme, bucket, *path = re.sub("^s3a:", "s3:", self.uri.rstrip("/")).replace("://", "/", 1).split("/")
        disk, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}")  # the path is text, not percent-encoded
        return disk, "/".join([root.rstrip("/"), *path])

    @property
    def as_pattern(self) -> str:
        """Its name for Spark's readers, which take paths as globs."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.for_spark)

    def exists(self) -> bool:
        disk, path = self.filesystem()
        return disk.get_file_info(path).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """What the folder holds. An absent one holds nothing."""
        disk, path = self.filesystem()
        return sorted(entry.base_name for entry in disk.get_file_info(fs.FileSelector(path, allow_not_found=True)))

    def load(self) -> bytes | None:
        """The file's content, or None if there is no such file."""
        disk, path = self.filesystem()
        with suppress(FileNotFoundError), disk.open_input_stream(path, compression=None) as file:
            return file.read()
        return None

    def save(self, content: bytes) -> None:
        """Replace the file. A reader sees all of the new content or none of it."""
        disk, path = self.filesystem()
        folder, name = posixpath.split(path)
        draft = path if self.is_uri else f"{folder}/.{name}.draft"  # an object appears whole by itself
        if not self.is_uri:
            disk.create_dir(folder)
        with disk.open_output_stream(draft, compression=None) as file:
            file.write(content)
        if draft != path:
            disk.move(draft, path)

    def folder(self, name: str) -> Path:
        """Shorthand for `(self / name).local()`, which can be pickled as a function of the name."""
        return (self / name).local()

    def is_complete(self) -> bool:
        """Whether `writing` or `put` has finished this folder."""
        return (self / MARKER).exists()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """An empty local folder to fill. When the block ends, it is this location's content."""
        self.delete()
        token = secrets.token_hex(8)
        folder = Path(self.uri) if self.on_disk else self._cache_entry() / token
        folder.mkdir(parents=True)
        try:
            yield folder
            if not self.on_disk:
                disk, path = self.filesystem()
                _copy(fs.LocalFileSystem(), folder.as_posix(), disk, path, make_folders=not self.is_uri)
                (folder / MARKER).write_text(token)
            (self / MARKER).save(token.encode())
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def put(self, folder: Path) -> None:
        """Make a copy of a local folder this location's content."""
        with self.writing() as target:
            shutil.copytree(folder, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns(MARKER))

    def local(self) -> Path:
        """The folder on this machine: itself if it is on a disk, or else a copy that all processes share."""
        if self.on_disk:
            return Path(self.uri)
        if not (token := (self / MARKER).load()) or not token.isalnum():
            raise SetupError(f"There is no complete folder at {self}.")
        entry = self._cache_entry()
        folder = entry / token.decode()
        with FileLock(entry / "lock"):
            if not (folder / MARKER).exists():
                self._evict_deleted(entry.parent)
                _copy(*self.filesystem(), fs.LocalFileSystem(), str(folder), make_folders=True)
                if (self / MARKER).load() != token:
                    raise SetupError(f"{self} was deleted while it was being fetched.")
                (folder / MARKER).write_bytes(token)
        return folder

    def delete(self) -> None:
        """Delete the file, or the folder with all that it holds, and this machine's copies."""
        disk, path = self.filesystem()
        with suppress(FileNotFoundError):
            if disk.get_file_info(path).is_file:
                disk.delete_file(path)
                return
            with suppress(FileNotFoundError):
                disk.delete_file(f"{path}/{MARKER}")  # first, so that nobody takes what is left for the whole
            disk.delete_dir(path)
        if not self.on_disk:
            for source in _cache().glob("*/source"):
                if f"{source.read_text('utf-8')}/".startswith(f"{self.uri}/"):
                    shutil.rmtree(source.parent, ignore_errors=True)

    def _cache_entry(self) -> Path:
        entry = _cache() / hashlib.sha256(self.uri.encode()).hexdigest()[:16]
        if not (entry / "source").exists():
            entry.mkdir(exist_ok=True)
            (entry / "source").write_text(self.uri, "utf-8")
        return entry

    def _evict_deleted(self, cache: Path) -> None:
        """Drop the copies of folders that have left this bucket. Arrays that a process has mapped stay readable."""
        for source in cache.glob("*/source"):
            with suppress(OSError):  # another process may be evicting the same copy
                other = Location(source.read_text("utf-8"))
                fetched = any(source.parent.glob(f"*/{MARKER}"))
                if fetched and other.uri.split("/")[:3] == self.uri.split("/")[:3] and not other.is_complete():
                    shutil.rmtree(source.parent)


def _cache() -> Path:
    """The copies can hold users' data, so only the account that fetched them may read them."""
    # Windows has no uid: it gives every file the owner 0, and each account a temporary folder of its own.
    uid = 0 if os.name == "nt" else os.getuid()
    folder = Path(tempfile.gettempdir(), f"stereostore-cache-{uid}")
    folder.mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid != uid:
        raise SetupError(f"{folder} belongs to another account. Set TMPDIR to a folder of your own.")
    return folder


def _copy(source: fs.FileSystem, origin: str, target: fs.FileSystem, path: str, make_folders: bool) -> None:
    """Copy a folder's files, all but the marker."""
    for entry in source.get_file_info(fs.FileSelector(origin, recursive=True)):
        if entry.is_file and entry.base_name != MARKER:
            copy = path + entry.path.removeprefix(origin)
            if make_folders:
                target.create_dir(posixpath.dirname(copy))
            with source.open_input_stream(entry.path, None) as read, target.open_output_stream(copy, None) as written:
                shutil.copyfileobj(read, written, 2**23)
