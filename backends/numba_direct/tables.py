"""The microkernel's two tables. Stride, dilation, rank and layout are all just offsets in them.

A *class* of targets is one class along each axis, so a 3×3 layer with padding has nine. It has a
table of terms, which is built once. The targets are cut into *blocks* that fit the cache, and the
table of rows is built for one block at a time, so no table grows with the image.
"""

from functools import reduce
from itertools import product
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

from ..simd.jit import inline, routine
from ..simd.microkernel import ENTRY
from ..simd.vectors import tail
from .axes import Axis

AXIS = np.dtype(
    [
        (name, np.int64)
        for name in ("size", "block", "covered", "period", "step", "source", "target")
    ]
)
SPAN = np.dtype([(name, np.int64) for name in ("first", "count", "mask")])


class Tables(NamedTuple):
    """What compiled code needs to address one layer. The batch is its first axis.

    Attributes:
        axes: For each: its targets, how many are in one block and in all, after how many blocks it
            moves on, and the step between the targets of a class. Then the offset of that step in
            the source, and of one target in the output.
        spans: (classes, axes). The targets of each class.
        terms: Each class's terms, run by run of channels, so that fewer channels are a prefix.
        starts: Where each class's terms start, in taps.
        channels: How many the terms cover.
        blocks: How many there are.
        most_rows: The targets in a block.
    """

    axes: Array
    spans: Array
    terms: Array
    starts: Array
    channels: int
    blocks: int
    most_rows: int


def build_tables(
    batch: int,
    axes: tuple[Axis, ...],
    source_steps: Shape,
    target_steps: Shape,
    weight_steps: tuple[int, int],
    channels: int,
    most_rows: int,
    run: int = 1,
    lanes: int = 1,
) -> Tables:
    """Build the tables of a layer.

    Args:
        source_steps: The offset of one sample, one channel, and one cell along each axis.
        target_steps: Likewise, but without the channel.
        weight_steps: The offset of one channel's weights, and of one tap's.
        run: The channels that take their turn under one tap before the next, to follow memory.
        lanes: The targets in a vector along the last axis, for a thin layer.
    """
    sample_step, channel_step, *cell_steps = source_steps
    tap_steps = [
        weight_steps[1] * prod(axis.taps for axis in axes[i + 1 :]) for i in range(len(axes))
    ]
    widths = [1] * (len(axes) - 1) + [lanes]
    spans, terms, each_channel = [], [], np.arange(channels)
    for parts in product(*[axis.classes(width) for axis, width in zip(axes, widths)]):
        spans.append([(0, batch, 1), *[(part.first, part.size, part.mask) for part in parts]])
        cells = [
            each_channel * channel_step,
            *[p.cells * step for p, step in zip(parts, cell_steps)],
        ]
        taps = [
            each_channel * weight_steps[0],
            *[p.taps * step for p, step in zip(parts, tap_steps)],
        ]
        table = np.empty([len(each) for each in taps], ENTRY)
        table["a"], table["other"] = reduce(np.add.outer, cells), reduce(np.add.outer, taps)
        table["mask"] = parts[-1].masks
        terms.append(table.reshape(channels // run, run, -1).swapaxes(1, 2).ravel())

    sizes = (batch, *[axis.targets for axis in axes])
    block = [
        ceil_div(size, ceil_div(size, max(most_rows // prod(sizes[i + 1 :]), 1)))
        for i, size in enumerate(sizes)
    ]
    counts = list(map(ceil_div, sizes, block))
    periods = [prod(counts[i + 1 :]) for i in range(len(sizes))]
    steps = [1, *[axis.steps[0] * width for axis, width in zip(axes, widths)]]
    jumps = [sample_step, *[a.steps[1] * n * step for a, n, step in zip(axes, widths, cell_steps)]]
    return Tables(
        np.array(
            list(zip(sizes, block, map(mul, counts, block), periods, steps, jumps, target_steps)),
            AXIS,
        ),
        np.array(spans, SPAN),
        np.concatenate(terms),
        np.cumsum([0, *[len(table) // channels for table in terms]]),
        channels,
        prod(counts),
        prod(block),
    )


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
