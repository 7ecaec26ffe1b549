"""What a new user does first: install, open the notebooks, and run the public data sets."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import stereostore

ROOT = Path(__file__).parents[2]
WITHOUT_FILES = {"ga4", "google-merchant", "online-retail", "shopify", "woocommerce"}
"""The public data has no export in these layouts. tests/sources/test_conf.py reads invented ones."""
PUBLISHED = sorted(path for path in ROOT.glob("conf/*.yml") if path.stem not in WITHOUT_FILES)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks(path, tmp_path):
    notebook = NotebookClient(nbformat.read(path, 4), timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("text/html" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


@pytest.mark.slow
@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_the_job_runs_on_the_publishers_files(path, spark, public_data, tmp_path):
    (tmp_path / "data").symlink_to(public_data / "raw")
    config = shutil.copy(path, tmp_path)
    release, reader = stereostore.run(config, spark=spark), stereostore.Reader(config)
    assert len(reader.table("item_coordinates")) >= release.figures["rows/items"] > 1000
    if path.stem != "imdb-5000":
        assert reader.table("recommendations").user_id.nunique() == len(reader.table("user_coordinates"))
    if release.figures.get("rows/interactions", 0) > 50_000:
        figures = release.validation
        # The last period of ml-latest-small has 47 users, on whom popularity also gets to choose its half-life.
        allowance = figures["lift_error"] / 2**0.5 if figures["validation_users"] < 100 else 0
        assert figures["lift"] + allowance > 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_new_environment_installs_it_and_runs_the_demo(kind, tmp_path):
    def call(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if kind == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy is not a clone")
    call(sys.executable, "-m", "venv", "venv")
    pip, source = [tmp_path / "venv/bin/pip", "--quiet"], "git+" + ROOT.as_uri().replace("///", "//localhost/")
    if kind == "wheel":
        call(*pip, "wheel", "--no-deps", ROOT)
        source = next(tmp_path.glob("*.whl")).as_uri()
    call(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.lock", f"stereostore[spark] @ {source}")
    assert "A list of 10 items for 3,000 users" in call(tmp_path / "venv/bin/stereostore", "demo")
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    shutil.rmtree(tmp_path / "venv")
