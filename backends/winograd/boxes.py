"""Copying the box of an image that a block covers to or from its buffer, line by line."""

from typing import NamedTuple

from convref.dtypes import Array
from convref.geometry import Shape

from ..simd.jit import routine
from ..simd.memory import clear, copy_matrix
from ..simd.vectors import lanes, prefetch, tail


class Image(NamedTuple):
    """An array, and the box of it that a block covers. The axes are the batch and three more."""

    size: Shape
    steps: Shape
    channel_step: int
    before: Shape
    box: Shape
    region: Shape  # the buffer's own size
    pitch: int  # of a cell in the buffer
    cells: Array  # the offsets of a patch there


@routine
def list_lines(lines: Array, image: Image, corner: Shape) -> None:
    """For each line of a box: where it starts in the buffer, and which cells the image has, where."""
    box, region, left = image.box, image.region, corner[3] - image.before[3]
    for line in range(len(lines)):
        place = line // (box[1] * box[2]), line // box[2] % box[1], line % box[2]
        first, stop, offset = max(-left, 0), min(image.size[3] - left, box[3]), 0
        for i in range(3):
            at = corner[i] + place[i] - image.before[i]
            offset += at * image.steps[i]
            if not 0 <= at < image.size[i] or first >= stop:
                first = stop = 0
        lines[line, 0] = ((place[0] * region[1] + place[1]) * region[2] + place[2]) * region[3]
        lines[line, 1], lines[line, 2] = first, stop - first
        lines[line, 3] = offset + (left + first) * image.steps[3]


@routine
def copy_in(buffer: Array, array: Array, image: Image, lines: Array, channels: int) -> None:
    """Fill the buffer, with zeros outside the image."""
    pitch, steps = image.pitch, (image.steps[3], image.channel_step)
    for start, first, count, offset in lines:
        inside = tail(buffer, (start + first) * pitch)
        clear(tail(buffer, start * pitch), first * pitch)
        copy_matrix(inside, pitch, tail(array, offset), *steps, count, channels)
        clear(tail(inside, count * pitch), (image.box[3] - first - count) * pitch)


@routine
def copy_out(buffer: Array, array: Array, image: Image, lines: Array, channels: int) -> None:
    """Store the buffer's cells that are inside the image."""
    for start, _, count, offset in lines:
        target, cells = tail(array, offset), tail(buffer, start * image.pitch)
        if image.channel_step == 1:
            copy_matrix(target, image.steps[3], cells, image.pitch, 1, count, channels)
        else:
            copy_matrix(target, image.channel_step, cells, 1, image.pitch, channels, count)


@routine
def fetch(array: Array, image: Image, lines: Array, channels: int, part: int, parts: int) -> None:
    """Prefetch one part of a box. The parts are spread between the products, which hide the wait."""
    for line in range(len(lines)):
        runs, length, step = channels, lines[line, 2], image.channel_step
        if step == 1:
            runs, length, step = length, runs, image.steps[3]
        for run in range(part, runs if length else 0, parts):
            for i in range(0, length, lanes(array)):
                prefetch(array, lines[line, 3] + run * step + i)
