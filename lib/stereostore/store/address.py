"""Where a config's store and its files lie."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

from stereostore.config import Config
from stereostore.errors import SetupError


class Address(NamedTuple):
    tables: str
    """An absolute path, a URI, or catalog.schema."""
    files: Path
    """The folder of definitions and serving bundles."""
    catalog: bool = False
    unity: bool = False

    @property
    def local(self) -> bool:
        return Path(self.tables).is_absolute()


def locate(config: Config) -> Address:
    files = Path(config.resolve(config.files)) if config.files else None
    if re.fullmatch(r"[\w-]+\.[\w-]+", config.store):
        catalog, schema = config.store.split(".")
        unity = "DATABRICKS_RUNTIME_VERSION" in os.environ and catalog not in ("hive_metastore", "spark_catalog")
        default = f"/Volumes/{catalog}/{schema}/stereostore" if unity else config.resolve(f"{config.store}.files")
        return Address(config.store, files or Path(default), True, unity)
    tables = config.resolve(config.store)
    if tables.startswith("file:"):
        tables = unquote(urlparse(tables).path)
    if found := re.search(r"[\[\]^|?]", tables):
        raise SetupError(
            f"Delta's or MLflow's files cannot lie under a path with {found[0]!r}. Set `store` to another."
        )
    if not files and not Path(tables).is_absolute():
        raise SetupError("A store at a URI needs `files`: a folder that the driver and every executor can open.")
    return Address(tables, files or Path(tables))
