"""`apply_filter` on a photo or a signal, with no copy of the whole array.

Each thread copies a block of the data, with its border, into a workspace, and filters it there.

With one channel, the microkernel would load a vector for every multiplication. Here a tile is
`HEIGHT` neighbouring rows, which read nearly the same cells. At the next tap down, each row needs
the vector that the row below it has just used. So the vectors move up through the registers, and
each tap loads only one. A pass along a row works in the same way, once the row is folded into short
lines that lie below each other.
"""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array, DType
from convref.filtering.separable import joint_shape
from convref.geometry import Pads, Shape, ceil_div

from ..simd.host import REGISTERS, lane_count
from ..simd.jit import callee, inline, routine
from ..simd.memory import aligned_empty, round_up
from ..simd.team import Loop
from ..simd.vectors import (
    broadcast,
    lanes,
    load,
    offset,
    prefetch,
    registers,
    splat,
    store,
    store_first,
)
from .images import Box, Image, as_image, read_box
from .memory_orders import Layout, flat_view

HEIGHT = REGISTERS * 3 // 8  # the accumulators of a tile. As many registers again hold its cells.
BLOCK_ROWS = 24
COLUMN_MAJOR_BLOCK_ROWS = 360  # so that each column is a run of several cache lines
BLOCK_WIDTH = 2**13
BLOCK_NUMBERS = 2**17
MAX_WORKSPACE_NUMBERS = 2**21
OVERHEAD_PER_VECTOR = 24  # the work for a vector of the result beyond its terms, in instructions
DTYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))


class Plan(NamedTuple):
    """A filter on (samples, rows, columns, channels). A width counts numbers, and not pixels.

    Attributes:
        pitch: The numbers from one row of the workspace to the next.
        is_separable: Whether the kernel comes as two factors: a column, and then a row.
    """

    image: Image
    block_rows: int
    block_width: int
    pitch: int
    is_separable: bool


class Taps(NamedTuple):
    """A pass's weights: tap k is `k // columns` rows down, and `k % columns * step` along."""

    weights: Array
    columns: int
    step: int


def filter_into(
    result: Array, data: Array, kernels: list[Array], border: Pads, mode: str, threads: int
) -> bool:
    """Do what `Backend.filter_into` says, for up to two neighbouring axes."""
    is_readable = data.flags.aligned and data.dtype in DTYPES
    if not is_readable or result.dtype == np.float16:
        return False
    kernel_shape = joint_shape(kernels)
    is_separable = len(kernels) > 1
    memory, layout = flat_view(data)
    planned = _plan(
        layout, kernel_shape, border, mode, data.dtype, result.dtype, is_separable, threads
    )
    if planned is None:
        return False
    loop, plan, workspace_size = planned
    workspaces = aligned_empty((loop.workers, workspace_size), result.dtype)
    # Tiles read past their block, for lanes that they drop. Stale numbers there could be subnormal,
    # which is slow.
    workspaces.fill(0)
    loop((result.ravel(), memory, kernels[0].ravel(), kernels[-1].ravel(), workspaces), plan)
    return True


@lru_cache(maxsize=64)
def _plan(
    layout: Layout,
    kernel_shape: Shape,
    border: Pads,
    mode: str,
    data_dtype: DType,
    dtype: DType,
    is_separable: bool,
    threads: int,
) -> tuple[Loop, Plan, int] | None:
    """Return the loop, its plan and a workspace's size, or None if the shapes do not suit.

    A `Loop` is compiled for one set of dtypes, so `data_dtype` is part of the cache's key.
    """
    image = as_image(layout, kernel_shape, border, mode)
    if image is None:
        return None
    samples = image.samples
    rows = image.rows
    columns = image.columns
    channels = image.channels

    n = lane_count(dtype.itemsize)
    result_width = columns.positions * channels
    folded_tile = HEIGHT * n * channels  # the numbers that one tile covers in a pass along a row
    least_rows = COLUMN_MAJOR_BLOCK_ROWS if image.is_column_major else BLOCK_ROWS
    block_rows = min(round_up(max(least_rows, 2 * rows.taps), HEIGHT), rows.positions)
    block_width = min(BLOCK_NUMBERS // block_rows, BLOCK_WIDTH)
    block_width = max(block_width, 4 * columns.taps * channels)  # or it would be mostly border
    block_width = round_up(min(block_width, result_width), folded_tile)
    # An odd number of vectors, so that neighbouring rows fall in different sets of the cache.
    pitch = round_up(block_width + (columns.taps - 1) * channels, n) | n
    spare_columns = n * (block_rows + rows.taps)  # for `read_box`
    workspace_size = _workspace_size(block_rows, rows.taps, pitch) + spare_columns
    if workspace_size > MAX_WORKSPACE_NUMBERS:
        return None
    narrowest_block = (block_rows + rows.taps) * folded_tile
    if narrowest_block > 8 * prod(layout.shape) + 2**16:
        return None  # the block would be far larger than the data

    blocks = samples * ceil_div(rows.positions, block_rows) * ceil_div(result_width, block_width)
    terms = rows.taps + columns.taps if is_separable else rows.taps * columns.taps
    work = samples * rows.positions * result_width * (terms + OVERHEAD_PER_VECTOR) // n
    plan = Plan(image, block_rows, block_width, pitch, is_separable)
    return Loop(_filter_blocks, blocks, work, threads), plan, workspace_size


def _workspace_size(block_rows: int, taps: int, pitch: int) -> int:
    """Count a block with its border, a tile that reads past it, and a tile between two passes."""
    if taps == 1:
        return (block_rows + 1) * pitch  # a pass along the rows reads only a little past the last
    return (block_rows + taps + 2 * HEIGHT) * pitch


@callee
def _filter_blocks(worker: int, first: int, stop: int, operands: Any, plan: Plan) -> None:
    y, x, first_pass, last_pass, workspaces = operands
    rows = plan.image.rows
    columns = plan.image.columns
    channels = plan.image.channels
    pitch = plan.pitch
    result_width = columns.positions * channels
    border_width = (columns.taps - 1) * channels
    cells = workspaces[worker]
    between_passes = offset(cells, (plan.block_rows + rows.taps + HEIGHT) * pitch)
    for item in range(first, stop):
        band, strip = divmod(item, ceil_div(result_width, plan.block_width))
        sample, band = divmod(band, ceil_div(rows.positions, plan.block_rows))
        top = band * plan.block_rows
        left = strip * plan.block_width
        height = min(plan.block_rows, rows.positions - top)
        width = min(plan.block_width, result_width - left)
        cells_width = width + border_width

        box = Box(sample, top, left, height + rows.taps - 1, cells_width)
        read_box(cells, pitch, x, plan.image, box)

        for r in range(0, height, HEIGHT):
            out = offset(y, (sample * rows.positions + top + r) * result_width + left)
            tile = offset(cells, r * pitch)
            count = min(HEIGHT, height - r)
            if rows.taps == 1:
                _along_rows(out, count, width, tile, first_pass, plan)
            elif plan.is_separable:
                taps = Taps(first_pass, 1, 0)
                _slide(between_passes, pitch, count * pitch, cells_width, tile, pitch, taps)
                _along_rows(out, count, width, between_passes, last_pass, plan)
            else:
                taps = Taps(first_pass, columns.taps, channels)
                _slide(out, result_width, count * result_width, width, tile, pitch, taps)


@inline
def _along_rows(out: Array, count: int, width: int, cells: Array, w: Array, plan: Plan) -> None:
    """Filter `count` rows along their length. Each is folded into lines of `lanes` pixels."""
    line = lanes(out) * plan.image.channels
    taps = Taps(w, lanes(out), plan.image.channels)
    result_width = plan.image.columns.positions * plan.image.channels
    for r in range(count):
        for start in range(0, width, HEIGHT * line):
            results = offset(out, r * result_width + start)
            tile = offset(cells, r * plan.pitch + start)
            _slide(results, line, width - start, line, tile, line, taps)


@routine
def _slide(
    out: Array, out_pitch: int, end: int, width: int, cells: Array, pitch: int, taps: Taps
) -> None:
    """Compute `HEIGHT` rows of `width` results. Store only those that come before `out[end]`."""
    sums = registers(cells)
    window = registers(cells)
    is_folded = width == pitch
    ahead = 2 * HEIGHT * out_pitch if is_folded else 4 * lanes(out)  # results that are due soon
    for c in range(0, width, lanes(cells)):
        for r in range(HEIGHT):
            sums[r] = splat(cells, 0)
        for column in range(min(taps.columns, len(taps.weights))):
            at = c + column * taps.step
            for r in range(1, HEIGHT):  # one register too low, since each tap first moves them up
                window[r] = load(cells, at)
                at += pitch
            k = column
            while k < len(taps.weights):
                weight = broadcast(taps.weights, k)
                for r in range(HEIGHT):
                    window[r] = window[r + 1] if r + 1 < HEIGHT else load(cells, at)
                    sums[r] += weight * window[r]
                k += taps.columns
                at += pitch
        is_whole = c + lanes(out) <= min(width, end - (HEIGHT - 1) * out_pitch)
        for r in range(HEIGHT):
            at = r * out_pitch + c
            prefetch(out, at + ahead)
            if is_whole:
                store(out, at, sums[r])
            else:
                store_first(out, at, min(width - c, end - at), sums[r])
