"""Facts about single windows of a block, (samples, *size), that need no transform."""

from functools import lru_cache

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, offsets

from ..simd.jit import kernel
from ..simd.memory import load_up_to, steps_of
from ..simd.vectors import absolute, lanes, splat, sum_lanes


def windows_with(is_marked: Array, taps: Shape) -> Array:
    """Return whether each window holds a marked cell. Each step doubles the window's length.

    >>> windows_with(np.array([[0, 0, 0, 1, 0, 0, 0, 0]], bool), taps=(3,)).astype(int)
    array([[0, 1, 1, 1, 0, 0]])
    """
    for axis, length in enumerate(taps, start=1):
        lines = is_marked.swapaxes(0, axis)
        covered = 1
        while covered < length:
            shift = min(covered, length - covered)
            lines = lines[:-shift] | lines[shift:]
            covered += shift
        is_marked = lines.swapaxes(0, axis)
    return is_marked


def sum_windows(cells: Array, taps: Array, places: tuple[Array, ...]) -> Array:
    """Return x ⋆ w and |x| ⋆ |w| for some windows. `places` has an index array for each axis."""
    corners = np.ravel_multi_index(places, cells.shape)
    rows = _row_offsets(cells.shape, taps.shape)
    sums = np.empty((2, len(corners)), cells.dtype)
    _sum_windows(sums, cells.ravel(), corners, rows, taps.reshape(len(rows), -1))
    return sums


def box_around(is_marked: Array) -> tuple[slice, ...]:
    """Return the smallest box that holds every marked entry. There must be one."""
    box = []
    for axis in range(is_marked.ndim):
        others = tuple(other for other in range(is_marked.ndim) if other != axis)
        line = np.asarray(is_marked.any(axis=others))
        box.append(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())))
    return tuple(box)


def find_below(y: Array, limit: float) -> Array:
    """Return `abs(y) < limit`, in one pass and with no rounding of the limit."""
    is_below = np.empty(y.shape, bool)
    _find_below(is_below.ravel(), y.ravel(), limit)
    return is_below


@lru_cache(maxsize=64)
def _row_offsets(shape: Shape, taps: Shape) -> Array:
    """Return where each of a window's rows starts, from the window's first cell."""
    steps = steps_of(shape, channels_last=False)
    return offsets(taps[:-1], steps[1:-1])


@kernel
def _find_below(is_below: Array, y: Array, limit: float) -> None:
    for i in range(len(y)):
        is_below[i] = abs(y[i]) < limit


@kernel
def _sum_windows(sums: Array, cells: Array, corners: Array, rows: Array, taps: Array) -> None:
    width = taps.shape[1]
    for i in range(len(corners)):
        total = splat(cells, 0)
        magnitude = splat(cells, 0)
        for r in range(len(rows)):
            for c in range(0, width, lanes(cells)):
                values = load_up_to(cells, corners[i] + rows[r] + c, width - c)
                terms = values * load_up_to(taps[r], c, width - c)
                total += terms
                magnitude += absolute(terms)
        sums[0, i] = sum_lanes(total)
        sums[1, i] = sum_lanes(magnitude)
