"""`convref backends`, and the command as a process."""

import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

import convref
from convref import Description


def test_the_table_shows_state_width_threads_and_device(run, register, unloadable):
    register("wide", describe=lambda self: Description(512, 7, "[red]gpu"))
    result = run("backends")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert ["wide", "available", "[red]gpu", "512", "7"] in rows
    assert ["absent", "unavailable", "-", "-", "-"] in rows
    assert "the absent backend cannot load: no module named [bold]gpu" in result.stdout


def test_json_lists_every_backend(run, unloadable):
    states = json.loads(run("backends", "--json").stdout)
    available = {state["name"]: state["available"] for state in states}
    assert available == {"naive": True, "numpy": True, "absent": False}


def test_a_bad_thread_setting_is_bad_input(run, monkeypatch):
    monkeypatch.setenv("CONVREF_NUM_THREADS", "many")
    for command in ("backends", "compare"):
        result = run(command)
        assert result.exit_code == 2
        assert "CONVREF_NUM_THREADS=many" in result.stderr


def test_help_runs_as_a_module_and_loads_nothing_heavy(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "convref", "--help"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "compare" in result.stdout
    assert "typer" in imported
    assert not imported & {"numba", "jax", "PIL", "convref.testing"}


def test_the_version_is_the_installed_one(run):
    assert convref.__version__ == version("convref")
    assert run("--version").stdout == f"convref {version('convref')}\n"


@pytest.mark.parametrize("command", ["compare", "check", "bench", "explain"])
def test_the_help_shows_each_option_beside_its_meaning(run, command):
    assert re.search(r"^ +--json +Print ", run(command, "--help").stdout, re.MULTILINE)
