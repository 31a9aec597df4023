"""Cuts an array into blocks and copies each one out with its border, for `apply_filter`."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from ..dtypes import Array, DType
from ..geometry import Pads, Shape, ceil_div, repeated_cells, slices

Block = tuple[slice, ...]

BLOCK_VALUES = 2**20  # a block and its result stay in cache, and dwarf the cost of a call
BORDERS_PER_BLOCK = (16, 2)  # an axis longer than this many borders may be halved: first, last try


def cut_into_blocks(shape: Shape, kernel_shape: Shape) -> Iterator[Block]:
    """Cover a result with blocks. Early axes are cut first, so that copies run along memory."""
    size, border = list(shape), tuple((0, taps - 1) for taps in kernel_shape)
    for borders in BORDERS_PER_BLOCK:
        for axis, pair in enumerate(border):
            # Every block copies its own border, so thin blocks would be mostly border.
            shortest = max(borders * sum(pair), 1)
            while (
                size[axis] > shortest and prod(bordered_shape(tuple(size), border)) > BLOCK_VALUES
            ):
                size[axis] = ceil_div(size[axis], 2)
    return product(*map(slices, shape, size))


def bordered_shape(shape: Shape, border: Pads) -> Shape:
    """Return a shape with its border."""
    return tuple(length + sum(pair) for length, pair in zip(shape, border))


def read_block(
    data: Array, block: Block, kernel_shape: Shape, border: Pads, mode: str, dtype: DType
) -> Array:
    """Return the cells that a block of the result reads: the data or, past an end, the padding."""
    axes = zip(block, border, kernel_shape)
    reads = [
        range(cut.start - before, cut.stop - before + taps - 1) for cut, (before, _), taps in axes
    ]
    shape = tuple(map(len, reads))
    bordered = np.zeros(shape, dtype) if mode == "zeros" else np.empty(shape, dtype)
    per_axis = [_stretches(*axis, mode) for axis in zip(reads, data.shape)]
    for stretches in product(*per_axis):
        targets, sources = zip(*stretches)
        # Slices go first: they are views, and an index array copies all that is left.
        part = data[tuple(cells if isinstance(cells, slice) else slice(None) for cells in sources)]
        for axis, cells in enumerate(sources):
            if not isinstance(cells, slice):
                part = part[(*[slice(None)] * axis, cells)]
        bordered[targets] = part
    return bordered


def _stretches(read: range, length: int, mode: str) -> list[tuple[slice, slice | Array]]:
    """Return (where it goes, the cells it reads) for the stretches in, before and after an axis."""
    start, stop = read.start, read.stop
    first, last = max(start, 0), min(stop, length)
    stretches: list[tuple[slice, slice | Array]] = [
        (slice(first - start, last - start), slice(first, last))
    ]
    for low, high in ((start, first), (last, stop)):
        if low < high and mode != "zeros":
            cells = repeated_cells(np.arange(low, high), length, mode)
            stretches.append((slice(low - start, high - start), cells))
    return stretches
