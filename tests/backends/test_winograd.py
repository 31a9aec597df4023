"""What is particular to Winograd: its matrices, its patches, and what it leaves to others."""

from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest

import convref
from convref import Geometry
from convref.testing import expect_convolution, expect_gradients
from convref_backends.winograd import backend
from convref_backends.winograd.matrices import POINTS, derive

WINOGRAD, DIRECT = convref.get_backend("winograd", threads=3), convref.get_backend("numba")


def layer(size, kernel=(3, 3), stride=(1, 1), dilation=(1, 1), batch=8, channels=16):
    shapes = (batch, channels, *size), (channels, channels, *kernel)
    return Geometry(*shapes, stride, ((1, 1), (1, 1)), dilation)


@pytest.mark.parametrize("points", [*POINTS.values(), tuple(map(Fraction, range(-3, 4)))])
def test_the_matrices_give_a_correlation_exactly(points):
    outputs, filters, inputs = (np.array(matrix, object) for matrix in derive(points))
    x, w = np.array([10**k for k in range(len(inputs))], object), np.array([2, -3, 7], object)
    expected = [sum(x[p : p + 3] * w) for p in range(len(x) - 2)]
    assert list(outputs @ ((filters @ w) * (inputs @ x))) == expected


@pytest.mark.parametrize(
    ("geometry", "algorithm"),
    [
        (layer((56, 56)), "winograd F(4x4, 3x3)"),
        (layer((2, 2), batch=1), "winograd F(2x2, 3x3)"),
        (layer((56, 56), channels=512), "winograd F(2x2, 3x3)"),
        (layer((56, 56), channels=2048), "direct"),
        (layer((56, 56), kernel=(3, 5)), "direct"),
        (layer((56, 56), stride=(1, 2)), "direct"),
        (layer((56, 56), dilation=(2, 2)), "direct"),
    ],
)
def test_the_method_follows_the_shape(geometry, algorithm):
    assert WINOGRAD.algorithm(geometry) == algorithm
    assert WINOGRAD.gradient_algorithms(geometry) == (algorithm, "direct")


@pytest.mark.parametrize("m", POINTS)
def test_each_patch_size_on_every_edge_and_padding(m, monkeypatch):
    monkeypatch.setattr(backend, "patch_size", lambda geometry, backward: m)
    monkeypatch.setattr(WINOGRAD.direct, "_input_gradient", None)  # falling back would fail
    rng = np.random.default_rng(m)
    for _ in range(60):
        groups, channels, filters = rng.integers(1, [3, 12, 20])
        options = {"padding": rng.integers(0, 5, (2, 2)), "groups": groups}
        x = rng.standard_normal((2, groups * channels, *rng.integers(3, 30, 2)), np.float32)
        w = rng.standard_normal((groups * filters, channels, 3, 3), np.float32)
        y = WINOGRAD.convolve(x, w, **options)
        assert not np.array_equal(y, DIRECT.convolve(x, w, **options))
        assert expect_convolution(x, w, budget=999, **options).under("normwise").compare(y).passed
        dx = WINOGRAD.convolve_gradient(x, w, y, wrt="x", **options).dx
        expected = expect_gradients(x, w, y, wrt="x", budget=999, **options).dx
        assert expected.under("normwise").compare(dx).passed


def test_a_sample_owes_nothing_to_its_neighbour():
    rng = np.random.default_rng(0)
    w = rng.standard_normal((8, 4, 3, 3), np.float32)
    for width in range(9, 18):
        x = rng.standard_normal((6, 4, 12, width), np.float32)
        alone = WINOGRAD.convolve(x, w, padding=1)[0]
        x[1:] *= 1e20
        np.testing.assert_array_equal(WINOGRAD.convolve(x, w, padding=1)[0], alone)


def test_prepare_transforms_the_weights_once(monkeypatch):
    transform = Mock(wraps=backend.transform_filters)
    monkeypatch.setattr(backend, "transform_filters", transform)
    prepared = WINOGRAD.prepare(np.ones((4, 4, 3, 3), np.float32))
    for size in (34, 50, 34):
        prepared(np.ones((4, 4, size, size), np.float32))
    transform.assert_called_once()
