"""Runs the command in this process, in an empty directory, with chosen backends registered."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from convref import registry
from convref.cli import app
from convref.compare import operations
from convref_backends.numpy_im2col import NumpyBackend

INSTALLED = registry._entry_points()


@pytest.fixture
def entry_points(monkeypatch):
    points = {name: INSTALLED[name] for name in ("naive", "numpy")}
    monkeypatch.setattr(registry, "_entry_points", lambda: points)
    monkeypatch.setattr(registry, "_classes", {})
    return points


@pytest.fixture
def every_backend(entry_points):
    entry_points.update(INSTALLED)


@pytest.fixture
def register(entry_points):
    """Register the numpy backend under another name, with some attributes replaced."""

    def register(name, **changes):
        changed = type(name, (NumpyBackend,), changes)
        entry_points[name] = SimpleNamespace(load=lambda: changed)

    return register


@pytest.fixture
def unloadable(entry_points):
    def load():
        raise ImportError("no module named [bold]gpu")

    entry_points["absent"] = SimpleNamespace(load=load)


@pytest.fixture
def small_budget(monkeypatch):
    """Make naive sample a small job, as it does a photo."""
    for name in ("expect_convolution", "expect_gradients"):
        monkeypatch.setattr(operations, name, partial(getattr(operations, name), budget=2000))


@pytest.fixture
def run(entry_points, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("convref.compare.run.MAX_REPEATS", 1)
    pixels = np.random.default_rng(0).integers(0, 256, (7, 9, 3), np.uint8)
    Image.fromarray(pixels).save("photo.png")
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)
