"""The oracle for thousands of small jobs: each result is one product with the column matrix.

It has the functions of `taps`, and likewise shares no code with a backend.
"""

from math import prod

import numpy as np

from ...dtypes import Array
from ...geometry import Geometry
from ...threads import delaying_forks

MOST_ENTRIES = 2**20  # of the column matrix, and of the padded input


def fits(g: Geometry) -> bool:
    """Whether a job is small enough."""
    cells = max(prod(g.kernel_size) * prod(g.output_size), prod(g.padded_size))
    return not g.is_empty and g.batch * g.in_channels * cells <= MOST_ENTRIES


@delaying_forks()
def convolve(x: Array, w: Array, g: Geometry) -> Array:
    """Return y, without a bias."""
    return _from_matrices(_product(w.reshape(g.groups, -1, g.terms), _columns(x, g)), g.y_shape)


@delaying_forks()
def input_gradient(dy: Array, w: Array, g: Geometry) -> Array:
    """Return dx."""
    columns = _product(w.reshape(g.groups, -1, g.terms).mT, _matrices(dy, g))
    padded = _padded(g)
    cells = _windows(np.arange(padded.size).reshape(padded.shape), g)
    sums = np.bincount(cells.ravel(), columns.ravel(), padded.size)
    return _inside(sums.reshape(padded.shape), g).swapaxes(0, 1)


@delaying_forks()
def weight_gradient(x: Array, dy: Array, g: Geometry) -> Array:
    """Return dw."""
    return _product(_matrices(dy, g), _columns(x, g).mT).reshape(g.w_shape)


def _columns(x: Array, g: Geometry) -> Array:
    """Return (G, I · taps, N · positions)."""
    padded = _padded(g)
    _inside(padded, g)[...] = x.swapaxes(0, 1)
    return _windows(padded, g).reshape(g.groups, g.terms, -1)


def _padded(g: Geometry) -> Array:
    return np.zeros((g.in_channels, g.batch, *g.padded_size))


def _inside(padded: Array, g: Geometry) -> Array:
    cells = (slice(before, before + size) for (before, _), size in zip(g.padding, g.input_size))
    return padded[:, :, *cells]


def _windows(padded: Array, g: Geometry) -> Array:
    """View (C, N, *padded) as (C, *taps, N, *positions)."""
    channel, sample, *cell = padded.strides
    taps, positions = (map(int.__mul__, cell, steps) for steps in (g.dilation, g.stride))
    shape = (g.in_channels, *g.kernel_size, g.batch, *g.output_size)
    return np.ndarray(shape, padded.dtype, padded, strides=(channel, *taps, sample, *positions))


def _matrices(dy: Array, g: Geometry) -> Array:
    return dy.swapaxes(0, 1).reshape(g.groups, g.group_out_channels, -1)


def _from_matrices(y: Array, shape: tuple[int, ...]) -> Array:
    return y.reshape(shape[1], shape[0], *shape[2:]).swapaxes(0, 1)


def _product(left: Array, right: Array) -> Array:
    return np.asarray(left * right if left.shape[-1] == 1 else left @ right)  # matmul is slow at it
