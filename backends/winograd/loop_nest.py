"""y = Aᵀ [Σ over input channels of (G w Gᵀ) ⊙ (Bᵀ x B)] A. dx is the same, with w turned round.

for each block of patches                 one item of work, or a few that share its panels
    values = Bᵀ x B
    for each panel of output channels
        for each entry                    a matrix product, on the shared microkernel
            sums (patches, panel) = values (patches, inputs) · filters (inputs, panel)
        y = Aᵀ sums A
"""

from functools import reduce
from math import prod
from typing import Any

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

from ..numba_direct.problem import COPY_COST, Problem
from ..numba_direct.weights import Weights, locate, pack_panel
from ..simd.jit import call, callee
from ..simd.memory import aligned_empty
from ..simd.microkernel import Extras, multiply
from ..simd.team import Loop, useful_threads
from ..simd.vectors import tail
from .boxes import copy_in, copy_out, fetch, list_lines
from .patches import (
    Patching,
    Side,
    corner_of,
    cut_into_patches,
    entries,
    find_patches,
    make_room,
    matrices_of,
    transformer,
)

CHUNK = 16  # input channels whose filters are transformed in one item of work


class Correlation:
    """The plan of one problem with patches of m targets along each axis."""

    def __init__(self, p: Problem, m: Shape, threads: int) -> None:
        self._dtype, self._plan = p.dtype, cut_into_patches(p, m)
        panels, work = self._plan.panels, p.work * entries(p, m) // (p.taps * prod(m))
        blocks, threads = self._plan.blocks * p.groups, useful_threads(threads, work)
        shares = (
            1 if blocks % threads == 0 else min(ceil_div(4 * threads, blocks), panels.per_group)
        )
        self._loop = Loop(_loop_nest, blocks * shares, work, threads)
        outputs = matrices_of(p, m, "outputs")
        # Every output takes one of the entries once, so that entry's sums can start from the bias.
        unit = int(np.argmax(np.all(_kronecker(outputs) == 1, axis=0)))
        inputs = transformer(matrices_of(p, m, "inputs"), p.dtype)
        self._steps = inputs, transformer(outputs, p.dtype, is_checked=True), unit, shares

        matrix = p.inputs * panels.width | p.lanes  # an odd number of vectors, as for the buffer
        self._size = panels.total * entries(p, m) * matrix
        places, taps = np.arange(CHUNK), np.arange(p.taps)[:: -1 if p.axes[0].backward else 1]
        self._filter_steps = (
            transformer(matrices_of(p, m, "filters"), p.dtype),
            Side(places, panels.width, np.arange(entries(p, m)) * matrix),
            Side(places, p.taps * panels.width, taps * panels.width),
        )
        items = panels.total * ceil_div(p.inputs, CHUNK)
        self._filter_loop = Loop(
            _transform_filters, items, self._size * COPY_COST // p.lanes, threads
        )

    def filters(self, w: Weights) -> Array:
        """Return G w Gᵀ, flat: (panels, entries, inputs, a panel's width)."""
        panels, loop = self._plan.panels, self._filter_loop
        filters = aligned_empty((self._size,), self._dtype)
        room = aligned_empty((loop.workers, CHUNK * panels.taps * panels.width), self._dtype)
        loop((filters, w, panels, room), self._filter_steps)
        return filters

    def __call__(self, target: Array, source: Array, filters: Array, bias: Array) -> bool:
        """Fill the target, and return whether it is all finite. The bias has zeros after it."""
        room = make_room(self._plan, self._loop.workers, 0, source.dtype)
        checks = np.zeros((self._loop.workers, 64), source.dtype)
        self._loop((target, source, filters, bias, checks, room), self._plan, self._steps)
        return not checks.any()


def _kronecker(matrices: Any) -> Array:
    return reduce(np.kron, map(np.array, matrices))


@callee
def _transform_filters(worker: int, first: int, stop: int, operands: Any, steps: Any) -> None:
    (filters, w, panels, room), (transform, to, at) = operands, steps
    for item in range(first, stop):
        panel, chunk = divmod(item, ceil_div(panels.inputs, CHUNK))
        count, packed = min(CHUNK, panels.inputs - chunk * CHUNK), room[worker]
        pack_panel(packed, w, panels, panel, chunk * CHUNK, count)
        results = tail(filters, panel * len(to.cells) * to.cells[1] + chunk * CHUNK * panels.width)
        call(transform, (results, to, packed, at, count, panels.width, packed))


@callee
def _loop_nest(worker: int, first: int, stop: int, arrays: Any, plan: Patching, steps: Any) -> None:
    (y, x, filters, bias, checks, room), (forward, back, unit, shares) = arrays, steps
    source, target, panels, products = plan.source, plan.target, plan.panels, len(plan.sums.cells)
    buffer, places, check = room.numbers[worker], room.places[worker], checks[worker]
    values, sums = tail(buffer, plan.sizes[0]), tail(buffer, plan.sizes[0] + plan.sizes[1])
    cells, reads = Side(places[0], source.pitch, source.cells), room.reads[worker]
    results, writes = Side(places[1], target.pitch, target.cells), room.writes[worker]
    size = len(filters) // (panels.total * products)
    for item in range(first, stop):
        (group, block), share = divmod(item // shares, plan.blocks), item % shares
        inputs = tail(x, group * panels.inputs * source.channel_step)
        count = find_patches(places, plan, corner_of(plan, block))
        if item == first or share == 0:
            list_lines(reads, source, corner_of(plan, block))
            copy_in(buffer, inputs, source, reads, panels.inputs)
            call(forward, (values, plan.values, buffer, cells, count, panels.inputs, check))
        list_lines(writes, target, corner_of(plan, block))
        list_lines(reads, source, corner_of(plan, block + 1))

        start = (group * shares + share) * panels.per_group
        for panel in range(start // shares, (start + panels.per_group) // shares):
            _, column, columns = locate(panels, panel)
            outputs = tail(y, column * target.channel_step)
            for e in range(products):
                fetch(outputs, target, writes, columns, e, products)
                if (panel + 1) % panels.per_group == 0:
                    fetch(inputs, source, reads, panels.inputs, e, products)
                out, a = tail(sums, plan.sums.cells[e]), tail(values, plan.values.cells[e])
                b = tail(filters, (panel * products + e) * size)
                offsets = bias[column if e == unit else -panels.width :]
                extras = Extras(columns, offsets, b[size : 2 * size], (0, 0, 0))
                multiply(plan.kernels, out, plan.rows[:count], a, plan.terms, b, extras)
            call(back, (buffer, results, sums, plan.sums, count, columns, check))
            copy_out(buffer, outputs, target, writes, columns)
