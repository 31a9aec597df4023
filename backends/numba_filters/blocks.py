"""Cuts a filter into blocks of whole tiles, which the threads copy out and filter one by one."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from convref.dtypes import Array
from convref.filtering.blocks import Block, Border, read_block
from convref.geometry import Shape, ceil_div, valid_shape
from convref.threads import share_work

from ..overlap_save.sizes import block_shape, choose_tile, smallest_tile, tile_count
from .memory_orders import copy_into

MOST_CELLS = 2**20  # in a tile, unless the kernel needs more


class Tiling:
    """The tiles that cover a result.

    Attributes:
        filtered_axes: The axes that are transformed. The others hold samples.
        taps: The kernel's length along each filtered axis.
        tiles: How many real tiles there are.
    """

    def __init__(self, shape: Shape, kernel_shape: Shape, itemsize: int) -> None:
        filtered = [axis for axis, taps in enumerate(kernel_shape) if taps > 1]
        self.kernel_shape = kernel_shape
        self.filtered_axes = filtered or [len(shape) - 1]
        self.taps = self.filtered(kernel_shape)
        positions = self.filtered(shape)
        samples = prod(shape) // prod(positions)
        most_cells = max(MOST_CELLS, 4 * prod(smallest_tile(self.taps)))
        self.tile = choose_tile(samples, positions, self.taps, itemsize, most_cells)
        self.tiles = tile_count(samples, positions, self.taps, self.tile)

    def filtered(self, shape: Shape) -> Shape:
        """Return a shape's lengths along the filtered axes."""
        return tuple(shape[axis] for axis in self.filtered_axes)


def filter_by_blocks(
    result: Array,
    data: Array,
    border: Border,
    tiling: Tiling,
    filter_block: Callable[[Array, Array, int], None],
    threads: int,
) -> None:
    """Call `filter_block(y, cells, threads)` on contiguous arrays of (samples, *filtered axes)."""
    step_of = dict(zip(tiling.filtered_axes, valid_shape(tiling.tile, tiling.taps)))
    steps = tuple(step_of.get(axis, 1) for axis in range(result.ndim))
    size = block_shape(result.shape, steps, prod(tiling.tile))

    # From here on, the axes of samples come first.
    order = [axis for axis in range(result.ndim) if axis not in step_of] + tiling.filtered_axes
    result = result.transpose(order)
    data = data.transpose(order)
    size = tuple(size[axis] for axis in order)
    kernel_shape = tuple(tiling.kernel_shape[axis] for axis in order)
    border = border._replace(pads=tuple(border.pads[axis] for axis in order))

    counts = tuple(map(ceil_div, result.shape, size))
    threads_per_block = threads if prod(counts) == 1 else 1
    copy = partial(copy_into, threads=threads_per_block)
    dtype = np.result_type(result, np.float32)
    rank = len(tiling.taps)

    def as_samples(array: Array) -> Array:
        return array.reshape(-1, *array.shape[-rank:])

    def fill_block(index: int) -> None:
        block = _block_at(index, counts, size, result.shape)
        cells = read_block(data, block, kernel_shape, border, dtype, copy)
        target = result[block]
        is_ready = target.flags.c_contiguous and target.dtype == dtype
        y = target if is_ready else np.empty(target.shape, dtype)
        filter_block(as_samples(y), as_samples(cells), threads_per_block)
        if y is not target:
            target[...] = y

    share_work(fill_block, prod(counts), threads)


def _block_at(index: int, counts: Shape, size: Shape, shape: Shape) -> Block:
    block = []
    for place, step, length in zip(np.unravel_index(index, counts), size, shape):
        start = int(place) * step
        block.append(slice(start, min(start + step, length)))
    return tuple(block)
