"""A kernel that is an outer product runs as one pass for each axis: k + k terms, and not k · k."""

from functools import reduce
from math import isclose

import numpy as np

from ..dtypes import Array
from ..geometry import Shape

# A second pass must save this many terms of each sum to be worth its cost. The terms that are saved
# also leave room in the error bound for `MISMATCH`.
FEWEST_SAVED = 20
MISMATCH = 8  # the roundings allowed between a weight and the product of its factors
# A later pass magnifies an earlier one's underflow by up to Σ|w|, so that sum has a limit.
MAX_WEIGHT_SUM = 2.0**22


def joint_shape(kernels: list[Array]) -> Shape:
    """Return the shape of the kernel that these passes make together."""
    return tuple(map(max, zip(*[each.shape for each in kernels])))


def passes(taps: Array) -> list[Array]:
    """Return kernels of the same rank that, one after the other, do what this one does.

    >>> [each.shape for each in passes(np.outer([1.0, 4, 6, 4, 1], [1, 2, 3, 4, 3, 2, 1]))]
    [(5, 1), (1, 7)]
    """
    axes = [axis for axis, size in enumerate(taps.shape) if size > 1]
    if taps.size - sum(taps.shape[axis] for axis in axes) < FEWEST_SAVED:
        return [taps]
    if _has_skew_corners(taps.reshape(taps.shape[axes[0]], -1)):
        return [taps]
    wide = taps.astype(np.float64)
    if not 0 < np.abs(wide).sum() < MAX_WEIGHT_SUM:
        return [taps]

    # In an outer product, the lines through any one weight are the factors, apart from a scale.
    largest = np.unravel_index(np.abs(wide).argmax(), wide.shape)
    lines = [_line_through(wide, largest, axis) for axis in axes]
    factors = [_simplest(line) for line in lines[:-1]]
    scale = np.prod([factor.flat[largest[axis]] for factor, axis in zip(factors, axes)])
    factors.append(lines[-1] / scale)
    factors = [factor.astype(taps.dtype) for factor in factors]

    # Whole numbers must give exact results, so their factors must be exact too.
    roundings = 0 if (wide == wide.round()).all() else MISMATCH
    product = reduce(np.multiply, factors, np.ones(1))
    fits = np.abs(product - wide) <= roundings * np.finfo(taps.dtype).epsneg * np.abs(wide)
    return factors if fits.all() else [taps]


def _has_skew_corners(matrix: Array) -> bool:
    """Rule out most kernels quickly: an outer product's diagonals have equal products."""
    falling = float(matrix[0, 0]) * float(matrix[-1, -1])
    rising = float(matrix[0, -1]) * float(matrix[-1, 0])
    return not isclose(falling, rising, rel_tol=1e-3, abs_tol=1e-300)


def _line_through(kernel: Array, index: tuple[np.intp, ...], axis: int) -> Array:
    """Return the weights along one axis that pass through an index, with the kernel's rank."""
    box = [slice(at, at + 1) for at in index]
    box[axis] = slice(None)
    return kernel[tuple(box)]


def _simplest(line: Array) -> Array:
    """Scale a line to its fewest digits, and to Σ|line| < 1 so that its pass cannot overflow."""
    _, exponent = np.frexp(np.abs(line).max())
    whole = np.ldexp(line, 53 - exponent)  # the largest weight's 53 bits are now an integer
    if (whole == whole.round()).all():
        line = whole / np.gcd.reduce(whole.astype(np.int64).ravel())
    _, exponent = np.frexp(np.abs(line).sum())
    scaled: Array = np.ldexp(line, -exponent)
    return scaled
