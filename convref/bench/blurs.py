"""`gaussian_filter` beside OpenCV and SciPy, and `nan_policy="omit"` beside astropy."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from itertools import product

import numpy as np

from ..dtypes import Array
from ..filtering import apply_filter, gaussian_filter
from ..geometry import Shape
from ..testing.expectations.bounds import TRANSFORM_ROUNDINGS
from .contenders import TUNED_BACKEND, Contender, backend_among
from .filters import NDIMAGE, expect_filtered
from .measure import measure_calls
from .results import GAUSSIAN, MISSING_CELLS, OPENCV, Record
from .timing import Call

ASTROPY = ("convolve", "convolve_fft")  # the functions of astropy.convolution
MOST_DIRECT_TERMS = 3 * 10**9  # beyond this, astropy's direct method takes many times its FFT
SHARE_MISSING = 0.02


def _name(shape: Shape) -> str:
    return "x".join(map(str, shape))


GAUSSIANS = {
    f"sigma {sigma} on {_name(shape)}": (shape, sigma)
    for shape, sigma in product([(512, 512), (2000, 3000), (128, 128, 128)], (1, 3, 10, 30))
}
_HOLES = product(("float32", "float64"), [(256, 256), (1500, 1500)], (5, 17, 65))
HOLES = {
    f"{side}x{side} on {_name(shape)} with holes, {dtype}": (shape, side, dtype)
    for dtype, shape, side in _HOLES
}


def measure_gaussian(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time one of `GAUSSIANS` in float32. OpenCV has no Gaussian in three axes."""
    backend = backend_among(contenders, TUNED_BACKEND)
    if backend is None:
        return []
    shape, sigma = GAUSSIANS[name]
    x = np.random.default_rng(0).random(shape, np.float32)
    scipy_filter = import_module("scipy.ndimage").gaussian_filter
    calls: dict[str, Call] = {
        TUNED_BACKEND: partial(gaussian_filter, x, sigma, backend=backend),
        NDIMAGE: partial(scipy_filter, x, sigma),
    }
    if x.ndim == 2:
        cv2 = import_module("cv2")
        cv2.setNumThreads(backend.threads)
        size = (8 * sigma + 1,) * 2
        calls[OPENCV] = partial(cv2.GaussianBlur, x, size, sigma, borderType=cv2.BORDER_REFLECT)
    wide = scipy_filter(x.astype(np.float64), sigma)
    roundings = x.ndim * (8 * sigma + 3)  # for each pass, those of its sum and of its weights
    expectation = expect_filtered(wide, x, np.ones(1), roundings)
    return measure_calls(name, GAUSSIAN, calls, expectation, rounds)


def measure_holes(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time one of `HOLES`. The border is zeros, which is astropy's default."""
    backend = backend_among(contenders, TUNED_BACKEND)
    if backend is None:
        return []
    shape, side, dtype = HOLES[name]
    rng = np.random.default_rng(0)
    x = rng.random(shape).astype(dtype)
    x[rng.random(shape) < SHARE_MISSING] = np.nan
    kernel = rng.random((side, side))
    kernel /= kernel.sum()

    omit = partial(apply_filter, flip=True, padding_mode="zeros", nan_policy="omit")
    calls: dict[str, Call] = {TUNED_BACKEND: partial(omit, x, kernel, backend=backend)}
    astropy = import_module("astropy.convolution")
    for function in ASTROPY if x.size * kernel.size < MOST_DIRECT_TERMS else ASTROPY[1:]:
        calls[function] = partial(_in_own_dtype, getattr(astropy, function), x, kernel)
    wide = astropy.convolve_fft(x.astype(np.float64), kernel)
    expectation = expect_filtered(wide, np.ones(1, dtype), kernel, TRANSFORM_ROUNDINGS)
    return measure_calls(name, MISSING_CELLS, calls, expectation, rounds)


def _in_own_dtype(function: Callable[[Array, Array], Array], x: Array, kernel: Array) -> Array:
    """`convolve_fft` returns float64 for any data."""
    return function(x, kernel).astype(x.dtype, copy=False)
