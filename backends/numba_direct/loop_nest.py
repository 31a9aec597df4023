"""The loop nest around the microkernel, for y and for dx.

    for each block of targets and panel of output channels    one item of work, for any thread
        for each block of input channels                      its weights stay in level 2 cache
            for each class of targets                         they have the same taps
                for each tile of that class                   its sums stay in registers

Channels-last results go straight to their place. Others are transposed from a small buffer.
"""

from typing import Any

from convref.dtypes import Array

from ..simd.jit import callee
from ..simd.memory import copy_matrix
from ..simd.microkernel import Extras, multiply
from ..simd.team import Loop
from ..simd.vectors import tail
from .blocking import Blocking, Room, channels_first, choose_blocking, make_room
from .problem import Problem
from .tables import find_rows, terms_of
from .weights import Weights, locate, pack_panel


class Correlation:
    """The plan of one problem. Call it to fill a flat target from a flat source."""

    def __init__(self, p: Problem, threads: int) -> None:
        self._blocking = plan = choose_blocking(p, threads)
        self._loop = Loop(_loop_nest, plan.tables.blocks * plan.panels.total, p.work, threads)

    def __call__(self, target: Array, source: Array, w: Weights, bias: Array) -> None:
        room = make_room(self._blocking, self._loop.workers, source.dtype)
        self._loop((target, source, w, bias), self._blocking, room)


@callee
def _loop_nest(
    worker: int, first: int, stop: int, operands: Any, plan: Blocking, room: Room
) -> None:
    (target, source, w, bias), tables, panels = operands, plan.tables, plan.panels
    packed, rows, starts = room.numbers[worker], room.rows[worker], room.starts[worker]
    per_channel = panels.taps * panels.width
    buffer = tail(packed, tables.channels * per_channel)
    listed, packed_at, origin, size = -1, -1, 0, 0
    for item in range(first, stop):
        block, panel = divmod(item, panels.total)
        if plan.panel_by_panel:
            panel, block = divmod(item, tables.blocks)
        if block != listed:
            listed, (origin, size) = block, find_rows(rows, starts, tables, block)
        group, column, columns = locate(panels, panel)
        out = tail(target, origin + column * plan.plane) if plan.in_place else buffer
        cells = tail(source, group * panels.inputs * plan.channel_step + column * plan.column_step)

        for channel in range(0, panels.inputs, tables.channels):
            channels = min(tables.channels, panels.inputs - channel)
            at = (panel * panels.inputs + channel) * per_channel
            weights, upcoming = tail(w.values, at) if w.is_packed else packed, packed[:0]
            if w.is_packed and plan.panel_by_panel:  # the next weights are seldom in cache
                upcoming = weights[channels * per_channel : 2 * channels * per_channel]
            if not w.is_packed and at != packed_at:
                pack_panel(packed, w, panels, panel, channel, channels)
                packed_at = at
            a = tail(cells, channel * plan.channel_step)
            start = bias[column:] if channel == 0 else bias[:0]  # later blocks add to `out`
            for c in range(len(tables.spans)):
                its_rows = rows[starts[c] : starts[c + 1]]
                terms = tables.terms[terms_of(tables, c, channels)]
                fetched = upcoming if 3 * len(its_rows) > size else packed[:0]
                extras = Extras(columns, start, fetched, plan.thin)
                multiply(plan.kernels, out, its_rows, a, terms, weights, extras)

        for done in range(0, 0 if plan.in_place else size, plan.plane):  # sample by sample
            planes = tail(target, channels_first(plan, origin, done, column))
            sums = tail(buffer, done * panels.width)
            copy_matrix(planes, plan.plane, sums, 1, panels.width, columns, min(size, plan.plane))
