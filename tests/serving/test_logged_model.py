import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from servers import HOST, free_ports, listens, running
from stereostore import Reader
from stereostore.config.model import Model
from stereostore.model.two_stage import TwoStage

VISITOR = {"Club": "camping", "history_items": ["item-7"]}


def logged(store):
    return max(path.parent for path in Path(store).rglob("MLmodel"))


@pytest.fixture(scope="module")
def load():
    """Loading puts the model's copy of the code on the path."""
    import mlflow

    before = sys.path[:]
    yield lambda path, **config: mlflow.pyfunc.load_model(str(path), model_config=config or None)
    sys.path[:] = before


@pytest.fixture(scope="module")
def model(restocked, load):
    return load(logged(restocked.store))


def test_each_row_gets_a_row(restocked, model):
    reader, brand = Reader(restocked.store), {"brand": "brand-1"}
    rows = [{}, VISITOR | {"n": 3}, {"user_id": "user-3"}, {"user_id": "nobody"}, {"where": brand}, {"only": []}]
    expected = [
        reader.recommend(),
        reader.recommend({"club": "camping"}, ["item-7"], n=3),
        reader.recommend_for("user-3"),
        reader.recommend(),
        reader.recommend(where=brand),
    ]
    for request in rows, pd.DataFrame(rows):
        found = model.predict(request)
        assert found.item_id.tolist() == [one.item_id.tolist() for one in expected] + [[]]
        assert found.tier.tolist() == [one.tier[0] for one in expected] + [None]
        assert found.user_source.tolist() == ["request", "request", "store", "request", "request", "request"]
        assert set(found.release_id) == {restocked.first.release_id}
        assert not set(found.item_id.sum()) & set(restocked.sold_out)
    assert len(model.predict(pd.DataFrame([{}, {}]))) == 2


def test_parameters_apply_to_every_row(restocked, model):
    where, reader = {"price": {"max": 50}}, Reader(restocked.store)
    first, *rest = reader.recommend(where=where, n=3).item_id
    found = model.predict([{}], {"n": 2, "where": json.dumps(where), "exclude": [first, "nothing"]})
    assert found.item_id[0] == rest


@pytest.mark.parametrize(
    ("row", "message"),
    [({"clubb": "x"}, "mean 'club'"), ({"userId": "user-3"}, "mean 'user_id'"), ({"n": "5"}, "whole number")],
)
def test_a_bad_row_is_named(model, row, message):
    with pytest.raises(Exception, match=message):
        model.predict([row])


def test_without_its_store_it_refuses_an_id_alone(restocked, load, tmp_path):
    model = load(shutil.copytree(logged(restocked.store), tmp_path / "model"), store=str(tmp_path / "gone"))
    assert len(model.predict([VISITOR | {"user_id": "user-3"}]).item_id[0]) == 10
    with pytest.raises(Exception, match="`user_id` cannot be looked up"):
        model.predict([{"user_id": "user-3"}])


def test_its_requirements_have_torch_only_with_the_meta_learners(restocked, monkeypatch):
    from stereostore.serving.logged_model import model_arguments

    def packages():
        pins = model_arguments(restocked.store / "bundles" / restocked.first.bundle)["pip_requirements"]
        return {pin.partition("==")[0] for pin in pins}

    if not find_spec("torch"):
        pytest.skip("needs the torch extra")
    plain = packages()
    monkeypatch.setattr(TwoStage, "settings", Model(meta={}))
    assert packages() - plain == {"torch"}


@pytest.mark.slow
def test_mlflow_serves_it_in_an_environment_made_from_its_requirements(restocked, tmp_path):
    import requests

    path, python = logged(restocked.store), tmp_path / "venv" / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    lock = Path(__file__).parents[2] / "requirements.lock"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "-p", python, "-r", path / "requirements.txt", "-c", lock], check=True)
    [port], reader = free_ports(1), Reader(restocked.store)
    environment = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    command = ["mlflow", "models", "serve", "-m", path, "--env-manager", "local", "--host", HOST, "--port", port]

    def post(**request):
        return requests.post(f"http://{HOST}:{port}/invocations", json=request, timeout=120)

    with running(command, tmp_path, lambda: listens(port), environment):
        visitor = reader.recommend({"club": "camping"}, ["item-7"], n=3).item_id.tolist()
        for form in "dataframe_records", "inputs", "instances":
            [row] = post(**{form: [VISITOR]}, params={"n": 3}).json()["predictions"]
            assert row["item_id"] == visitor
            assert len(post(**{form: [{}]}).json()["predictions"]) == 1
        [known] = post(dataframe_records=[{"user_id": "user-3"}]).json()["predictions"]
        assert known["item_id"] == reader.recommend_for("user-3").item_id.tolist()
        refused = post(dataframe_records=[{"clubb": "camping"}])
        assert (refused.status_code, "Did you mean 'club'" in refused.text) == (400, True)
    shutil.rmtree(tmp_path / "venv")
