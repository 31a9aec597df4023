"""The capstone's whole path, with the solution: install, certify, benchmark and train."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.docs

DOCS = Path(__file__).parents[2] / "docs"


def test_the_solution_installs_passes_runs_the_benchmark_and_trains(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        run = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    def losses(backend):
        output = python(DOCS / "examples/digits.py", "--backend", backend, "--steps", "50")
        return [float(loss) for loss in re.findall(r"loss (\S+)", output)]

    package = shutil.copytree(DOCS / "course/capstone", tmp_path / "my-backend")
    shutil.copy(DOCS / "course/solutions/my_backend.py", package)
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"]
    python("-m", "pip", "install", *offline, "--target", tmp_path / "site", package)
    shutil.rmtree(package)

    report = json.loads(python("-m", "convref", "check", "mine", "--json"))
    assert report["passed"]
    assert report["checks_skipped"] == 0

    options = ["-b", "mine", "--rounds", "1", "--json"]
    records = json.loads(python("-m", "convref", "bench", "lenet-5x5", *options))["records"]
    timed = {each["task"] for each in records if each["contender"] == "mine" and each["seconds"]}
    assert timed == {"forward", "gradients"}

    first, last = losses("mine")
    assert last < first / 2
    assert [first, last] == pytest.approx(losses("numpy"), abs=2e-6)  # six decimals are printed
