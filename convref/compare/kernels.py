"""The kernels that a user can name, write out or keep in a file."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path

import numpy as np

from ..dtypes import Array
from .notation import parse_numbers
from .reading import read_array

CENTRE = (0, 1, 0)
EXAMPLES = "a row such as 1/4,.5,1/4, rows such as '1 0; 0 -1' or [[1,0],[0,-1]]"


def _separable(taps: Sequence[float], ndim: int) -> Array:
    """Return the kernel that applies the same taps along every axis."""
    return _along(0, taps, taps, ndim)


def _along(axis: int, taps: Sequence[float], across: Sequence[float], ndim: int) -> Array:
    """Return the kernel that applies `taps` along one axis, and `across` along the others."""
    if axis < 0:
        raise ValueError("the input has one spatial axis, so there is no y axis; try sobel-x")
    factors = np.array([taps if each == axis else across for each in range(ndim)], np.float64)
    kernel: Array = reduce(np.multiply.outer, factors)
    return kernel


def _laplacian(ndim: int) -> Array:
    kernel: Array = np.sum([_along(axis, (1, -2, 1), CENTRE, ndim) for axis in range(ndim)], 0)
    return kernel


# Each is built for the input's number of spatial axes. x is the last axis.
NAMED_KERNELS: dict[str, Callable[[int], Array]] = {
    "blur": lambda ndim: _separable((1 / 4, 2 / 4, 1 / 4), ndim),
    "gaussian": lambda ndim: _separable((1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16), ndim),
    "box": lambda ndim: _separable((1 / 3, 1 / 3, 1 / 3), ndim),
    "sharpen": lambda ndim: _separable(CENTRE, ndim) - _laplacian(ndim),
    "sobel-x": lambda ndim: _along(ndim - 1, (-1, 0, 1), (1, 2, 1), ndim),
    "sobel-y": lambda ndim: _along(ndim - 2, (-1, 0, 1), (1, 2, 1), ndim),
    "laplacian": _laplacian,
    "identity": lambda ndim: _separable(CENTRE, ndim),
}


def kernel_file(text: str | None) -> Path | None:
    """Return the file that a kernel argument stands for, if it stands for one."""
    return Path(text) if text and text.lower().endswith(".npy") else None


def read_kernel(text: str) -> Array:
    """Return the kernel that is in a `.npy` file or is written out.

    >>> read_kernel("1 0; 0 -1").shape
    (2, 2)
    """
    if path := kernel_file(text):
        return read_array(path)
    try:
        return _as_array(parse_numbers(text))
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"cannot read the kernel: {error}. Give {EXAMPLES}, a .npy file, "
            f"or one of {', '.join(NAMED_KERNELS)}"
        ) from None


def _as_array(rows: object) -> Array:
    try:
        kernel = np.array(rows, ndmin=1)
    except ValueError:
        raise ValueError("its rows must all have the same length and depth") from None
    if kernel.dtype.kind != "f" or not kernel.size:
        raise ValueError("it must hold one or more numbers, and nothing else")
    return kernel
