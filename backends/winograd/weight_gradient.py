"""dw = Gᵀ [Σ over patches of (A dy Aᵀ) ⊙ (Bᵀ x B)] G: the forward algorithm, transposed.

The sum over patches is again a matrix product for each entry, and as in the direct kernel, the
microkernel's two tables change places. Only the total is transformed back.
"""

from typing import Any

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

from ..numba_direct.problem import Problem
from ..numba_direct.weight_gradient import SumOverBlocks
from ..numba_direct.weights import locate
from ..simd.jit import call, callee
from ..simd.memory import clear, copy_matrix
from ..simd.microkernel import Extras, multiply
from ..simd.vectors import tail
from .boxes import copy_in, fetch, list_lines
from .patches import (
    Patching,
    Side,
    corner_of,
    cut_into_patches,
    entries,
    find_patches,
    make_room,
    matrices_of,
    table_and_side,
    transformer,
)

ENOUGH_ITEMS = 8


class WeightGradient:
    """The plan of one weight gradient. Call it with flat x and dy, for a flat dw."""

    def __init__(self, p: Problem, m: Shape, threads: int) -> None:
        self._plan = plan = cut_into_patches(p, m, for_dw=True)
        channels = len(plan.terms)
        width, parts = plan.panels.width, plan.panels.total * ceil_div(p.inputs, channels)
        blocks = plan.blocks
        copies = min(ceil_div(ENOUGH_ITEMS, parts), max(blocks // 4 * 2, 2))
        self._sum = SumOverBlocks(_loop_nest, p, blocks, parts, copies, threads)
        totals = table_and_side(channels, width, 0, entries(p, m), p.lanes)[1]
        self._extra = entries(p, m) * int(totals.cells[1])
        self._steps = (
            transformer(matrices_of(p, m, "inputs"), p.dtype),
            transformer(matrices_of(p, m, "outputs", transposed=True), p.dtype),
            transformer(matrices_of(p, m, "filters", transposed=True), p.dtype),
            totals,
            Side(totals.places, p.taps * width, np.arange(p.taps) * width),
        )

    def __call__(self, x: Array, dy: Array) -> Array:
        room = make_room(self._plan, self._sum.loop.workers, self._extra, x.dtype)
        return self._sum(x, dy, self._plan, (room, *self._steps))


@callee
def _loop_nest(worker: int, first: int, stop: int, arrays: Any, plan: Patching, steps: Any) -> None:
    copies, x, dy, first_block, blocks = arrays
    room, forward, spread, back, by_entry, by_tap = steps
    source, target, panels, products = plan.source, plan.target, plan.panels, len(plan.sums.cells)
    buffer, places = room.numbers[worker], room.places[worker]
    values, upstream = tail(buffer, plan.sizes[0]), tail(buffer, plan.sizes[0] + plan.sizes[1])
    cells, x_lines = Side(places[0], source.pitch, source.cells), room.reads[worker]
    results, dy_lines = Side(places[1], target.pitch, target.cells), room.writes[worker]
    totals, parts = tail(upstream, plan.sizes[2]), ceil_div(panels.inputs, len(plan.terms))
    for item in range(first, stop):
        (copy, panel), channel = divmod(item // parts, panels.total), item % parts * len(plan.terms)
        group, column, columns = locate(panels, panel)
        terms, planes = (
            plan.terms[: panels.inputs - channel],
            tail(dy, column * target.channel_step),
        )
        inputs = tail(x, (group * panels.inputs + channel) * source.channel_step)
        start = first_block + copy * blocks // len(copies)
        list_lines(x_lines, source, corner_of(plan, start))
        list_lines(dy_lines, target, corner_of(plan, start))
        clear(totals, len(totals))

        for block in range(start, first_block + (copy + 1) * blocks // len(copies)):
            count = find_patches(places, plan, corner_of(plan, block))
            copy_in(buffer, inputs, source, x_lines, len(terms))
            call(forward, (values, plan.values, buffer, cells, count, len(terms), buffer))
            copy_in(buffer, planes, target, dy_lines, columns)
            call(spread, (upstream, plan.sums, buffer, results, count, columns, buffer))
            list_lines(x_lines, source, corner_of(plan, block + 1))
            list_lines(dy_lines, target, corner_of(plan, block + 1))
            for e in range(products):
                fetch(inputs, source, x_lines, len(terms), e, products)
                fetch(planes, target, dy_lines, columns, e, products)
                out, a = tail(totals, by_entry.cells[e]), tail(values, plan.values.cells[e])
                b = tail(upstream, plan.sums.cells[e])
                extras = Extras(columns, out[:0], out[by_entry.cells[1] :], (0, 0, 0))
                multiply(plan.kernels, out, terms, a, plan.rows[:count], b, extras)

        call(back, (buffer, by_tap, totals, by_entry, len(terms), columns, buffer))
        per_filter = panels.inputs * panels.taps
        filters = tail(copies[copy], column * per_filter + channel * panels.taps)
        copy_matrix(filters, per_filter, buffer, 1, panels.width, columns, len(terms) * panels.taps)
