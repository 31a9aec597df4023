"""What is particular to the FFT backend: its pieces, its kept spectra, NaNs and its memory."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convref
from convref.testing import Checker
from convref_backends.fft import correlation
from convref_backends.overlap_save import sizes

FFT = convref.get_backend("fft", threads=2)
NUMPY = convref.get_backend("numpy")


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(correlation, "TILE_BYTES", 2**10)
    monkeypatch.setattr(correlation, "SPECTRA_BYTES", 2**12)
    monkeypatch.setattr(sizes, "ONE_BLOCK_CELLS", 0)
    monkeypatch.setattr(sizes, "BLOCK_CELLS", 0)
    yield
    sizes.block_shape.cache_clear()
    sizes.choose_tile.cache_clear()


@pytest.fixture
def transformed(monkeypatch):
    """The shapes of the kernels that have been transformed."""
    shapes = []

    class Counted(correlation.Spectra):
        def __init__(self, w, *rest):
            shapes.append(w.shape)
            super().__init__(w, *rest)

    monkeypatch.setattr(correlation, "Spectra", Counted)
    return shapes


@pytest.mark.slow
@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.usefixtures("tiny_blocks")
def test_tiny_blocks_give_the_same_sums(ndim):
    checker = Checker(FFT, op="convolve", ndim=ndim, skip=["float64", "prepared"])
    chosen = [c for c in checker.checks if c.case.data == "integers" and c.case.work < 6000]
    assert len(chosen) > 50
    assert [check.name for check in chosen[::2] if not checker.run(check).passed] == []


@pytest.mark.parametrize("has_infinities", [False, True])
@pytest.mark.usefixtures("tiny_blocks")
def test_a_value_that_is_not_finite_costs_only_its_own_windows(has_infinities):
    random = np.random.default_rng(0)
    x = random.integers(-3, 4, (2, 4, 50, 70)).astype(np.float32)
    w = random.integers(-1, 4, (6, 2, 3, 4)).astype(np.float32)
    options = {"stride": (2, 1), "dilation": (1, 3), "padding": 2, "groups": 2}
    dy = np.ones(convref.output_shape(x.shape, w.shape, **options), np.float32)
    specials = [np.nan, np.inf, np.inf, -np.inf] if has_infinities else [np.nan]
    for array in (x, dy):
        array.flat[random.integers(array.size, size=200)] = random.choice(specials, 200)
    before = FFT.fallbacks
    assert_array_equal(FFT.convolve(x, w, **options).round(), NUMPY.convolve(x, w, **options))
    dx = FFT.convolve_gradient(x, w, dy, wrt="x", **options).dx
    assert_array_equal(dx.round(), NUMPY.convolve_gradient(x, w, dy, wrt="x", **options).dx)
    assert FFT.fallbacks == before


def test_an_overflow_is_not_hidden_by_another_filter_s_nan():
    x = np.full((1, 1, 300), 1e37, np.float32)
    w = np.float32([[[1, 1]], [[np.nan, 1]]])
    assert_array_equal(FFT.convolve(x, w), NUMPY.convolve(x, w))


def test_a_prepared_convolution_keeps_its_spectra(transformed, monkeypatch):
    random = np.random.default_rng(0)
    w = random.standard_normal((3, 2, 9, 9), np.float32)
    images = random.standard_normal((3, 1, 2, 40, 40), np.float32)
    prepared = FFT.prepare(w)
    results = [prepared(x) for x in images]
    assert len(transformed) == 1
    assert_array_equal(results, [FFT.convolve(x, w) for x in images])

    monkeypatch.setattr(correlation, "MOST_KEPT_BYTES", 1000)
    transformed.clear()
    too_large = FFT.prepare(w)
    assert_array_equal([too_large(x) for x in images], results)
    assert len(transformed) == 3


@pytest.mark.slow
def test_it_needs_no_scipy():
    program = """
import sys
sys.modules["scipy.fft"] = sys.modules["scipy.signal"] = None
import convref
print(convref.apply_filter([1, 2, 3], [1, 1], extent="valid", backend="fft").round())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[3. 5.]\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((1, 1, 2000, 2000), (1, 1, 63, 63), {}),
        ((1, 1, 1500, 1500), (1, 1, 3, 3), {"dilation": 700}),
        ((1, 1, 1_500_000), (1, 1, 1_000_000), {}),
        ((2, 300, 9, 9), (300, 300, 3, 3), {}),
    ],
    ids=["image", "huge-window", "huge-kernel", "many-channels"],
)
def test_the_workspace_stays_bounded(x_shape, w_shape, options, traced):
    x, w = np.ones(x_shape, np.float32), np.ones(w_shape, np.float32)
    dy = np.ones(convref.output_shape(x_shape, w_shape, **options), np.float32)
    FFT.convolve(x[..., :1], w[..., :1], dilation=1)  # compiling takes memory too

    def every_pass():
        y = FFT.convolve(x, w, **options)
        FFT.convolve_gradient(x, w, dy, wrt=("x", "w"), **options)
        return y

    y, peak = traced(every_pass)
    assert_allclose(y, w[0].size, rtol=1e-5)
    assert peak <= 1.5 * (x.nbytes + w.nbytes + dy.nbytes) + 32 * 2**20
