"""Where a config's store and its files lie."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

from stereostore.config import Config
from stereostore.environment import on_databricks
from stereostore.errors import SetupError
from stereostore.store.files import Location


class Address(NamedTuple):
    tables: str
    """An absolute path, a URI, or catalog.schema."""
    files: Location
    """The folder of definitions and serving bundles."""
    catalog: bool = False
    unity: bool = False

    @property
    def local(self) -> bool:
        return Path(self.tables).is_absolute()


def locate(config: Config) -> Address:
    """The address that a config's `store` and `files` give."""
    files = location_of(config.resolve(config.files)) if config.files else None
    if re.fullmatch(r"[\w-]+\.[\w-]+", config.store):
        unity = on_databricks() and config.store.partition(".")[0] not in ("hive_metastore", "spark_catalog")
        default = default_volume(config.store) if unity else Location(config.resolve(f"{config.store}.files"))
        return Address(config.store, files or default, True, unity)
    tables = location_of(config.resolve(config.store))
    if found := re.search(r"[\[\]^|?]", tables.uri):
        raise SetupError(
            f"Delta's or MLflow's files cannot lie under a path with {found[0]!r}. Set `store` to another."
        )
    if not tables.is_uri and not tables.on_disk:
        raise SetupError("Delta tables cannot be committed on a Volume or DBFS. Set `store` to catalog.schema.")
    return Address(tables.uri, files or tables)


def location_of(path: str | Path) -> Location:
    """From a URI, or a path that is absolute or relative to the working folder."""
    text = re.sub("^dbfs:/+", "/dbfs/", re.sub("^dbfs:/+Volumes/", "/Volumes/", str(path)))
    if text.startswith("file:"):
        text = unquote(urlparse(text).path)
    return Location(text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve()))


def default_volume(schema: str) -> Location:
    """Where a store under Unity Catalog keeps its files, unless `files` says otherwise."""
    return Location(f"/Volumes/{schema.replace('.', '/')}/stereostore")
