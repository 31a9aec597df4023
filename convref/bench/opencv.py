"""`apply_filter` with small kernels, on photos and signals, beside OpenCV and `scipy.signal`."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from ..compare.measuring import trial_of
from ..dtypes import Array
from ..filtering import apply_filter
from ..geometry import Shape
from ..testing.expectations.bounds import TRANSFORM_ROUNDINGS
from .contenders import TUNED_BACKEND, Contender, backend_among
from .filters import SIGNAL, expect_filtered
from .measure import measure
from .results import OPENCV, Record
from .timing import Call


class Filter(NamedTuple):
    """Data, and a float32 kernel of odd sizes for its leading axes."""

    shape: Shape
    kernel_shape: Shape
    dtype: str = "float32"
    gaussian: bool = False


GREY = (1080, 1920)
COLOUR = (1080, 1920, 3)
SAMPLES = (1_000_000,)
FILTERS = {
    "3x3, uint8 grey": Filter(GREY, (3, 3), "uint8"),
    "3x3, uint8 colour": Filter(COLOUR, (3, 3), "uint8"),
    "3x3, float32 colour": Filter(COLOUR, (3, 3)),
    "7x7, uint8 colour": Filter(COLOUR, (7, 7), "uint8"),
    "7x7, float32 grey": Filter(GREY, (7, 7)),
    "15x15, uint8 grey": Filter(GREY, (15, 15), "uint8"),
    "15x15, float32 colour": Filter(COLOUR, (15, 15)),
    "Gaussian 5x5, uint8 colour": Filter(COLOUR, (5, 5), "uint8", gaussian=True),
    "Gaussian 15x15, float32 grey": Filter(GREY, (15, 15), gaussian=True),
    "Gaussian 31x31, float32 grey": Filter(GREY, (31, 31), gaussian=True),
    "9 taps": Filter(SAMPLES, (9,)),
    "63 taps": Filter(SAMPLES, (63,)),
    "255 taps": Filter(SAMPLES, (255,)),
}
DIRECT_CONVOLVE = "convolve"
RIVALS = (OPENCV, *SIGNAL, DIRECT_CONVOLVE)


def measure_filter(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time one of `FILTERS` on the default backend."""
    case = FILTERS[name]
    backend = backend_among(contenders, TUNED_BACKEND)
    if backend is None:
        return []
    cv2 = import_module("cv2")
    cv2.setNumThreads(backend.threads)
    signal = import_module("scipy.signal")
    rng = np.random.default_rng(0)
    x = (256 * rng.random(case.shape, np.float32)).astype(case.dtype)
    border = {"borderType": cv2.BORDER_REFLECT}  # which is "symmetric", apply_filter's default
    if case.gaussian:
        taps = cv2.getGaussianKernel(case.kernel_shape[0], 0, cv2.CV_32F)
        kernel = np.outer(taps, taps)
        opencv = partial(cv2.sepFilter2D, x, cv2.CV_32F, taps, taps, **border)
    else:
        kernel = rng.standard_normal(case.kernel_shape, np.float32)
        image, weights = np.atleast_2d(x, kernel)  # a signal is an image of one row
        opencv = partial(cv2.filter2D, image, cv2.CV_32F, weights, **border)

    # scipy.signal pads only with zeros, so it gets its border, and float32, before the timing.
    flipped = np.flip(kernel)
    if x.ndim > kernel.ndim:
        flipped = flipped[..., None]  # one tap across the colours
    padded = np.pad(x, [(k // 2, k // 2) for k in flipped.shape], "symmetric").astype(np.float32)
    calls: dict[str, Call] = {
        backend.name: partial(apply_filter, x, kernel, backend=backend),
        OPENCV: lambda: opencv().reshape(x.shape),
        **_scipy_calls(padded, flipped),
    }
    wide = signal.fftconvolve(padded.astype(np.float64), flipped.astype(np.float64), "valid")
    direct = expect_filtered(wide, padded, kernel, kernel.size + 2)
    transform = expect_filtered(wide, padded, kernel, TRANSFORM_ROUNDINGS)  # filter2D may use one
    trials = {}
    for contender, call in calls.items():
        expectation = direct if contender == TUNED_BACKEND else transform
        trials[Record(name, OPENCV, contender)] = trial_of(call, expectation)
    with import_module("scipy.fft").set_workers(backend.threads):
        return measure(trials, rounds)


def _scipy_calls(padded: Array, flipped: Array) -> dict[str, Call]:
    """Return those of `scipy.signal`'s methods that stand a chance on this case."""
    signal = import_module("scipy.signal")
    calls: dict[str, Call] = {
        name: partial(getattr(signal, name), padded, flipped, "valid") for name in SIGNAL
    }
    if padded.ndim == 1:
        calls[DIRECT_CONVOLVE] = partial(signal.convolve, padded, flipped, "valid", "direct")
        return calls
    return {"fftconvolve": calls["fftconvolve"]}
