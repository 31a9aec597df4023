"""Thin layers, channels first: photos, signals, and groups with few output channels.

There, most lanes of a vector along the channels would be idle. So these kernels run their vectors
along a row of the image, on the same tables. A row of the table is now a vector of targets, a
tile's columns are output channels, and masks keep a load or store inside its row of the image.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape, ceil_div

from ..simd.jit import address, callee, inline
from ..simd.microkernel import ENTRY, MOST_VECTORS, heights, multiply
from ..simd.team import Loop, useful_threads
from ..simd.vectors import (
    broadcast,
    keep_order,
    load_masked,
    prefetch,
    registers,
    splat,
    store_masked,
    sum_lanes,
    tail,
)
from .dense import ITEMS_PER_THREAD, LONGEST_ITEM, allocate_tables
from .problem import Problem, steps_of
from .tables import Tables, build_tables, find_rows, terms_of
from .weight_gradient import Copies
from .weights import Panels, Weights, locate

SOURCE_BYTES = 2**17  # of one group in a block
MOST_TARGETS = 8192


@cache
def _along_rows(height: int, width: int, source_step: int, target_step: int) -> Callable[..., None]:
    """out[row.other, v] += Σ over terms of  a[row.a + term.a] · b[term.other, v]."""

    def tiles(
        out: Array,
        rows: Array,
        a: Array,
        terms: Array,
        b: Array,
        columns: int,
        bias: Array,
        steps: Shape,
    ) -> None:
        (out_step, b_step, a_ahead, out_ahead), sums, mask = steps, registers(a), rows[0].mask
        a_ahead += terms[len(terms) // 2].a if len(terms) else 0
        for first in range(0, len(rows), height):
            tile = tail(rows, first)
            for r in range(height):
                prefetch(a, tile[r].a + a_ahead)
                prefetch(out, tile[r].other + out_ahead)
                for v in range(width):
                    column = min(v, columns - 1)
                    if len(bias):
                        sums[r * width + v] = broadcast(bias, column)
                    else:
                        sums[r * width + v] = load_masked(
                            out, tile[r].other + column * out_step, target_step, mask
                        )
            for term in terms:
                for r in range(height):
                    cells = load_masked(a, tile[r].a + term.a, source_step, term.mask)
                    for v in range(width):
                        sums[r * width + v] += cells * broadcast(
                            b, term.other + min(v, columns - 1) * b_step
                        )
                    keep_order()
            for r in range(height):
                at = tile[r].other
                for v in range(width):
                    store_masked(
                        out,
                        at + min(v, columns - 1) * out_step,
                        target_step,
                        mask,
                        sums[r * width + v],
                    )

    return callee(tiles)


@cache
def _dot_products(height: int, width: int, source_step: int, _: int) -> Callable[..., None]:
    """The same for dw, where the tables have changed places. Each lane sums its own positions."""

    def tiles(
        out: Array,
        rows: Array,
        a: Array,
        terms: Array,
        b: Array,
        columns: int,
        bias: Array,
        steps: Shape,
    ) -> None:
        (out_step, b_step, a_ahead, b_ahead), sums, mask = steps, registers(a), terms[0].mask
        for first in range(0, len(rows), height):
            tile = tail(rows, first)
            for i in range(height * width):
                sums[i] = splat(a, 0)
            for term in terms:
                prefetch(a, tile[0].a + term.a + a_ahead)
                prefetch(b, term.other + b_ahead)
                for r in range(height):
                    cells = load_masked(a, tile[r].a + term.a, source_step, tile[r].mask)
                    for v in range(width):
                        sums[r * width + v] += cells * load_masked(
                            b, term.other + min(v, columns - 1) * b_step, 1, mask
                        )
                    keep_order()
            for r in range(height):
                for v in range(width):
                    if v < columns:
                        out[tile[r].other + v * out_step] += sum_lanes(sums[r * width + v])

    return callee(tiles)


@cache
def _addresses(
    maker: Callable[..., object], width: int, steps: tuple[int, int], dtype: DType
) -> Array:
    numbers, table = np.empty(0, dtype), np.empty(0, ENTRY)
    example = numbers, table, numbers, table, numbers, 0, numbers, (0, 0, 0, 0)
    return np.array(
        [address(maker(h, width, steps[1], steps[0]), *example) for h in heights(width)]
    )


class ThinBlocking(NamedTuple):
    """What the compiled loop nests know about a layer. A panel is one tile's output channels."""

    tables: Tables
    panels: Panels
    kernels: Array
    cells: int  # in one channel of the source
    positions: int  # in one channel of the target
    column: int  # the offset of one output channel in w
    channel: int  # that of one input channel


def _choose_blocking(p: Problem, maker: Callable[..., object], threads: int) -> ThinBlocking:
    per_group = ceil_div(p.outputs, MOST_VECTORS)
    panels = Panels(
        ceil_div(p.outputs, per_group), per_group, p.groups * per_group, p.inputs, p.outputs, p.taps
    )
    source_steps = p.source_steps
    for_cache = SOURCE_BYTES * p.positions // (p.inputs * source_steps[1] * p.dtype.itemsize)
    for_threads = p.batch * p.positions * panels.total // (ITEMS_PER_THREAD * threads)
    for_signals = LONGEST_ITEM * p.lanes // (p.inputs * p.taps * panels.width)
    rows = max(min(MOST_TARGETS, max(for_cache, 1024), max(for_threads, 256), for_signals), 1)

    shape = (p.batch, p.groups * p.outputs, *[axis.targets for axis in p.axes])
    sample_step, _, *cell_steps = steps_of(shape, channels_last=False)
    column, channel = (
        (p.taps, p.outputs * p.taps) if p.axes[0].backward else (p.inputs * p.taps, p.taps)
    )
    tables = build_tables(
        p.batch,
        p.axes,
        source_steps,
        (sample_step, *cell_steps),
        (channel, 1),
        p.channels_per_block,
        rows,
        lanes=p.lanes,
    )
    kernels = _addresses(maker, panels.width, p.axes[-1].steps, p.dtype)
    return ThinBlocking(tables, panels, kernels, source_steps[1], p.positions, column, channel)


class Thin:
    """The plan of one problem. Call it to fill a flat target from a flat source and contiguous w."""

    def __init__(self, p: Problem, threads: int) -> None:
        self._blocking = b = _choose_blocking(p, _along_rows, useful_threads(threads, p.work))
        self._loop = Loop(_loop_nest, b.tables.blocks * b.panels.total, p.work, threads)

    def __call__(self, target: Array, source: Array, w: Weights, bias: Array) -> None:
        tables = allocate_tables(self._blocking.tables, self._loop.workers)
        self._loop(target, source, w.values, bias, self._blocking, *tables)


class ThinGradient:
    """The plan of one weight gradient. Call it with dw's shape, and flat x and dy."""

    def __init__(self, p: Problem, threads: int) -> None:
        self._blocking = b = _choose_blocking(p, _dot_products, threads=4)  # the same for any count
        self._copies = Copies(_gradient_nest, p, b.tables, b.panels.total, b.tables.blocks, threads)

    def __call__(self, shape: Shape, x: Array, dy: Array) -> Array:
        tables = allocate_tables(self._blocking.tables, self._copies.loop.workers)
        return self._copies(shape, x, dy, self._blocking, *tables)


@callee
def _loop_nest(
    worker: int,
    first: int,
    stop: int,
    target: Array,
    source: Array,
    w: Array,
    bias: Array,
    b: ThinBlocking,
    all_rows: Array,
    all_starts: Array,
) -> None:
    tables, panels, rows, starts = b.tables, b.panels, all_rows[worker], all_starts[worker]
    listed, origin, steps = -1, 0, (b.positions, b.column, *_ahead(b))
    for item in range(first, stop):
        block, panel = divmod(item, panels.total)
        if block != listed:
            listed, (origin, _) = block, find_rows(rows, starts, tables, block)
        group, column, columns = locate(panels, panel)
        out = tail(target, origin + column * b.positions)
        for channel in range(0, panels.inputs, tables.channels):
            channels = min(tables.channels, panels.inputs - channel)
            a = tail(source, (group * panels.inputs + channel) * b.cells)
            weights = tail(w, _first_weight(b, group, column, channel))
            start = bias[column : column if channel else len(bias)]
            for c in range(len(tables.spans)):
                others = (
                    a,
                    tables.terms[terms_of(tables, c, channels)],
                    weights,
                    columns,
                    start,
                    steps,
                )
                multiply(b.kernels, out, rows[starts[c] : starts[c + 1]], others)


@callee
def _gradient_nest(
    worker: int,
    first: int,
    stop: int,
    copies: Array,
    first_block: int,
    blocks: int,
    x: Array,
    dy: Array,
    b: ThinBlocking,
    all_rows: Array,
    all_starts: Array,
) -> None:
    tables, panels, positions, starts = b.tables, b.panels, all_rows[worker], all_starts[worker]
    listed, origin, steps = -1, 0, (b.column, b.positions, *_ahead(b))
    for item in range(first, stop):
        copy, panel = divmod(item, panels.total)
        (group, column, columns), dw = locate(panels, panel), copies[copy]
        dw[column * b.column : (column + columns) * b.column] = 0
        for block in range(copy * blocks // len(copies), (copy + 1) * blocks // len(copies)):
            if block != listed:
                listed, (origin, _) = (
                    block,
                    find_rows(positions, starts, tables, first_block + block),
                )
            upstream = tail(dy, origin + column * b.positions)
            for channel in range(0, panels.inputs, tables.channels):
                channels = min(tables.channels, panels.inputs - channel)
                a = tail(x, (group * panels.inputs + channel) * b.cells)
                out = tail(dw, _first_weight(b, group, column, channel))
                for c in range(len(tables.spans)):
                    its_positions = positions[starts[c] : starts[c + 1]]
                    if len(its_positions):
                        others = a, its_positions, upstream, columns, dw[:0], steps
                        multiply(
                            b.kernels, out, tables.terms[terms_of(tables, c, channels)], others
                        )


@inline
def _first_weight(b: ThinBlocking, group: int, column: int, channel: int) -> int:
    in_group = (column - group * b.panels.outputs) * b.column + channel * b.channel
    return group * b.panels.outputs * b.panels.inputs * b.panels.taps + in_group


@inline
def _ahead(b: ThinBlocking) -> tuple[int, int]:
    """Return how far on the next item lies, in the source and the target, to prefetch it."""
    if b.panels.total > b.panels.per_group:
        return b.panels.inputs * b.cells, b.panels.width * b.positions
    return b.tables.most_rows, b.tables.most_rows
