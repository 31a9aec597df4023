"""The loop nest around the microkernel, for y and for dx. Vectors run along the output channels.

    for each block of targets and panel of output channels    one item of work, for any thread
        for each block of input channels                      its weights stay in level 2 cache
            for each class of targets                         they have the same taps
                for each tile of that class                   its sums stay in registers

Channels-last results go straight to their place. Others are transposed from a small buffer.
"""

from math import gcd
from typing import NamedTuple

import numpy as np

from convref.dtypes import Array

from ..simd.jit import callee, inline
from ..simd.memory import aligned_empty, copy_matrix
from ..simd.microkernel import ENTRY, addresses, multiply
from ..simd.team import Loop, useful_threads
from ..simd.vectors import tail
from .problem import Problem, steps_of
from .tables import Tables, build_tables, find_rows, terms_of
from .weights import Panels, Weights, cut_into_panels, locate, pack_panel

MOST_ROWS = 768  # in a block, so that its buffer stays in cache
SOURCE_BYTES = 2**18  # that a block reads, for the same reason
FEWEST_ROWS = 48
RUN = 16
ITEMS_PER_THREAD = 4  # so that the threads can end together
LONGEST_ITEM = 20_000_000  # multiply-adds of vectors


class Blocking(NamedTuple):
    """What the compiled loop nests know about a layer.

    Attributes:
        kernels: The microkernel's address for each height of tile.
        channel_step: The offset of one channel in the source.
        column_step: That of one output channel, in a depthwise layer, and otherwise 0.
        channels: The target's channels.
        positions: The targets in one channel of one sample.
        is_last: Whether the target is channels last.
        in_place: Whether the rows index the target itself, and not a buffer.
        panel_by_panel: Whether all blocks meet one panel before the next, for large weights.
    """

    tables: Tables
    panels: Panels
    kernels: Array
    channel_step: int
    column_step: int
    channels: int
    positions: int
    is_last: bool
    in_place: bool
    panel_by_panel: bool


def choose_blocking(p: Problem, most_rows: int, in_place: bool) -> Blocking:
    """Build the tables, and compile the microkernels that they need."""
    panels, lane_by_lane = cut_into_panels(p), p.method == "lane by lane"
    shape = (
        p.batch,
        p.groups * p.outputs if in_place else panels.width,
        *[a.targets for a in p.axes],
    )
    sample_step, _, *cell_steps = steps_of(shape, channels_last=True)
    weight_steps, source_steps = (p.taps * panels.width, panels.width), p.source_steps
    tables = build_tables(
        p.batch,
        p.axes,
        source_steps,
        (sample_step, *cell_steps),
        weight_steps,
        p.channels_per_block,
        most_rows,
        run=gcd(p.inputs, p.channels_per_block, RUN) if p.source_last else 1,
    )
    kernels = addresses(
        p.dtype, panels.width // p.lanes, panels.outputs % panels.width == 0, lane_by_lane
    )
    has_more_weights = (
        2 * panels.total * panels.width * p.inputs * p.taps > p.batch * source_steps[0]
    )
    return Blocking(
        tables,
        panels,
        kernels,
        source_steps[1],
        int(lane_by_lane),
        p.groups * p.outputs,
        p.positions,
        p.target_last,
        in_place,
        has_more_weights,
    )


def allocate_tables(tables: Tables, workers: int) -> tuple[Array, Array]:
    """Return room for each thread's rows, and for where each class of them starts."""
    rows = np.empty((workers, 2 * tables.most_rows + 1), ENTRY)
    return rows, np.empty((workers, len(tables.spans) + 16), np.int64)


class Dense:
    """The plan of one problem. Call it to fill a flat target from a flat source."""

    def __init__(self, p: Problem, threads: int) -> None:
        panels, phases = cut_into_panels(p), p.phases
        items = (
            ITEMS_PER_THREAD * threads if (threads := useful_threads(threads, p.work)) > 1 else 1
        )
        for_threads = p.batch * p.positions * panels.total // items
        for_cache = SOURCE_BYTES * p.positions // (p.source_steps[0] * p.dtype.itemsize)
        rows = max(
            min(MOST_ROWS * min(phases, 4), for_threads, max(for_cache, 4 * FEWEST_ROWS)),
            FEWEST_ROWS,
        )
        rows = max(min(rows, LONGEST_ITEM * p.lanes // (p.inputs * p.taps * panels.width)), 1)
        self._blocking = b = choose_blocking(p, rows, in_place=p.target_last)
        self._loop = Loop(_loop_nest, b.tables.blocks * panels.total, p.work, threads)
        self._scratch = (
            b.tables.most_rows * (not b.in_place) + b.tables.channels * p.taps
        ) * panels.width

    def __call__(self, target: Array, source: Array, w: Weights, bias: Array) -> None:
        workers = self._loop.workers
        scratch = aligned_empty((workers, self._scratch), source.dtype)
        tables = allocate_tables(self._blocking.tables, workers)
        self._loop(target, source, w, bias, self._blocking, scratch, *tables)


@callee
def _loop_nest(
    worker: int,
    first: int,
    stop: int,
    target: Array,
    source: Array,
    w: Weights,
    bias: Array,
    b: Blocking,
    scratch: Array,
    all_rows: Array,
    all_starts: Array,
) -> None:
    tables, panels, rows, starts = b.tables, b.panels, all_rows[worker], all_starts[worker]
    per_channel = panels.taps * panels.width
    packed, buffer = scratch[worker], tail(scratch[worker], tables.channels * per_channel)
    listed, packed_at, origin, size = -1, -1, 0, 0
    for item in range(first, stop):
        block, panel = divmod(item, panels.total)
        if b.panel_by_panel:
            panel, block = divmod(item, tables.blocks)
        if block != listed:
            listed, (origin, size) = block, find_rows(rows, starts, tables, block)
        group, column, columns = locate(panels, panel)
        out = tail(target, origin + column) if b.in_place else buffer

        for channel in range(0, panels.inputs, tables.channels):
            channels = min(tables.channels, panels.inputs - channel)
            a = tail(
                source, (group * panels.inputs + channel) * b.channel_step + column * b.column_step
            )
            at, weights, upcoming = (
                (panel * panels.inputs + channel) * per_channel,
                packed,
                packed[:0],
            )
            if w.is_packed:
                weights = tail(w.values, at)
                if b.panel_by_panel:  # the next weights are seldom in cache
                    upcoming = weights[channels * per_channel :][: channels * per_channel]
            elif at != packed_at:
                pack_panel(packed, w, panels, panel, channel, channels)
                packed_at = at
            start = bias[column : column if channel else len(bias)]  # later blocks add to `out`
            for c in range(len(tables.spans)):
                terms, its_rows = (
                    tables.terms[terms_of(tables, c, channels)],
                    rows[starts[c] : starts[c + 1]],
                )
                fetched = upcoming if 3 * len(its_rows) > size else packed[:0]
                multiply(b.kernels, out, its_rows, (a, terms, weights, columns, start, fetched))

        if not b.in_place:
            for done in range(0, size, b.positions):
                planes, count = (
                    tail(target, channels_first(b, origin, done, column)),
                    min(size, b.positions),
                )
                copy_matrix(
                    planes,
                    b.positions,
                    tail(buffer, done * panels.width),
                    1,
                    panels.width,
                    columns,
                    count,
                )


@inline
def channels_first(b: Blocking, origin: int, row: int, column: int) -> int:
    """Return the offset in a channels-first target of one number in a block's buffer."""
    sample, position = divmod(origin // b.panels.width + row, b.positions)
    return (sample * b.channels + column) * b.positions + position
