"""Filters on one large photo or signal, beside SciPy."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..compare.measuring import Trial, trial_of
from ..dtypes import Array
from ..filtering import apply_filter
from ..registry import get_backend
from ..testing import Expectation
from ..testing.expectations.bounds import TRANSFORM_ROUNDINGS, unit_roundoff
from .contenders import TUNED_BACKEND
from .measure import measure, stand_in
from .results import FILTER, Record

PHOTO = "5x5 on a 12 MP photo"
LARGE_KERNELS = {
    "63x63 on 2048x2048": ((2048, 2048), (63, 63)),
    "4,097 taps on 1,000,000": ((1_000_000,), (4097,)),
}
FFT_BACKEND, NDIMAGE, SIGNAL = "fft", "ndimage", ("fftconvolve", "oaconvolve")


def measure_filters(names: Sequence[str], threads: int, rounds: int) -> Iterator[Record]:
    """Time `apply_filter` and the `fft` backend, if their backends are among the names."""
    if TUNED_BACKEND in names:
        yield from measure(_photo(threads), rounds)
    for subject in LARGE_KERNELS if FFT_BACKEND in names else ():
        with import_module("scipy.fft").set_workers(threads):
            yield from measure(_large_kernel(subject, threads), rounds)


def _photo(threads: int) -> dict[Record, Trial]:
    rng, backend = np.random.default_rng(0), get_backend(TUNED_BACKEND, threads=threads)
    photo, kernel = rng.random((3000, 4000, 3), np.float32), rng.random((5, 5), np.float32)
    correlate = partial(import_module("scipy.ndimage").correlate, weights=kernel[..., None])
    calls = {
        TUNED_BACKEND: partial(apply_filter, photo, kernel, backend=backend),
        NDIMAGE: partial(correlate, photo),
    }
    wide = correlate(photo.astype(np.float64))
    return _trials(PHOTO, calls, expect_filtered(wide, photo, kernel, kernel.size + 2))


def _large_kernel(subject: str, threads: int) -> dict[Record, Trial]:
    rng, signal = np.random.default_rng(0), import_module("scipy.signal")
    x, w = (rng.standard_normal(shape, np.float32) for shape in LARGE_KERNELS[subject])

    def convolve(backend: Any, x: Array) -> Any:
        return backend.convolve(x[None], w[None, None], padding="same")[0]

    direct, fft = (get_backend(name, threads=threads) for name in (TUNED_BACKEND, FFT_BACKEND))
    calls = {FFT_BACKEND: partial(convolve, fft, x), TUNED_BACKEND: partial(convolve, direct, x)}
    calls |= {name: partial(getattr(signal, name), x, np.flip(w), "same") for name in SIGNAL}
    wide = signal.fftconvolve(x.astype(np.float64), np.flip(w).astype(np.float64), "same")
    return _trials(subject, calls, expect_filtered(wide, x, w, TRANSFORM_ROUNDINGS))


def expect_filtered(wide: Array, x: Array, w: Array, roundings: int) -> Expectation:
    """Expect `wide`, within so many roundings of the largest sum that x and w could give."""
    return stand_in(wide, roundings * unit_roundoff(x.dtype) * np.abs(x).max() * np.abs(w).sum())


def _trials(subject: str, calls: dict[str, Any], expectation: Expectation) -> dict[Record, Trial]:
    return {
        Record(subject, FILTER, name): trial_of(call, expectation) for name, call in calls.items()
    }
