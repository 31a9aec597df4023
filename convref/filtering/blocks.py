"""Cuts a result into blocks, and copies out the cells that each one reads."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ..dtypes import Array, DType
from ..geometry import Pads, Shape, ceil_div, repeated_cells, slices

Block = tuple[slice, ...]
"""A box of the result."""
Copy = Callable[[Array, Array], None]

BLOCK_VALUES = 2**20  # a block and its result stay in cache, and dwarf the cost of a call

# Every block copies its own border, so a thin block would be mostly border. An axis is halved only
# while it is longer than 16 borders. If the block is then still too large, 2 borders will do.
BORDERS_PER_BLOCK = (16, 2)


class Border(NamedTuple):
    """The cells around the data.

    Attributes:
        pads: How many lie before and after each axis.
        mode: A padding mode of `convolve`.
        value: The number that takes the place of zero, in the mode `"zeros"`.
    """

    pads: Pads
    mode: str = "zeros"
    value: complex = 0.0

    @classmethod
    def none(cls, ndim: int) -> "Border":
        """Return a border of no cells."""
        return cls(((0, 0),) * ndim)

    @property
    def has_cells(self) -> bool:
        return any(map(any, self.pads))

    def padded(self, shape: Shape) -> Shape:
        """Return a shape with this border."""
        return tuple(length + sum(pair) for length, pair in zip(shape, self.pads))

    def only_where(self, is_kept: list[bool]) -> "Border":
        """Return the border of some axes alone."""
        pads = tuple(pair if kept else (0, 0) for pair, kept in zip(self.pads, is_kept))
        return self._replace(pads=pads)


def cut_axes(shape: Shape, kernel_shape: Shape) -> list[list[slice]]:
    """Return each axis's cuts. Early axes are cut first, so that copies run along memory."""
    size = list(shape)

    def values_read() -> int:
        return prod(length + taps - 1 for length, taps in zip(size, kernel_shape))

    for borders in BORDERS_PER_BLOCK:
        for axis, taps in enumerate(kernel_shape):
            shortest = max(borders * (taps - 1), 1)
            while size[axis] > shortest and values_read() > BLOCK_VALUES:
                size[axis] = ceil_div(size[axis], 2)
    return list(map(slices, shape, size))


def read_block(
    data: Array,
    block: Block,
    kernel_shape: Shape,
    border: Border,
    dtype: DType,
    copy: Copy = np.copyto,
) -> Array:
    """Return the cells that a block of the result reads: the data or, past an end, the border.

    `copy(target, source)` moves each part.
    """
    reads = []
    for cut, (before, _), taps in zip(block, border.pads, kernel_shape):
        reads.append(range(cut.start - before, cut.stop - before + taps - 1))
    bordered = np.empty(tuple(map(len, reads)), dtype)
    per_axis = [_stretches(read, length, border.mode) for read, length in zip(reads, data.shape)]
    for stretches in product(*per_axis):
        targets, sources = zip(*stretches)
        if any(cells is None for cells in sources):
            bordered[targets] = border.value
        else:
            copy(bordered[targets], _take(data, sources))
    return bordered


def border_for_later(border: Border, cuts: list[list[slice]]) -> Border:
    """Return the border of the axes that are not cut. Each can wait for its own axis's pass."""
    return border.only_where([len(axis_cuts) == 1 for axis_cuts in cuts])


def read_part(
    data: Array,
    block: Block,
    kernel_shape: Shape,
    border: Border,
    later: Border,
    dtype: DType,
    copy: Copy = np.copyto,
) -> Array:
    """`read_block`, without the part of the border that is left for `later`."""
    box = list(block)
    reach = list(kernel_shape)
    for axis, pair in enumerate(later.pads):
        if any(pair):
            box[axis] = slice(0, data.shape[axis])
            reach[axis] = 1
    now = border.only_where([not any(pair) for pair in later.pads])
    return read_block(data, tuple(box), tuple(reach), now, dtype, copy)


def _take(data: Array, sources: tuple[slice | Array, ...]) -> Array:
    """Slices go first: they are views, and an index array copies all that is left."""
    part = data[tuple(cells if isinstance(cells, slice) else slice(None) for cells in sources)]
    for axis, cells in enumerate(sources):
        if not isinstance(cells, slice):
            earlier_axes = (slice(None),) * axis
            index: tuple[slice | Array, ...] = (*earlier_axes, cells)
            part = part[index]
    return part


@lru_cache(maxsize=64)
def _stretches(read: range, length: int, mode: str) -> list[tuple[slice, slice | Array | None]]:
    """Split the cells that an axis reads into those inside the data, before it and after it.

    Each stretch is a pair: its place in the block, and the cells of the data that fill it, if any.
    """
    first = max(read.start, 0)
    stop = min(read.stop, length)
    inside = slice(first - read.start, stop - read.start)
    stretches: list[tuple[slice, slice | Array | None]] = [(inside, slice(first, stop))]
    for outside in (range(read.start, first), range(stop, read.stop)):
        if outside:
            place = slice(outside.start - read.start, outside.stop - read.start)
            stretches.append((place, None if mode == "zeros" else _repeats(outside, length, mode)))
    return stretches


def _repeats(outside: range, length: int, mode: str) -> slice | Array:
    """Return the cells that a stretch of border repeats: as a slice if they run one way."""
    first, last = repeated_cells(np.array([outside[0], outside[-1]]), length, mode).tolist()
    if mode == "edge":
        return slice(first, first + 1)  # the copy broadcasts it
    if last - first == len(outside) - 1:
        return slice(first, last + 1)
    if first - last == len(outside) - 1:
        return slice(first, last - 1 if last else None, -1)
    return repeated_cells(np.arange(outside.start, outside.stop), length, mode)
