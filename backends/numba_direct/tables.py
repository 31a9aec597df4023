"""The microkernel's two tables. Stride, dilation, rank and layout are all just offsets in them.

A *class* of targets is one class along each axis, so a 3×3 layer with padding has nine. It has a
table of terms, which is built once. The targets are cut into *blocks* that fit the cache, and the
table of rows is built for one block at a time, so no table grows with the image.
"""

from functools import reduce
from itertools import product
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import ceil_div

from ..simd.jit import inline, routine
from ..simd.memory import round_up
from ..simd.microkernel import ENTRY
from ..simd.vectors import tail
from .axes import Axis
from .problem import Problem, steps_of

AXIS_FIELDS = (
    "size",  # its targets
    "block",  # how many of them are in a block
    "covered",  # and in all the blocks along it
    "period",  # after how many blocks it moves on
    "step",  # between the targets of a class
    "source",  # the offset of that step in the source
    "target",  # the offset of one target in the output
)
AXIS = np.dtype([(name, np.int64) for name in AXIS_FIELDS])
SPAN = np.dtype([(name, np.int64) for name in ("first", "count", "mask")])


class Tables(NamedTuple):
    """What compiled code needs to address one layer. The batch is its first axis."""

    axes: Array
    spans: Array  # (classes, axes): the targets of each class
    terms: Array  # class by class, and ordered so that those of fewer channels are a prefix
    starts: Array  # where each class's terms start, in taps
    channels: int  # that the terms cover
    blocks: int
    most_rows: int  # the targets in a block


def build_tables(p: Problem, width: int, in_place: bool, most_rows: int, for_dw: bool) -> Tables:
    """Build the tables for panels of a width. Rows index the target `in_place`, or a buffer."""
    (sample_step, channel_step, *cell_steps), channels = p.source_steps, p.channels_per_block
    tap_steps = [width * prod(axis.taps for axis in p.axes[i + 1 :]) for i in range(len(p.axes))]
    lanes = [1] * (len(p.axes) - 1) + [p.lanes if p.method == "rows" else 1]
    # Terms follow the weights' order. In channels last, the taps of dw or of a dilated layer would
    # then crowd the cache, so there a cache line of channels goes under one tap before the next.
    follows_source = p.source_last and (for_dw or any(axis.dilation > 1 for axis in p.axes))
    run = gcd(p.inputs, channels, 16) if follows_source else 1
    spans, terms, each_channel = [], [], np.arange(channels)
    for parts in product(*map(Axis.classes, p.axes, lanes)):
        spans.append([(0, p.batch, 1), *[(part.first, part.size, part.mask) for part in parts]])
        cells = [part.cells * step for part, step in zip(parts, cell_steps)]
        taps = [part.taps * step for part, step in zip(parts, tap_steps)]
        table = np.empty([channels, *map(len, taps)], ENTRY)
        table["a"] = reduce(np.add.outer, cells, each_channel * channel_step)
        table["other"] = reduce(np.add.outer, taps, each_channel * p.taps * width)
        table["mask"] = parts[-1].masks
        terms.append(table.reshape(channels // run, run, -1).swapaxes(1, 2).ravel())
    starts = np.cumsum([0, *[len(table) // channels for table in terms]])

    sizes = [p.batch, *[axis.targets for axis in p.axes]]
    shape = (p.batch, p.groups * p.outputs if in_place else width, *sizes[1:])
    target_sample, _, *target_steps = steps_of(shape, channels_last=p.method != "rows")
    steps = [(1, sample_step, target_sample)]
    for axis, n, source, target in zip(p.axes, lanes, cell_steps, target_steps):
        steps.append((axis.steps[0] * n, axis.steps[1] * n * source, target))
    axes, blocks, rows = np.empty(len(sizes), AXIS), 1, 1
    for i, (size, block) in reversed(list(enumerate(zip(sizes, block_shape(sizes, most_rows))))):
        axes[i] = size, block, round_up(size, block), blocks, *steps[i]
        blocks, rows = blocks * ceil_div(size, block), rows * block
    return Tables(
        axes, np.array(spans, SPAN), np.concatenate(terms), starts, channels, blocks, rows
    )


def block_shape(sizes: list[int], most: int) -> list[int]:
    """Cut a box into even blocks of at most so many cells. Early axes are cut first."""
    limits = [max(most // prod(sizes[i + 1 :]), 1) for i in range(len(sizes))]
    return [ceil_div(size, ceil_div(size, limit)) for size, limit in zip(sizes, limits)]


@inline
def terms_of(tables: Tables, number: int, channels: int) -> slice:
    """Return where the terms of one class lie, in so many channels."""
    start, taps = tables.starts[number], tables.starts[number + 1] - tables.starts[number]
    return slice(start * tables.channels, start * tables.channels + taps * channels)


@routine
def find_rows(rows: Array, starts: Array, tables: Tables, block: int) -> tuple[int, int]:
    """List a block's targets class by class, and note where each class starts.

    Return the offset of the block in the output, from which the rows count, and its targets.
    """
    origin, size, starts[0] = 0, 1, 0
    for number in range(len(tables.spans)):
        found, count, origin, size = tail(rows, starts[number]), 1, 0, 1
        found[0].a = found[0].other = 0
        for i, axis in enumerate(tables.axes):
            span, low = tables.spans[number, i], block // axis.period * axis.block % axis.covered
            high = min(low + axis.block, axis.size)
            origin, size = origin + low * axis.target, size * (high - low)
            first = max(ceil_div(low - span.first, axis.step), 0)
            length = max(min(ceil_div(high - span.first, axis.step), span.count) - first, 0)
            # Each row so far becomes a line of them along this axis. The first row goes last.
            a_step, other_step, mask = axis.source, axis.step * axis.target, span.mask
            for k in range(count - 1, -1, -1):
                a = found[k].a + first * a_step
                other = found[k].other + (span.first - low) * axis.target + first * other_step
                for row in found[k * length : (k + 1) * length]:
                    row.a, row.other, row.mask = a, other, mask
                    a, other = a + a_step, other + other_step
            count *= length
        starts[number + 1] = starts[number] + count
    return origin, size
