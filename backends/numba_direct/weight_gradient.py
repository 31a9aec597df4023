"""dw, on the forward pass's microkernel and tables. The two tables change places:

    y    rows are positions     terms are input channels and taps     b is a panel of w
    dw   rows are those terms   terms are the positions               b is a panel of dy

Where dw is too small to share out, runs of blocks go to separate copies of it, which are then
added. The runs depend on the shapes alone, so the order of the sums does not depend on the threads.
"""

from math import prod
from typing import Any

import numpy as np

from convref.dtypes import Array
from convref.geometry import ceil_div, slices

from ..simd.jit import callee, inline
from ..simd.memory import clear, copy_matrix
from ..simd.microkernel import Extras, multiply
from ..simd.team import Loop
from ..simd.vectors import tail
from .blocking import LONGEST_ITEM, Blocking, Room, channels_first, choose_blocking, make_room
from .problem import Problem
from .tables import find_rows, terms_of
from .weights import locate

ENOUGH_ITEMS = 16
COPIES_BYTES = 8 * 2**20


class SumOverBlocks:
    """Runs a loop nest whose items are the `parts` of each copy of dw, and adds the copies up."""

    def __init__(
        self, nest: Any, p: Problem, blocks: int, parts: int, copies: int, threads: int
    ) -> None:
        size = prod((p.groups, p.outputs, p.inputs, p.taps))
        copies = max(min(copies, blocks, COPIES_BYTES // (size * p.dtype.itemsize)), 1)
        self._shape = copies, size
        # Ctrl-C waits for an item to end, so a long sum is taken in rounds.
        self.rounds = slices(blocks, LONGEST_ITEM * copies * parts * blocks // p.work)
        self.loop = Loop(nest, copies * parts, p.work // len(self.rounds), threads)

    def __call__(self, x: Array, dy: Array, *plan_and_room: Any) -> Array:
        for blocks in self.rounds:
            copies = np.empty(self._shape, x.dtype)
            self.loop((copies, x, dy, blocks.start, blocks.stop - blocks.start), *plan_and_room)
            part = copies.sum(axis=0) if len(copies) > 1 else copies[0]
            if blocks.start == 0:
                dw: Array = part
            else:
                dw += part
        return dw


class WeightGradient:
    """The plan of one weight gradient. Call it with flat x and dy, for a flat dw."""

    def __init__(self, p: Problem, threads: int) -> None:
        self._blocking = plan = choose_blocking(p, threads, for_dw=True)
        blocks, parts = (
            plan.tables.blocks,
            plan.panels.total * ceil_div(p.inputs, plan.tables.channels),
        )
        copies = blocks if p.method == "rows" else ceil_div(ENOUGH_ITEMS, parts)
        self._sum = SumOverBlocks(_loop_nest, p, blocks, parts, copies, threads)

    def __call__(self, x: Array, dy: Array) -> Array:
        return self._sum(
            x, dy, self._blocking, make_room(self._blocking, self._sum.loop.workers, x.dtype)
        )


@callee
def _loop_nest(
    worker: int, first: int, stop: int, operands: Any, plan: Blocking, room: Room
) -> None:
    (copies, x, dy, first_block, blocks), tables, panels = operands, plan.tables, plan.panels
    sums, positions, starts = room.numbers[worker], room.rows[worker], room.starts[worker]
    width, parts = panels.width, ceil_div(panels.inputs, tables.channels)
    buffer, listed, origin, size = tail(sums, tables.channels * panels.taps * width), -1, 0, 0
    for item in range(first, stop):
        (copy, panel), part = divmod(item // parts, panels.total), item % parts
        (group, column, columns), channel = locate(panels, panel), part * tables.channels
        channels = min(tables.channels, panels.inputs - channel)
        a = tail(
            x, (group * panels.inputs + channel) * plan.channel_step + column * plan.column_step
        )
        extras = Extras(columns, sums[:0], sums[:0], plan.thin)
        clear(sums, len(sums) if columns < width else channels * panels.taps * width)

        for block in range(copy * blocks // len(copies), (copy + 1) * blocks // len(copies)):
            if block != listed:
                origin, size = find_rows(positions, starts, tables, first_block + block)
                listed = block
            if not plan.in_place:
                _gather(buffer, dy, plan, origin, size, column, columns)
            upstream = tail(dy, origin + column * plan.plane) if plan.in_place else buffer
            for c in range(len(tables.spans)):
                its_positions = positions[starts[c] : starts[c + 1]]
                if len(its_positions):
                    terms = tables.terms[terms_of(tables, c, channels)]
                    multiply(plan.kernels, sums, terms, a, its_positions, upstream, extras)

        per_filter = panels.inputs * panels.taps
        filters = tail(copies[copy], column * per_filter + channel * panels.taps)
        copy_matrix(filters, per_filter, sums, 1, width, columns, channels * panels.taps)


@inline
def _gather(
    buffer: Array, dy: Array, plan: Blocking, origin: int, size: int, column: int, columns: int
) -> None:
    """Copy one panel of a block of dy, channels last."""
    width = plan.panels.width
    if plan.plane == 1:
        cells = tail(dy, origin // width * plan.channels + column)
        copy_matrix(buffer, width, cells, plan.channels, 1, size, columns)
        return
    for done in range(0, size, plan.plane):  # sample by sample
        planes, count = tail(dy, channels_first(plan, origin, done, column)), min(size, plan.plane)
        copy_matrix(tail(buffer, done * width), width, planes, 1, plan.plane, count, columns)
