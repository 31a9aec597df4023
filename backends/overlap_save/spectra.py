"""Kernels as spectra, and the tables with which the compiled loops find their tiles."""

from collections.abc import Callable
from functools import lru_cache
from math import prod, sqrt

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape, ceil_div, offsets, valid_shape

from ..simd.host import lane_count
from ..simd.memory import aligned_empty, steps_of
from ..simd.team import Loop
from .sizes import transform_cost
from .tiles import Places, Plan, correlate_tiles, sum_squares, transform_kernels
from .transform import bit_reversed, on_unit_circle, roots_for


class Spectra:
    """Transformed kernels, ready to be correlated with data of any size.

    >>> spectra = Spectra(np.array([[[[1.0, 10.0]]]]), tile=(256,), threads=1)
    >>> spectra.correlate(np.array([[[[1.0, 2.0, 3.0]]]]), threads=1).round(9)
    array([[[[21., 32.]]]])

    Args:
        w: The kernels, `(groups, outputs, inputs, *taps)`. The transforms are in their dtype.
        tile: A shape from `sizes.choose_tile`.
    """

    def __init__(self, w: Array, tile: Shape, threads: int) -> None:
        self._tile = tile
        self._plan = _plan(tile, w.dtype)
        self._outputs = w.shape[1]
        self._taps = w.shape[3:]
        self._work = int(transform_cost(tile, w.itemsize)) // lane_count(w.itemsize)
        count = prod(w.shape[:3])
        self.bins = aligned_empty((2 * count * prod(tile),), w.dtype)
        places = _places((1, 1, count, *self._taps), tile, self._taps, is_result=False)
        loop = _loop(transform_kernels, count, self._work, threads, w.dtype)
        loop((self.bins, w.ravel(), self._empty_tiles(loop.workers, 1)), places, self._plan)

    def correlate(self, x: Array, threads: int, y: Array | None = None) -> Array:
        """(samples, groups, inputs, *size) -> (samples, groups, outputs, *(size - taps + 1)).

        x and y are contiguous. They have one dtype, which may be narrower than the transforms'.
        """
        samples, groups, inputs = x.shape[:3]
        if y is None:
            positions = valid_shape(x.shape[3:], self._taps)
            y = aligned_empty((samples, groups, self._outputs, *positions), x.dtype)
        sources = _places(x.shape, self._tile, self._taps, is_result=False)
        targets = _places(y.shape, self._tile, self._taps, is_result=True)
        items = groups * len(sources.corners) // 2
        work = self._work * (inputs + self._outputs)
        loop = _loop(correlate_tiles, items, work, threads, x.dtype, self.bins.dtype)
        tiles = self._empty_tiles(loop.workers, max(inputs, self._outputs))
        line_size = 2 * lane_count(self.bins.itemsize) * self._plan.columns
        lines = aligned_empty((loop.workers, inputs + 1, line_size), self.bins.dtype)
        loop((y.ravel(), x.ravel(), self.bins, tiles, lines), targets, sources, self._plan)
        return y

    def _empty_tiles(self, workers: int, count: int) -> Array:
        strips = self._plan.columns // lane_count(self.bins.itemsize)
        return aligned_empty((workers, count, strips * self._plan.pitch), self.bins.dtype)


def largest_norm(x: Array, tile: Shape, taps: Shape, threads: int) -> float:
    """Return the largest 2-norm of the complex tiles into which (samples, *size) would be cut."""
    places = _places((len(x), 1, 1, *x.shape[1:]), tile, taps, is_result=False)
    sums = np.empty(len(places.corners) // 2)
    _loop(sum_squares, len(sums), prod(tile), threads, x.dtype)(sums, x.ravel(), places)
    return sqrt(sums.max())


@lru_cache(maxsize=256)
def _loop(body: Callable[..., None], items: int, work: int, threads: int, *dtypes: DType) -> Loop:
    """`work` is that of one item. A `Loop` is compiled for one set of dtypes, so they are a key."""
    return Loop(body, items, items * work, threads)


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
    """Return r^column for each row's root r, laid out as lines.

    After the transform down the rows, a row is a remainder modulo t^columns - r^columns. Putting rt
    for t makes that t^columns - 1, which an ordinary transform along the row can split.
    """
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
    """Lay tiles over (samples, groups, channels, *size)."""
    samples, _, channels, *size = shape
    sample_step, group_step, channel_step, *cell_steps = steps_of(shape, channels_last=False)
    steps = valid_shape(tile, taps)
    box = steps if is_result else tile
    positions = size if is_result else valid_shape(tuple(size), taps)
    counts = tuple(map(ceil_div, positions, steps))
    tile_steps = [step * stride for step, stride in zip(steps, cell_steps)]
    corners = offsets((samples, *counts), (sample_step, *tile_steps))

    # Along each axis, only the last tile can be cut short. So there are few kinds of tile.
    starts = np.indices(counts).reshape(len(counts), -1).T * steps
    sizes_in_array = np.minimum(box, size - starts)
    kind_sizes, kinds = np.unique(sizes_in_array, axis=0, return_inverse=True)
    kinds = np.tile(kinds.ravel(), samples)
    if len(corners) % 2:  # the last pair gets an empty tile
        corners = np.append(corners, 0)
        kinds = np.append(kinds, len(kind_sizes))
        kind_sizes = np.vstack([kind_sizes, np.zeros_like(box)])

    columns = _columns(tile)
    row_starts = np.transpose(np.unravel_index(np.arange(0, prod(tile), columns), tile))
    widths = np.array([_row_widths(each, row_starts, columns) for each in kind_sizes])
    return Places(
        corners, row_starts @ cell_steps, kinds, widths, channels, group_step, channel_step
    )


def _row_widths(size: Array, row_starts: Array, columns: int) -> Array:
    """Return the cells that each row has in a tile of this size. A row starts at an index."""
    exists = (row_starts < size).all(axis=1)
    cells_to_the_end = size[-1] - row_starts[:, -1]
    return np.where(exists, np.minimum(cells_to_the_end, columns), 0)
