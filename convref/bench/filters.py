"""Filters on one large photo or signal, beside SciPy."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module

import numpy as np

from ..backend import Backend
from ..dtypes import Array
from ..filtering import apply_filter
from ..registry import get_backend
from ..testing import Expectation
from ..testing.expectations.bounds import TRANSFORM_ROUNDINGS, unit_roundoff
from .contenders import TUNED_BACKEND, Contender, backend_among
from .measure import expect_near, measure_calls
from .results import FILTER, Record
from .timing import Call

PHOTO = "5x5 on a 12 MP photo"
LARGE_KERNELS = {
    "63x63 on 2048x2048": ((2048, 2048), (63, 63)),
    "4,097 taps on 1,000,000": ((1_000_000,), (4097,)),
}
FFT_BACKEND = "fft"
NDIMAGE = "ndimage"
SIGNAL = ("fftconvolve", "oaconvolve")  # the functions of scipy.signal


def measure_large_filter(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time `PHOTO` on the default backend, or one of `LARGE_KERNELS` on `fft`."""
    backend = backend_among(contenders, TUNED_BACKEND if name == PHOTO else FFT_BACKEND)
    if backend is None:
        return []
    if name == PHOTO:
        return _measure_photo(backend, rounds)
    with import_module("scipy.fft").set_workers(backend.threads):
        return _measure_large_kernel(name, backend, rounds)


def _measure_photo(backend: Backend, rounds: int) -> list[Record]:
    rng = np.random.default_rng(0)
    photo = rng.random((3000, 4000, 3), np.float32)
    kernel = rng.random((5, 5), np.float32)
    correlate = partial(import_module("scipy.ndimage").correlate, weights=kernel[..., None])
    calls: dict[str, Call] = {
        TUNED_BACKEND: partial(apply_filter, photo, kernel, backend=backend),
        NDIMAGE: partial(correlate, photo),
    }
    wide = correlate(photo.astype(np.float64))
    expectation = expect_filtered(wide, photo, kernel, roundings=kernel.size + 2)
    return measure_calls(PHOTO, FILTER, calls, expectation, rounds)


def _measure_large_kernel(name: str, fft: Backend, rounds: int) -> list[Record]:
    signal = import_module("scipy.signal")
    rng = np.random.default_rng(0)
    x_shape, w_shape = LARGE_KERNELS[name]
    x = rng.standard_normal(x_shape, np.float32)
    w = rng.standard_normal(w_shape, np.float32)

    def convolve(backend: Backend) -> Array:
        y: Array = backend.convolve(x[None], w[None, None], padding="same")[0]
        return y

    direct = get_backend(TUNED_BACKEND, threads=fft.threads)
    calls: dict[str, Call] = {
        FFT_BACKEND: partial(convolve, fft),
        TUNED_BACKEND: partial(convolve, direct),
    }
    for function in SIGNAL:
        calls[function] = partial(getattr(signal, function), x, np.flip(w), "same")
    wide = signal.fftconvolve(x.astype(np.float64), np.flip(w).astype(np.float64), "same")
    expectation = expect_filtered(wide, x, w, TRANSFORM_ROUNDINGS)
    return measure_calls(name, FILTER, calls, expectation, rounds)


def expect_filtered(wide: Array, x: Array, w: Array, roundings: int) -> Expectation:
    """Expect `wide`, within so many roundings of the largest sum that x and w could give."""
    allowed = roundings * unit_roundoff(x.dtype) * np.abs(x).max() * np.abs(w).sum()
    return expect_near(wide, allowed, x.dtype)
