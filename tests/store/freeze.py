"""python tests/store/freeze.py: write format-N.zip, a small store of the current format. Run it once a format."""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from shop import Shop
from stereostore.store.release import FORMAT_VERSION


def write(folder):
    """Two nights, with a forgotten user and a withdrawn item between them."""
    shop = Shop(folder, items=60, users=150, interactions=1500)
    shop.befriend()
    shop.run(date="2025-01-01")
    shop.forget(["user-148"])
    shop.replace("items", shop.source("items").iloc[1:])
    shop.run(date="2025-01-02")
    # MLflow's files are not part of the format, and Delta's first commit names the folder that it was made in.
    for path in [
        *shop.store.glob("ml*"),
        *shop.store.rglob("*.crc"),
        *shop.store.rglob("_SUCCESS"),
        shop.store / ".lock",
    ]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    for commit in shop.store.glob("*/_delta_log/*.json"):
        commit.write_text(commit.read_text().replace(str(folder), "/shop"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder).resolve())
        print(shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT_VERSION}")), "zip", folder))
