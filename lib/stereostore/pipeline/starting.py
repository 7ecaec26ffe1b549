"""`demo`: a night on a generated shop."""

from pathlib import Path

import pyarrow.parquet as pq
import yaml

from stereostore import synthetic
from stereostore.errors import SetupError
from stereostore.pipeline.nightly import run
from stereostore.pipeline.opening import Progress, Spark, quiet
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
