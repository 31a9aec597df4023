"""What is particular to Winograd: its matrices, its patches, and what it leaves to others."""

from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest

import convref
from convref import Geometry
from convref.testing import expect_convolution, expect_gradients
from convref_backends.winograd import backend, loop_nest
from convref_backends.winograd.matrices import POINTS, derive

WINOGRAD, DIRECT = convref.get_backend("winograd", threads=3), convref.get_backend("numba")
NUMPY = convref.get_backend("numpy")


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
    monkeypatch.setattr(type(DIRECT), "_input_gradient", None)  # falling back would fail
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", POINTS)
@pytest.mark.parametrize(
    ("x_shape", "filters", "padding"),
    [
        ((1, 2, 5, 777), 3, 1),
        ((3, 2, 300, 1), 3, 1),
        ((70, 3, 4, 4), 5, 0),
        ((2, 4, 9, 16), 140, 1),
        ((1, 1, 2, 3), 2, ((9, 30), (300, 17))),
    ],
    ids=["blocks-in-a-row", "rows-of-one-patch", "tiny-samples", "chunks", "blocks-of-padding"],
)
def test_stale_scratch_is_never_read(x_shape, filters, padding, m, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, x_shape).astype(dtype)
    w = rng.integers(-3, 4, (filters, x_shape[1], 3, 3)).astype(dtype)
    y = NUMPY.convolve(x, w, padding=padding)
    dy = rng.integers(-3, 4, y.shape).astype(dtype)
    dx = NUMPY.convolve_gradient(x, w, dy, wrt="x", padding=padding).dx

    monkeypatch.setattr(loop_nest, "aligned_empty", lambda *like: np.full(like[0], np.nan, like[1]))
    monkeypatch.setattr(backend, "patch_size", lambda geometry, backward: m)
    monkeypatch.setattr(type(DIRECT), "_prepare", lambda *_: None)  # falling back would fail
    monkeypatch.setattr(type(DIRECT), "_input_gradient", None)
    np.testing.assert_array_equal(WINOGRAD.convolve(x, w, padding=padding).round(), y)
    found = WINOGRAD.convolve_gradient(x, w, dy, wrt="x", padding=padding).dx
    np.testing.assert_array_equal(found.round(), dx)


def test_the_thread_count_does_not_change_a_bit():
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in [(4, 40, 30, 30), (70, 40, 3, 3)])
    alone = convref.get_backend("winograd", threads=1).convolve(x, w)
    np.testing.assert_array_equal(WINOGRAD.convolve(x, w), alone)


@pytest.mark.parametrize("padding", [0, 1, 2, (1, (0, 1)), (1, (1, 0))])
def test_a_sample_owes_nothing_to_its_neighbours(padding):
    rng = np.random.default_rng(0)
    w = rng.standard_normal((8, 4, 3, 3), np.float32)
    for width in range(9, 18):
        x = rng.standard_normal((6, 4, 12, width), np.float32)
        alone = WINOGRAD.convolve(x, w, padding=padding)[1]
        x[::2] *= 1e20
        np.testing.assert_array_equal(WINOGRAD.convolve(x, w, padding=padding)[1], alone)


def test_prepare_transforms_the_weights_once(monkeypatch):
    transform = Mock(wraps=backend.transform_filters)
    monkeypatch.setattr(backend, "transform_filters", transform)
    prepared = WINOGRAD.prepare(np.ones((4, 4, 3, 3), np.float32))
    for size in (34, 50, 34):
        prepared(np.ones((4, 4, size, size), np.float32))
    transform.assert_called_once()
