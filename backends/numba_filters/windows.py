"""Facts about single windows of a block, (samples, *size), that need no transform."""

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, offsets

from ..simd.jit import kernel
from ..simd.memory import load_up_to
from ..simd.vectors import lanes, splat, sum_lanes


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


def sum_windows(cells: Array, taps: Array, corners: Array) -> Array:
    """Return the direct sums of the windows whose first cells have these flat indices."""
    steps = tuple(stride // cells.itemsize for stride in cells.strides[1:-1])
    rows = offsets(taps.shape[:-1], steps)
    sums = np.empty(len(corners), cells.dtype)
    _sum_windows(sums, cells.ravel(), corners, rows, taps.reshape(len(rows), -1))
    return sums


@kernel
def _sum_windows(sums: Array, cells: Array, corners: Array, rows: Array, taps: Array) -> None:
    width = taps.shape[1]
    for i in range(len(corners)):
        total = splat(cells, 0)
        for r in range(len(rows)):
            for c in range(0, width, lanes(cells)):
                values = load_up_to(cells, corners[i] + rows[r] + c, width - c)
                total += values * load_up_to(taps[r], c, width - c)
        sums[i] = sum_lanes(total)
