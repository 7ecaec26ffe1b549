"""The bundle, as far as it can be checked without a workspace."""

import re
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from packaging.requirements import Requirement

from stereostore import SetupError, cli
from stereostore.config import load_config

ROOT = Path(__file__).parents[2]
BUNDLE = yaml.safe_load((ROOT / "databricks.yml").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
JOBS = {
    name: job
    for path in ROOT.glob("jobs/*.yml")
    for name, job in yaml.safe_load(path.read_text())["resources"]["jobs"].items()
}


def launch(monkeypatch, job, config="shop config.yml", **parameters):
    """Start each task as Databricks does: fill in the parameters, and call the wheel's entry point."""
    values = {one["name"]: one["default"] for one in JOBS[job]["parameters"]} | {"date": "2026-03-31"} | parameters
    for task in (task["python_wheel_task"] for task in JOBS[job]["tasks"]):
        words = [re.sub(r"{{job.parameters.(\w+)}}", lambda found: values[found[1]], one) for one in task["parameters"]]
        monkeypatch.setattr(sys, "argv", ["stereostore", *(word.replace("${var.config}", config) for word in words)])
        scripts = PROJECT["scripts"] | PROJECT["entry-points"]["databricks"]
        assert resolve_name(scripts[task["entry_point"]])() is None


@pytest.fixture(autouse=True)
def on_databricks(monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")


@pytest.mark.parametrize(
    ("job", "parameters", "expected"),
    [
        ("nightly", {}, [("run", {"date": "2026-03-31"})]),
        ("nightly", {"options": "--accept"}, [("run", {"date": "2026-03-31", "accept": True})]),
        ("refit", {}, [("refit", {"date": "2026-03-31"}), ("diff", {})]),
        ("command", {"command": "rollback"}, [("rollback", {})]),
        (
            "command",
            {"command": "promote", "options": "d1 --accept"},
            [("promote", {"definition": "d1", "accept": True})],
        ),
        ("command", {"command": "forget", "options": "7 'a b'"}, [("forget", {"users": ["7", "a b"]})]),
    ],
)
def test_the_jobs_pass_their_parameters_on(job, parameters, expected, monkeypatch):
    calls = []
    monkeypatch.setattr(cli, "_call", lambda command, options, _: calls.append((command.name, options)))
    launch(monkeypatch, job, **parameters)
    assert calls == [(name, {"config": "shop config.yml"} | options) for name, options in expected]


def test_a_failed_task_raises_its_message(monkeypatch):
    with pytest.raises(SetupError, match="Cannot read the config"):
        launch(monkeypatch, "nightly")
    with pytest.raises(SetupError, match="--acept"):
        launch(monkeypatch, "nightly", options="--acept")


def test_prod_is_the_same_whoever_deploys_it():
    prod = BUNDLE["targets"]["prod"]
    assert prod["run_as"]["service_principal_name"]
    assert not re.search("current_user|/Shared|/Users", str([prod, BUNDLE["variables"], JOBS]))
    assert JOBS["nightly"]["tasks"][0]["max_retries"]
    for target in BUNDLE["targets"].values():
        assert load_config(ROOT / target["variables"]["config"].partition("/")[2]).interactions


def test_every_task_installs_the_locked_versions():
    for job in JOBS.values():
        assert job["timeout_seconds"]
        assert job["email_notifications"]["on_failure"]
        assert all(task["libraries"][0] == {"requirements": "./requirements.txt"} for task in job["tasks"])
    pins = set((ROOT / "jobs" / "requirements.txt").read_text().split())
    assert pins <= set((ROOT / "requirements.lock").read_text().split()), "run `make lock`"
    names = {pin.partition("==")[0] for pin in pins}
    needed = [one for one in map(Requirement, PROJECT["dependencies"]) if not one.marker]
    assert {one.name.replace("_", "-") for one in needed} <= names, "run `make lock`"
    assert "pyspark" not in names
