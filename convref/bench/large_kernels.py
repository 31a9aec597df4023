"""`apply_filter` with large kernels, by its own choice and on `fft`, beside OpenCV and SciPy."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import product
from typing import NamedTuple

import numpy as np

from ..compare.measuring import trial_of
from ..dtypes import Array
from ..filtering import apply_filter
from ..geometry import Shape
from ..testing import Expectation
from ..testing.expectations.bounds import TRANSFORM_ROUNDINGS
from .contenders import TUNED_BACKEND, Contender, backend_among
from .filters import FFT_BACKEND, SIGNAL, expect_filtered
from .measure import measure
from .results import LARGE_KERNEL, OPENCV, Record
from .timing import Call

# The default backend's time depends on the values, since mixed signs are harder to prove.
POSITIVE = f"{TUNED_BACKEND}, positive"
RIVALS = (OPENCV, *SIGNAL)


class LargeKernel(NamedTuple):
    """Data and a kernel of one rank. The kernel's sizes are odd."""

    shape: Shape
    kernel_shape: Shape
    dtype: str

    @property
    def name(self) -> str:
        kernel, data = ("x".join(map(str, each)) for each in (self.kernel_shape, self.shape))
        return f"{kernel} on {data}, {self.dtype}"


_SHAPES = [
    *[((512, 512), (side, side)) for side in (15, 63, 255)],
    *[((2000, 3000), (side, side)) for side in (15, 31, 63, 127, 255)],
    *[((side,) * 3, (15, 15, 15)) for side in (48, 160)],
    ((50_000,), (501,)),
    ((200_000,), (100_001,)),
    *[((4_000_000,), (taps,)) for taps in (501, 4097, 100_001)],
]
_CASES = [LargeKernel(*pair, dtype) for dtype, pair in product(("float32", "float64"), _SHAPES)]
CASES = {case.name: case for case in _CASES}


def measure_large_kernel(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time one of `CASES` on normal noise, and the default backend on its absolute values too."""
    tuned = backend_among(contenders, TUNED_BACKEND)
    fft = backend_among(contenders, FFT_BACKEND)
    either = tuned or fft
    if either is None:
        return []
    case = CASES[name]
    rng = np.random.default_rng(0)
    x = rng.standard_normal(case.shape).astype(case.dtype)
    kernel = rng.standard_normal(case.kernel_shape).astype(case.dtype)

    calls: dict[str, Call] = {}
    for backend in filter(None, (tuned, fft)):
        calls[backend.name] = partial(apply_filter, x, kernel, backend=backend)
    calls |= _rival_calls(x, kernel, either.threads)
    expectation = _expect(x, kernel)
    trials = {}
    for contender, call in calls.items():
        trials[Record(name, LARGE_KERNEL, contender)] = trial_of(call, expectation)
    if tuned:
        sizes = (np.abs(x), np.abs(kernel))
        call = partial(apply_filter, *sizes, backend=tuned)
        trials[Record(name, LARGE_KERNEL, POSITIVE)] = trial_of(call, _expect(*sizes))
    with import_module("scipy.fft").set_workers(either.threads):
        return measure(trials, rounds)


def _rival_calls(x: Array, kernel: Array, threads: int) -> dict[str, Call]:
    """`scipy.signal` pads only with zeros, so it gets its border before the timing."""
    signal = import_module("scipy.signal")
    operands = (_padded(x, kernel), np.flip(kernel), "valid")
    calls: dict[str, Call] = {name: partial(getattr(signal, name), *operands) for name in SIGNAL}
    if x.ndim <= 2:
        cv2 = import_module("cv2")
        cv2.setNumThreads(threads)
        image, weights = np.atleast_2d(x, kernel)  # a signal is an image of one row
        filter_2d = partial(cv2.filter2D, image, -1, weights, borderType=cv2.BORDER_REFLECT)
        calls[OPENCV] = lambda: filter_2d().reshape(x.shape)
    return calls


def _expect(x: Array, kernel: Array) -> Expectation:
    wide = (_padded(x, kernel).astype(np.float64), np.flip(kernel).astype(np.float64))
    y = import_module("scipy.signal").fftconvolve(*wide, "valid")
    return expect_filtered(y, x, kernel, TRANSFORM_ROUNDINGS)


def _padded(x: Array, kernel: Array) -> Array:
    return np.pad(x, [(taps // 2, taps // 2) for taps in kernel.shape], "symmetric")
