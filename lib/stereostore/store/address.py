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
    files = _location(config, config.files) if config.files else None
    if re.fullmatch(r"[\w-]+\.[\w-]+", config.store):
        catalog, schema = config.store.split(".")
        unity = on_databricks() and catalog not in ("hive_metastore", "spark_catalog")
        default = f"/Volumes/{catalog}/{schema}/stereostore" if unity else config.resolve(f"{config.store}.files")
        return Address(config.store, files or Location(default), True, unity)
    tables = _location(config, config.store)
    if found := re.search(r"[\[\]^|?]", tables.uri):
        raise SetupError(
            f"Delta's or MLflow's files cannot lie under a path with {found[0]!r}. Set `store` to another."
        )
    return Address(tables.uri, files or tables)


def _location(config: Config, path: str) -> Location:
    uri = config.resolve(path)
    if uri.startswith("file:"):
        uri = unquote(urlparse(uri).path)
    return Location(re.sub("^dbfs:/+", "/dbfs/", re.sub("^dbfs:/+Volumes/", "/Volumes/", uri)).rstrip("/"))
