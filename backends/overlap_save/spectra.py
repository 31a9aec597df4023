"""Kernels as spectra, and the tables with which the compiled loops find their tiles."""

from functools import lru_cache
from math import prod, sqrt

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape, valid_shape

from ..simd.host import lane_count
from ..simd.memory import aligned_empty
from .tiles import Places, Plan, correlate_tiles, largest_square_sum, transform_kernels
from .transform import bit_reversed, on_unit_circle, roots_for


class Spectra:
    """Transformed kernels, ready to be correlated with data of any size.

    >>> spectra = Spectra(np.array([[[[1.0, 10.0]]]]), tile=(256,))
    >>> spectra.correlate(np.array([[[[1.0, 2.0, 3.0]]]])).round(9)
    array([[[[21., 32.]]]])

    Args:
        w: The kernels, `(groups, outputs, inputs, *taps)`. The transforms are in their dtype.
        tile: A shape from `sizes.choose_tile`.
    """

    def __init__(self, w: Array, tile: Shape) -> None:
        self._tile = tile
        self._plan = _plan(tile, w.dtype)
        self._outputs = w.shape[1]
        self._taps = w.shape[3:]
        count = prod(w.shape[:3])
        self.bins = aligned_empty((2 * count * prod(tile),), w.dtype)
        places = _places((count, 1, 1, *self._taps), tile, self._taps, is_result=False)
        transform_kernels(self.bins, w.ravel(), places, self._plan, self._empty_tiles(1)[0])

    def correlate(self, x: Array) -> Array:
        """(samples, groups, inputs, *size) -> (samples, groups, outputs, *(size - taps + 1)).

        The result has the dtype of x, which may be narrower than that of the transforms.
        """
        samples, groups, inputs = x.shape[:3]
        positions = valid_shape(x.shape[3:], self._taps)
        y = aligned_empty((samples, groups, self._outputs, *positions), x.dtype)
        sources = _places(x.shape, self._tile, self._taps, is_result=False)
        targets = _places(y.shape, self._tile, self._taps, is_result=True)
        tiles = self._empty_tiles(max(inputs, self._outputs))
        line_size = 2 * lane_count(self.bins.itemsize) * self._plan.columns
        lines = aligned_empty((inputs + 1, line_size), self.bins.dtype)
        correlate_tiles(y.ravel(), targets, x.ravel(), sources, self.bins, self._plan, tiles, lines)
        return y

    def _empty_tiles(self, count: int) -> Array:
        strips = self._plan.columns // lane_count(self.bins.itemsize)
        return aligned_empty((count, strips * self._plan.pitch), self.bins.dtype)


def largest_norm(x: Array, tile: Shape, taps: Shape) -> float:
    """Return the largest 2-norm of the complex tiles into which (samples, *size) would be cut."""
    places = _places((len(x), 1, 1, *x.shape[1:]), tile, taps, is_result=False)
    return sqrt(largest_square_sum(x.ravel(), places, np.empty(0, np.float64)))


def _columns(tile: Shape) -> int:
    """Return the width of a tile as a matrix. A signal's tile is folded to be nearly square."""
    if len(tile) > 1:
        return tile[-1]
    bits = tile[0].bit_length() - 1
    return 1 << (bits // 2)


@lru_cache(maxsize=8)
def _plan(tile: Shape, dtype: DType) -> Plan:
    n = lane_count(dtype.itemsize)
    columns = _columns(tile)
    rows = prod(tile) // columns
    is_signal = len(tile) == 1
    lengths = (rows,) if is_signal else tile[:-1]
    twiddles = _twiddles(rows, columns, dtype) if is_signal else np.empty(0, dtype)
    pitch = (2 * rows + 1) * n  # odd, so that neighbouring strips use different sets of the cache
    roots = roots_for(max(*lengths, columns), dtype)
    return Plan(rows, columns, np.array(lengths), pitch, roots, twiddles)


def _twiddles(rows: int, columns: int, dtype: DType) -> Array:
    """Return the factors that turn a row's remainder modulo t^columns - r^columns into a circle."""
    n = lane_count(dtype.itemsize)
    twiddles = aligned_empty((rows // n, columns, 2, n), dtype)
    row_turns = bit_reversed(rows).reshape(-1, n)
    for line, turns in zip(twiddles, row_turns):
        factors = on_unit_circle(np.outer(np.arange(columns) / columns, turns))
        line[:, 0] = factors.real
        line[:, 1] = factors.imag
    return twiddles.ravel()


@lru_cache(maxsize=64)
def _places(shape: Shape, tile: Shape, taps: Shape, is_result: bool) -> Places:
    """Lay tiles over (samples, groups, channels, *size). Each axis's last tile ends with it."""
    samples, groups, channels, *size = shape
    steps = valid_shape(tile, taps)
    box = tuple(map(min, steps if is_result else tile, size))
    strides = [prod(size[axis + 1 :]) for axis in range(len(size))]

    corners = np.arange(samples) * prod(shape[1:])
    for length, extent, step, stride in zip(size, box, steps, strides):
        starts = np.array([*range(0, length - extent, step), length - extent])
        corners = np.add.outer(corners, stride * starts).ravel()

    columns = _columns(tile)
    row_starts = np.unravel_index(np.arange(0, prod(tile), columns), tile)
    exists = np.all([index < extent for index, extent in zip(row_starts, box)], axis=0)
    rows = np.where(exists, np.dot(strides, row_starts), 0)
    widths = np.where(exists, np.minimum(box[-1] - row_starts[-1], columns), 0)
    return Places(corners, rows, widths, groups, channels, prod(size))
