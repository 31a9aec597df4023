"""The FFT in each lane against numpy.fft, and overlap-save against SciPy's direct sums."""

from math import log2, prod

import mpmath
import numpy as np
import pytest
from scipy import signal

from convref_backends.numba_filters.methods import ROUNDINGS_PER_BIT
from convref_backends.overlap_save import transform
from convref_backends.overlap_save.sizes import choose_tile, smallest_tile
from convref_backends.overlap_save.spectra import Spectra, largest_norm
from convref_backends.simd.host import lane_count
from convref_backends.simd.jit import kernel

FORWARD = kernel(transform.forward)
INVERSE = kernel(transform.inverse)
DTYPES = ["float32", pytest.param("float64", marks=pytest.mark.slow)]


def as_complex(strip):
    return strip[..., 0, :].astype(float) + 1j * strip[..., 1, :]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1, 2, 4, 8, 16, 32, 256, 2048])
@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (3, 5)])
def test_each_lane_equals_numpy_s_fft(outer, length, inner, dtype):
    dtype = np.dtype(dtype)
    shape = (outer, length, inner, 2, lane_count(dtype.itemsize))
    strip = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    numbers = as_complex(strip)
    sizes = (outer * length * inner, length, inner, transform.roots_for(4096, dtype))
    roundings = 8 * np.finfo(dtype).eps * max(log2(length), 1)

    FORWARD(strip.ravel(), *sizes)
    order = (transform.bit_reversed(length) * length).astype(int)
    bins = np.fft.fft(numbers, axis=1)[:, order]
    np.testing.assert_allclose(as_complex(strip), bins, rtol=0, atol=roundings * length**0.5)

    INVERSE(strip.ravel(), *sizes)
    np.testing.assert_allclose(as_complex(strip) / length, numbers, rtol=0, atol=roundings)


def test_the_roots_are_as_accurate_as_the_bound_assumes():
    turns = np.random.default_rng(0).integers(0, 2**20, 2000) / 2**20
    with mpmath.workprec(100):
        exact = [mpmath.expjpi(-2 * mpmath.mpf(each)) for each in turns]
        errors = [abs(right - ours) for right, ours in zip(exact, transform.on_unit_circle(turns))]
    assert max(errors) < 2.5 * 2.0**-53


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(12))
def test_any_tile_gives_the_direct_sums_within_the_bound(seed, dtype):
    random = np.random.default_rng(seed)
    rank = 1 + seed % 3
    taps = tuple(random.integers(1, [0, 300, 20, 7][rank], rank).tolist())
    size = [count + random.integers([0, 3000, 70, 25][rank]) for count in taps]
    tile = tuple(side << int(random.integers(1, 3)) for side in smallest_tile(taps))
    x = random.integers(-9, 100, (3, *size)).astype(dtype)
    w = random.integers(-9, 100, taps).astype(dtype)

    y = Spectra(w[None, None, None], tile, 1).correlate(x[:, None, None], 3)[:, 0, 0]
    expected = signal.correlate(x.astype(int), w.astype(int)[None], "valid", "direct")
    norms = largest_norm(x, tile, taps, 1) * np.linalg.norm(w)
    bound = ROUNDINGS_PER_BIT * log2(prod(tile)) * np.finfo(dtype).epsneg * norms
    assert np.abs(y - expected).max() < bound / 50  # real errors are far below the worst case


def test_the_norm_is_that_of_the_largest_pair():
    x = np.ones((4, 16, 16), np.float32)
    x[2:] = 3
    assert largest_norm(x, (16, 16), (3, 3), 1) == np.linalg.norm(x[2:].astype(float))
    x[0, 5, 5] = np.nan
    assert np.isnan(largest_norm(x, (16, 16), (3, 3), 1))


@pytest.mark.parametrize("taps", [(500,), (100_000,), (15, 15), (255, 255), (1, 99), (15, 15, 15)])
def test_a_tile_is_not_mostly_overlap(taps):
    positions = (10**8 if len(taps) == 1 else 5000,) * len(taps)
    tile = choose_tile(1, positions, taps, 4, 2**20)
    assert prod(side - count + 1 for side, count in zip(tile, taps)) > 0.3 * prod(tile)
