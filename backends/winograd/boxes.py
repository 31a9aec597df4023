"""Copying the box of an image that a block covers to or from its buffer, line by line."""

from typing import NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape

from ..simd.jit import inline, routine
from ..simd.memory import clear, copy_matrix
from ..simd.vectors import lanes, prefetch, tail

# A line's cells in the buffer; which of those lie inside the image; and the offset of the first.
LINE = np.dtype([(name, np.int64) for name in ("start", "length", "first", "count", "offset")])


class Image(NamedTuple):
    """An array, and the box of it that a block covers. The axes are the batch and three more."""

    size: Shape
    steps: Shape
    channel_step: int
    is_far: bool  # whether its boxes must be prefetched
    before: Shape
    box: Shape
    pitch: int  # of a cell in the buffer
    starts: Array  # the first cell of each patch there
    cells: Array  # and the offsets of all its cells


@routine
def list_lines(lines: Array, image: Image, corner: Shape) -> None:
    """List a box's lines. One that carries on from the last is joined to it, and left empty."""
    box, left, last = image.box, corner[3] - image.before[3], lines[0]
    for number, line in enumerate(lines):
        place = number // (box[1] * box[2]), number // box[2] % box[1], number % box[2]
        first, stop, offset = max(-left, 0), min(image.size[3] - left, box[3]), 0
        for i in range(3):
            at = corner[i] + place[i] - image.before[i]
            offset += at * image.steps[i]
            if not 0 <= at < image.size[i] or first >= stop:
                first = stop = 0
        line.start, line.length, line.first, line.count = (
            number * box[3],
            box[3],
            first,
            stop - first,
        )
        line.offset = offset + (left + first) * image.steps[3]
        are_full = number > 0 and last.count + line.count == last.length + line.length
        if are_full and line.offset == last.offset + last.count * image.steps[3]:
            last.length = last.count = last.count + line.count
            line.length = line.count = 0
        else:
            last = line


@routine
def copy_in(buffer: Array, array: Array, image: Image, lines: Array, channels: int) -> None:
    """Fill the buffer, with zeros outside the image."""
    pitch, steps = image.pitch, (image.steps[3], image.channel_step)
    for line in lines:
        inside = tail(buffer, (line.start + line.first) * pitch)
        clear(tail(buffer, line.start * pitch), line.first * pitch)
        copy_matrix(inside, pitch, tail(array, line.offset), *steps, line.count, channels)
        clear(tail(inside, line.count * pitch), (line.length - line.first - line.count) * pitch)


@routine
def copy_out(buffer: Array, array: Array, image: Image, lines: Array, channels: int) -> None:
    """Store the buffer's cells that are inside the image."""
    for line in lines:
        target, cells = tail(array, line.offset), tail(buffer, line.start * image.pitch)
        if image.channel_step == 1:
            copy_matrix(target, image.steps[3], cells, image.pitch, 1, line.count, channels)
        else:
            copy_matrix(target, image.channel_step, cells, 1, image.pitch, channels, line.count)


@inline
def fetch(array: Array, image: Image, lines: Array, channels: int, part: int, parts: int) -> None:
    """Prefetch a part of a box's channels. Spread between the products, that costs no waiting."""
    for channel in range(part, channels * image.is_far, parts):
        for line in lines:
            for i in range(0, line.count, lanes(array)):
                prefetch(array, channel * image.channel_step + line.offset + i)
