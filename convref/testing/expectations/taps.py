"""The oracle for jobs that are too large for `columns`: one matrix product for each tap.

It shares no code with a backend, so none is its own reference. Inside, an array is held as
(G, channels / G, N, *size), and one tap of w as (G, O / G, I).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...dtypes import Array
from ...geometry import Geometry, ceil_div
from ...threads import delaying_forks


@delaying_forks()
def convolve(x: Array, w: Array, g: Geometry) -> Array:
    """Return y, without a bias."""
    x, y = _by_group(x, g), np.zeros(g.y_shape)
    for tap, positions, cells in _taps(g):
        _by_group(y, g)[positions] += _product(_weights(w, tap, g), x[cells])
    return y


@delaying_forks()
def input_gradient(dy: Array, w: Array, g: Geometry) -> Array:
    """Return dx."""
    dy, dx = _by_group(dy, g), np.zeros(g.x_shape)
    for tap, positions, cells in _taps(g):
        _by_group(dx, g)[cells] += _product(_weights(w, tap, g).mT, dy[positions])
    return dx


@delaying_forks()
def weight_gradient(x: Array, dy: Array, g: Geometry) -> Array:
    """Return dw."""
    x, dy, dw = _by_group(x, g), _by_group(dy, g), np.zeros(g.w_shape)
    for tap, positions, cells in _taps(g):
        dw[tap] = (_matrices(dy[positions]) @ _matrices(x[cells]).mT).reshape(g.w_shape[:2])
    return dw


def _taps(g: Geometry) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the index of each tap, of the positions where it lands inside x, and of those cells."""
    for tap in np.ndindex(g.kernel_size if not g.is_empty else 0):
        positions, cells = [], []
        for axis, (t, stride) in enumerate(zip(tap, g.stride)):
            start = t * g.dilation[axis] - g.padding[axis][0]  # the cell at position 0
            first = max(ceil_div(-start, stride), 0)
            past_x = ceil_div(g.input_size[axis] - start, stride)
            stop = max(min(past_x, g.output_size[axis]), first)
            positions.append(slice(first, stop))
            cells.append(slice(start + first * stride, start + stop * stride, stride))
        yield (..., *tap), (..., *positions), (..., *cells)


def _by_group(array: Array, g: Geometry) -> Array:
    channels = array.shape[1] // g.groups
    return array.swapaxes(0, 1).reshape(g.groups, channels, len(array), *array.shape[2:])


def _weights(w: Array, tap: Any, g: Geometry) -> Array:
    return np.ascontiguousarray(w[tap]).reshape(g.groups, -1, g.group_in_channels)


def _matrices(array: Array) -> Array:
    return array.reshape(*array.shape[:2], -1)


def _product(weights: Array, array: Array) -> Any:
    if array.shape[1] == 1:  # nothing to sum, which matmul is slow at
        return weights.reshape(*weights.shape[:2], *[1] * (array.ndim - 2)) * array
    return (weights @ _matrices(array)).reshape(*weights.shape[:2], *array.shape[2:])
