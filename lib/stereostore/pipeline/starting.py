"""A new user's first commands: a demo, and a draft of their own config."""

from pathlib import Path

import pyarrow.parquet as pq
import yaml

from stereostore import synthetic
from stereostore.errors import SetupError
from stereostore.pipeline.nightly import run
from stereostore.pipeline.opening import Progress, Spark, quiet
from stereostore.spark.session import cluster
from stereostore.store.release import Release

MARK = "# A generated shop. `stereostore demo` writes this folder anew.\n"
Location = str | Path


def demo(folder: Location = "stereostore-demo", *, spark: Spark = None, progress: Progress = quiet) -> Release:
    """Generate a small shop in the folder, and run the nightly job on it."""
    folder, config = Path(folder), Path(folder, "config.yml")
    if any(folder.glob("*")) and not (config.exists() and config.read_text("utf-8").startswith(MARK)):
        raise SetupError(f"{folder} holds other files. Give the demo a folder of its own.")
    return run(write_shop(folder), spark=spark, progress=progress)


def write_shop(folder: Path, **sizes: int) -> Path:
    """Write a generated catalogue's tables and a config for them; return the config's path."""
    config: dict = {"store": "./store"}
    for key, specs in ("item", synthetic.ITEM_FEATURES), ("user", synthetic.USER_FEATURES):
        features = {name: {"type": spec.type} for name, spec in specs.items()}
        config[f"{key}s"] = {"source": f"{key}s.parquet", "id": f"{key}_id", "features": features}
    columns = {"user": "user_id", "item": "item_id", "rating": "rating", "timestamp": "timestamp"}
    config["interactions"] = {"source": "interactions.parquet", **columns}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yml").write_text(MARK + yaml.safe_dump(config, sort_keys=False, default_flow_style=None), "utf-8")
    for name, table in synthetic.catalogue(**sizes).items():
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=250_000)
    return folder / "config.yml"


def init(
    items: Location,
    interactions: Location | None = None,
    users: Location | None = None,
    friends: Location | None = None,
    *,
    out: Location = "stereostore.yml",
    spark: Spark = None,
) -> str:
    """Draft a config from the tables, write it to `out`, and return its text."""
    out = Path(out)
    if out.exists():
        raise SetupError(f"{out} exists. Remove it, or name another file with --out.")
    with cluster(spark) as handle:
        from stereostore.sources.draft import draft_config

        text = draft_config(handle.spark, items, interactions, users, friends, folder=out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, "utf-8")
    return text
