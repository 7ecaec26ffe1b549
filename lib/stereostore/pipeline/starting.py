"""`demo`: a night on a generated shop."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from stereostore import synthetic
from stereostore.errors import SetupError
from stereostore.pipeline.nightly import run
from stereostore.pipeline.opening import Progress, Spark, quiet
from stereostore.store.release import Release

MARK = "# A generated shop. `stereostore demo` writes this folder anew.\n"
ROW_GROUP = 250_000


def demo(folder: str | Path = "stereostore-demo", *, spark: Spark = None, progress: Progress = quiet) -> Release:
    """Generate a small outdoor shop with titles, seasons and launches, and run the nightly job on it.

    Args:
        folder: A new or empty folder, or an earlier demo's. It gets the three tables, `config.yml` and the store.
        spark: The session to use; by default the platform's, or a local one.
        progress: Called with a line of text as each step starts.

    Returns:
        The night's release.

    Example:
        >>> stereostore.demo("my-demo").outcome  # doctest: +SKIP
        'published'
    """
    folder, config = Path(folder), Path(folder, "config.yml")
    if any(folder.glob("*")) and not (config.exists() and config.read_text("utf-8").startswith(MARK)):
        raise SetupError(f"{folder} holds other files. Give the demo a folder of its own.")
    return run(write_tables(folder, synthetic.outdoor_shop()), spark=spark, progress=progress)


def write_shop(folder: Path, **sizes: int) -> Path:
    """`write_tables` for a `synthetic.catalogue` of these sizes."""
    return write_tables(folder, synthetic.catalogue(**sizes))


def write_tables(folder: Path, tables: dict[str, pa.Table]) -> Path:
    """Write a generated shop's tables as Parquet, with a config for the columns that they have; return its path."""
    config: dict = {"store": "./store"}
    for key, specs in ("item", synthetic.TITLE | synthetic.ITEM_FEATURES), ("user", synthetic.USER_FEATURES):
        features = {
            name: {"type": spec.type} | spec.model_dump(exclude_unset=True)
            for name, spec in specs.items()
            if name in tables[f"{key}s"].column_names
        }
        config[f"{key}s"] = {"source": f"{key}s.parquet", "id": f"{key}_id", "features": features}
    if "title" in tables["items"].column_names:
        config["items"]["display"] = ["title"]
    if "listed_at" in tables["items"].column_names:
        config["items"]["listed_at"] = "listed_at"
    columns = {"user": "user_id", "item": "item_id", "rating": "rating", "timestamp": "timestamp"}
    config["interactions"] = {"source": "interactions.parquet", **columns}
    if "friends" in tables:
        config["friends"] = {"source": "friends.parquet", "user": "user_id", "friend": "friend_id"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yml").write_text(MARK + yaml.safe_dump(config, sort_keys=False, default_flow_style=None), "utf-8")
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=ROW_GROUP)
    return folder / "config.yml"
