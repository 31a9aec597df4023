"""Data as (samples, rows, columns, channels) in any memory order, and how a box of it is read.

A *number* is one channel of one cell. A *place* counts from the start of the border.
"""

from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Pads, Shape, repeated_cells

from ..simd.jit import inline, routine
from ..simd.memory import CACHE_LINE, copy_matrix
from ..simd.vectors import lanes, offset, prefetch
from .memory_orders import Layout

MAX_FOLDED_CHANNELS = 16  # with more, the channels of a 1-D filter become the columns
SHORTEST_COLUMN = 16  # that is worth reading by itself, in column-major data
ONE_CHANNEL = (1, 1)  # as a count and a step
ZERO_CELL = -1  # in a table of the cells that a border repeats, this stands for a zero


class Axis(NamedTuple):
    """The rows or the columns of the data.

    Attributes:
        size: The cells of the data.
        step: The offset from one cell to the next.
        taps: The length of the kernel.
        before: The cells of the border that come before the data.
        positions: The length of the result.
        repeats: For each cell of the border, the cell of the data that it repeats, or `ZERO_CELL`.
    """

    size: int
    step: int
    taps: int
    before: int
    positions: int
    repeats: Array


class Image(NamedTuple):
    """The data with its border. `start` is the offset of its first number."""

    start: int
    samples: int
    sample_step: int
    rows: Axis
    columns: Axis
    channels: int
    channel_step: int
    is_column_major: bool


class Box(NamedTuple):
    """Part of one sample with its border. `left` and `width` count numbers."""

    sample: int
    top: int
    left: int
    height: int
    width: int


def as_image(layout: Layout, kernel_shape: Shape, border: Pads, mode: str) -> Image | None:
    """Return the data as an image, if one axis is filtered or two neighbouring ones.

    Return None otherwise, and also if the samples or the channels are not evenly spaced.
    """
    filtered = [axis for axis, taps in enumerate(kernel_shape) if taps > 1]
    if not filtered or filtered[-1] - filtered[0] > 1:
        return None
    samples = _joined(layout, slice(filtered[0]))
    channels = _joined(layout, slice(filtered[-1] + 1, None))
    if samples is None or channels is None:
        return None

    axes = []
    for axis in filtered:
        cells = (layout.shape[axis], layout.steps[axis])
        axes.append(_axis(*cells, kernel_shape[axis], border[axis], mode))
    if len(axes) == 2:
        rows, columns = axes
    elif channels[0] > MAX_FOLDED_CHANNELS:
        rows = axes[0]
        columns = _axis(*channels, 1, (0, 0), mode)
        channels = ONE_CHANNEL
    else:
        rows = _axis(*samples, 1, (0, 0), mode)
        columns = axes[0]
        samples = (1, 1)
    is_column_major = rows.size >= SHORTEST_COLUMN and abs(rows.step) < abs(columns.step)
    return Image(layout.start, *samples, rows, columns, *channels, is_column_major)


def _joined(layout: Layout, axes: slice) -> tuple[int, int] | None:
    """Return the size and the step of some axes as one, if their cells are evenly spaced."""
    all_axes = zip(layout.shape[axes], layout.steps[axes])
    long_axes = [(size, step) for size, step in all_axes if size > 1]
    for (_, outer_step), (size, step) in pairwise(long_axes):
        if outer_step != size * step:
            return None
    if not long_axes:
        return 1, 1
    _, last_step = long_axes[-1]
    return prod(layout.shape[axes]), last_step


def _axis(size: int, step: int, taps: int, border: tuple[int, int], mode: str) -> Axis:
    before, after = border
    outside = np.r_[-before:0, size : size + after]
    if mode == "zeros":
        repeats = np.full_like(outside, ZERO_CELL)
    else:
        repeats = repeated_cells(outside, size, mode)
    return Axis(size, step, taps, before, before + size + after - taps + 1, repeats)


@routine
def read_box(cells: Array, pitch: int, x: Array, image: Image, box: Box) -> None:
    """Copy a box into the rows of `cells`, whose end has spare room for `lanes` columns."""
    start = image.start + box.sample * image.sample_step
    channels = (image.channels, image.channel_step)
    if not image.is_column_major:
        for r in range(box.height):
            row = cells[r * pitch : r * pitch + box.width]
            row_start = _offset_of(start, image.rows, ONE_CHANNEL, box.top + r)
            _read_line(row, x, row_start, image.columns, channels, box.left)
        return

    # Follow the memory down a few columns, and then transpose them.
    spare = offset(cells, len(cells) - lanes(cells) * box.height)
    for first in range(0, box.width, lanes(cells)):
        count = min(lanes(cells), box.width - first)
        for c in range(count):
            column = spare[c * box.height : (c + 1) * box.height]
            column_start = _offset_of(start, image.columns, channels, box.left + first + c)
            ahead = column_start + box.top + lanes(cells) * image.columns.step
            for r in range(0, box.height, CACHE_LINE // x.itemsize):
                prefetch(x, ahead + r)  # a column is too short for the processor's own prefetching
            _read_line(column, x, column_start, image.rows, ONE_CHANNEL, box.top)
        copy_matrix(offset(cells, first), pitch, spare, 1, box.height, box.height, count)


@routine
def _read_line(
    line: Array, x: Array, start: int, axis: Axis, channels: tuple[int, int], place: int
) -> None:
    """Copy the numbers from a place on, along the row or column that begins at `start`."""
    if start == ZERO_CELL:
        for i in range(len(line)):
            line[i] = 0
        return
    count, channel_step = channels
    skipped = place - axis.before * count  # the data's numbers, so negative in the border

    # line[first:stop] lies inside the data.
    first = min(max(-skipped, 0), len(line))
    stop = max(min(axis.size * count - skipped, len(line)), first)
    if axis.step == count and channel_step == 1:
        inside = offset(line, first)
        values = offset(x, start + skipped + first)
        for i in range(stop - first):
            inside[i] = values[i]
    else:
        for begin in range(first, min(first + count, stop)):  # one channel at a time
            at = _offset_of(start, axis, channels, place + begin)
            for i in range(begin, stop, count):
                line[np.uintp(i)] = x[np.uintp(at)]
                at += axis.step
    for i in range(first):
        line[i] = _number_at(x, _offset_of(start, axis, channels, place + i))
    for i in range(stop, len(line)):
        line[i] = _number_at(x, _offset_of(start, axis, channels, place + i))


@inline
def _number_at(x: Array, at: int) -> Any:
    return 0 if at == ZERO_CELL else x[at]


@inline
def _offset_of(start: int, axis: Axis, channels: tuple[int, int], place: int) -> int:
    """Return where the number at a place of a bordered line lies, or `ZERO_CELL`."""
    count, channel_step = channels
    bordered_cell, channel = divmod(place, count)
    cell = bordered_cell - axis.before
    if cell < 0:
        cell = axis.repeats[bordered_cell]
    elif cell >= axis.size:
        cell = axis.repeats[bordered_cell - axis.size]
    if cell == ZERO_CELL:
        return ZERO_CELL
    return start + cell * axis.step + channel * channel_step
