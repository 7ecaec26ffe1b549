import inspect
import os
import signal
import subprocess
import sys

import pytest

import stereostore
from shop import Shop
from stereostore import SetupError, cli
from stereostore.spark import local


def failure(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        cli.main(list(map(str, arguments)))
    return stop.value.code, capsys.readouterr().err


def test_every_option_is_a_parameter_of_the_python_call():
    (commands,) = (action.choices for action in cli.parser()._actions if action.choices)
    for name, command in commands.items():
        options = {action.dest for action in command._actions} - {"help", "traceback"}
        assert options <= set(inspect.signature(getattr(stereostore, name)).parameters), name


def test_help_loads_nothing_heavy():
    script = "import sys, stereostore.cli as c; c.parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyspark", "torch", "mlflow", "numpy", "pydantic"} & set(loaded)


def test_a_wrong_config_or_path_is_named_before_spark_starts(tmp_path, capsys):
    shop = Shop(tmp_path, modle={})
    assert failure(capsys, "run", shop.config) == (2, "The config is not valid:\n  modle: unknown key\n")
    shop = Shop(tmp_path)
    assert "has no release yet" in failure(capsys, "export", shop.config, "stereotypes", tmp_path / "out")[1]
    (tmp_path / "users.parquet").unlink()
    code, text = failure(capsys, "run", shop.config)
    assert code == 3
    assert "users: there is no file" in text


def test_bad_inputs_are_all_listed_and_nothing_is_written(tmp_path, capsys, spark):
    shop = Shop(tmp_path)
    shop.replace("items", shop.source("items").assign(price="ask us"))
    shop.replace("interactions", shop.source("interactions").drop(columns="rating"))
    code, text = failure(capsys, "run", shop.config)
    assert code == 3
    assert "'price'" in text
    assert "'rating'" in text
    assert not shop.store.exists()


def test_commands_print_their_results_and_return_none(trained, capsys, tmp_path):
    for arguments, expected in [
        (["releases"], trained.first.release_id),
        (["export", "stereotypes", str(tmp_path / "out.parquet")], "rows to"),
        (["explain", "--item=item-9"], "because"),
        (["diff", trained.first.definition_id], "nothing would move"),
    ]:
        assert cli.main([arguments[0], str(trained.config), *arguments[1:]]) is None
        assert expected in capsys.readouterr().out
    assert "It has: item_coordinates" in failure(capsys, "export", trained.config, "lists", tmp_path / "x")[1]


def test_a_machine_without_java_is_told_so_in_one_sentence(tmp_path):
    command = [sys.executable, "-m", "stereostore", "check", Shop(tmp_path).config]
    done = subprocess.run(
        command, env={"PATH": str(tmp_path), "HOME": str(tmp_path)}, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "needs Java 17" in done.stderr


def test_jars_that_cannot_be_fetched_are_named_with_the_setting(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "java").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bin" / "java").chmod(0o755)
    monkeypatch.setattr(os, "environ", {**os.environ, "HOME": str(tmp_path), "JAVA_HOME": str(tmp_path)})
    with pytest.raises(SetupError, match=r"delta-spark_2.13.*spark.jars"):
        local.delta_jars()


def test_a_missing_extra_names_its_install_command(monkeypatch):
    from stereostore.spark.session import session

    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with pytest.raises(SetupError, match=r'pip install "\.\[spark\]"'):
        session()


def test_the_demo_leaves_other_peoples_files_alone(tmp_path):
    (tmp_path / "items.parquet").write_text("mine")
    with pytest.raises(SetupError, match="holds other files"):
        stereostore.demo(tmp_path)


def test_an_unexpected_failure_calls_a_rerun_safe_only_where_it_is(tmp_path, capsys, monkeypatch):
    def full_disk(**_):
        raise OSError("No space left on device\n\tat some.Frame(Frame.java:1)")

    config = Shop(tmp_path).config
    for command in "run", "rollback", "forget":
        monkeypatch.setitem(vars(stereostore), command, full_disk)
        code, text = failure(capsys, command, config)
        assert (code, text.splitlines()[0], text.count("\n")) == (1, "OSError: No space left on device", 2)
        assert ("rerun is safe" in text) == (command == "run")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_ends_a_night_with_one_line(number, tmp_path):
    command = [sys.executable, "-m", "stereostore", "run", Shop(tmp_path).config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as night:
        assert any("Finding stereotypes" in line for line in night.stderr)
        os.killpg(night.pid, number)  # as a terminal does, to Spark's processes too
        rest = [line for line in night.stderr if not line.startswith("[")]
    assert (night.returncode, len(rest)) == (128 + number, 1)
    assert rest[0].startswith(f"Stopped by {number.name}.")
