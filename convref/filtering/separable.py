"""A kernel that is an outer product runs as one pass for each axis: k + k terms, and not k · k."""

from functools import reduce

import numpy as np

from ..dtypes import Array

FEWEST_SAVED = 20  # terms, to repay a second pass. They also make room in the bound for `MISMATCH`.
MISMATCH = 8  # roundings between a weight and the product of its factors
LARGEST = 2.0**22  # of Σ|w|, by which a later pass may magnify the underflow of an earlier one


def passes(taps: Array) -> list[Array]:
    """Return kernels of the same rank that, one after the other, do what this one does.

    >>> [each.shape for each in passes(np.outer([1.0, 4, 6, 4, 1], [1, 2, 3, 4, 3, 2, 1]))]
    [(5, 1), (1, 7)]
    """
    axes = [axis for axis, size in enumerate(taps.shape) if size > 1]
    if taps.size - sum(taps.shape[axis] for axis in axes) < FEWEST_SAVED:
        return [taps]
    wide = taps.astype(np.float64)
    if not 0 < np.abs(wide).sum() < LARGEST:
        return [taps]
    largest = np.unravel_index(np.abs(wide).argmax(), wide.shape)
    lines = [
        wide[tuple(slice(None) if i == axis else slice(at, at + 1) for i, at in enumerate(largest))]
        for axis in axes
    ]
    factors = [_simplest(line) for line in lines[:-1]]
    factors.append(
        lines[-1] / np.prod([each.flat[largest[axis]] for each, axis in zip(factors, axes)])
    )
    factors = [each.astype(taps.dtype) for each in factors]

    # Whole numbers must give exact results, so their factors must be exact too.
    roundings = 0 if (wide == wide.round()).all() else MISMATCH
    product = reduce(np.multiply, factors, np.ones(1))
    fits = np.abs(product - wide) <= roundings * np.finfo(taps.dtype).epsneg * np.abs(wide)
    return factors if fits.all() else [taps]


def _simplest(line: Array) -> Array:
    """Scale a line to its fewest digits, and to Σ|line| < 1 so that its pass cannot overflow."""
    whole = np.ldexp(line, 53 - np.frexp(np.abs(line).max())[1])
    if (whole == whole.round()).all():
        line = whole / np.gcd.reduce(whole.astype(np.int64).ravel())
    scaled: Array = np.ldexp(line, -np.frexp(np.abs(line).sum())[1])
    return scaled
