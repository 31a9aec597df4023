"""Cutting a layer into blocks that fit the cache, and choosing its microkernels."""

from typing import NamedTuple

import numpy as np

from convref.dtypes import Array, DType

from ..simd.jit import inline
from ..simd.memory import aligned_empty
from ..simd.microkernel import ENTRY, compile_heights, microkernel
from ..simd.team import useful_threads
from .problem import Problem
from .tables import Tables, build_tables
from .thin import along_rows, dot_products
from .weights import Panels, cut_into_panels

SOURCE_BYTES = 2**18  # that a block reads, so that they stay in cache
MOST_ROWS, ROWS_OF_DW, MOST_THIN = 768, 512, 8192  # in a block, likewise for its buffer and table
ITEMS_PER_THREAD = 4  # so that the threads can end together
LONGEST_ITEM = 20_000_000  # multiply-adds of vectors; Ctrl-C waits for an item to end


class Blocking(NamedTuple):
    """What the compiled loop nests know about a layer."""

    tables: Tables
    panels: Panels
    kernels: Array  # the microkernel's address for each height of tile
    channel_step: int  # the offset of one channel in the source
    column_step: int  # that of one output channel, if it goes lane by lane, and otherwise 0
    channels: int  # of the target
    plane: int  # the offset of one of those
    in_place: bool  # whether the rows index the target itself, and not a buffer
    panel_by_panel: bool  # whether all blocks meet one panel before the next, for large weights
    thin: tuple[int, int, int]  # `plane`, and how far on the next item's source and target lie


def choose_blocking(p: Problem, threads: int, for_dw: bool = False) -> Blocking:
    """Build the tables, and compile the microkernels that they need."""
    panels, (sample, channel_step, *_) = cut_into_panels(p), p.source_steps
    is_full, lane_by_lane = panels.outputs % panels.width == 0, p.method == "lane by lane"
    if p.method == "rows":
        maker, in_place = dot_products if for_dw else along_rows, True
        kernels = compile_heights(maker, p.dtype, panels.width, *p.axes[-1].steps)
    else:
        in_place = p.target_last and (is_full or not for_dw)  # no load of dy may pass its end
        width = panels.width // p.lanes
        kernels = compile_heights(microkernel, p.dtype, width, is_full, lane_by_lane)
    most_rows = _rows_per_block(p, panels, threads, for_dw)
    tables = build_tables(p, panels.width, in_place, most_rows, for_dw)

    plane = 1 if p.target_last else p.positions
    ahead = (p.inputs * channel_step, panels.width * plane)
    thin = plane, *(ahead if p.groups > 1 else (tables.most_rows, tables.most_rows))
    weights = panels.total * panels.width * p.inputs * p.taps
    large_weights = p.method != "rows" and 2 * weights > p.batch * sample
    offsets = channel_step, int(lane_by_lane), p.groups * p.outputs, plane
    return Blocking(tables, panels, kernels, *offsets, in_place, large_weights, thin)


def _rows_per_block(p: Problem, panels: Panels, threads: int, for_dw: bool) -> int:
    """A block fits the cache and leaves work for every thread, but repays listing its rows."""
    # The blocks of dw set the order of its sums, so they must not depend on the threads.
    threads = 4 if for_dw else useful_threads(threads, p.work)
    items = ITEMS_PER_THREAD * threads if threads > 1 else 1
    for_threads = p.batch * p.positions * panels.total // items
    for_cache = SOURCE_BYTES * p.positions // (p.source_steps[0] * p.dtype.itemsize)
    if p.method == "rows":  # whose items read one group each
        rows = min(MOST_THIN, max(for_cache * p.groups // 2, 1024), max(for_threads, 256))
    elif for_dw:
        rows = ROWS_OF_DW
    else:
        rows = min(MOST_ROWS * min(p.phases, 4), max(for_cache, 192), max(for_threads, 48))
    return max(min(rows, LONGEST_ITEM * p.lanes // (p.inputs * p.taps * panels.width)), 1)


class Room(NamedTuple):
    """Each thread's scratch."""

    numbers: Array  # one block of a panel's weights, and then the buffer
    rows: Array
    starts: Array  # where each class of rows starts


def make_room(plan: Blocking, workers: int, dtype: DType) -> Room:
    """Allocate the scratch of one call."""
    rows, terms = plan.tables.most_rows, plan.tables.channels * plan.panels.taps
    return Room(
        aligned_empty((workers, (terms + rows * (not plan.in_place)) * plan.panels.width), dtype),
        np.empty((workers, 2 * rows + 1), ENTRY),
        np.empty((workers, len(plan.tables.spans) + 16), np.int64),  # 16 keeps the threads apart
    )


@inline
def channels_first(plan: Blocking, origin: int, row: int, column: int) -> int:
    """Return the offset in a channels-first target of one number in a block's buffer."""
    sample, position = divmod(origin // plan.panels.width + row, plan.plane)
    return (sample * plan.channels + column) * plan.plane + position
