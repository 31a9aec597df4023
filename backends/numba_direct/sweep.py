"""The loop nest of the forward pass and of the input gradient, which differ only in their tables.

    for each band of the grid               its packed input stays in the level 2 cache
        for each group                      pack the group's input channels
            for each block of channels      its weights stay in the level 1 or 2 cache
                for each tile of the band   its sums stay in registers

Each output is summed in one fixed order, so the result does not depend on the threads.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from convref import Geometry
from convref.dtypes import Array

from .grid import Placement, lay_out
from .host import LEVEL_2_BYTES, lane_count
from .jit import inline, kernel
from .memory import CACHE_LINE, first_aligned, flat_input
from .packing import clear, copy, find_runs, gather, runs_shape
from .schedule import claim, cut, run_on_threads, useful_threads
from .tiles import SUMS, Tile, choose_tile, weighted_sums
from .vectors import lanes, tail

PACKED_BYTES = LEVEL_2_BYTES // 2  # a band's input; the rest is for weights and results
LONGEST_BAND = 4096  # with few channels, this keeps a band in the level 1 cache


class Sweep(NamedTuple):
    """All that the loop nest needs to know about one geometry."""

    source: Placement
    target: Placement
    groups: int
    inputs: int  # source channels in a group
    outputs: int  # target channels in a group
    length: int  # of the grid
    band: int  # target indices per band
    lowest: int  # a band's source starts this far from its target
    pitch: int  # the length of one packed channel
    w_pitch: int  # from one target channel's weights to the next one's
    w_offsets: Array  # (terms,)  each term's weight
    x_offsets: Array  # (terms,)  each term's place in the packed source
    first_terms: Array  # (target phases + 1,)  where each phase's terms begin


def convolve(x: Array, w: Array, bias: Array | None, geometry: Geometry, threads: int) -> Array:
    """x (N, C, *input_size), w (O, I, *kernel_size), bias (O,) -> y (N, O, *output_size)."""
    y = np.empty(geometry.y_shape, x.dtype)
    bias = np.zeros(geometry.out_channels, x.dtype) if bias is None else bias
    _run(y, x, w, bias, _plan(geometry, x.itemsize, threads, backward=False))
    return y


def input_gradient(dy: Array, w: Array, geometry: Geometry, threads: int) -> Array:
    """dy (N, O, *output_size), w (O, I, *kernel_size) -> dx (N, C, *input_size)."""
    plan = _plan(geometry, dy.itemsize, threads, backward=True)
    every_phase_is_read = len(plan.sweep.target.origins) == prod(geometry.stride)
    dx = (np.empty if every_phase_is_read else np.zeros)(geometry.x_shape, dy.dtype)
    _run(dx, dy, w, np.zeros(geometry.in_channels, dy.dtype), plan)
    return dx


class _Plan(NamedTuple):
    sweep: Sweep
    tile: Tile
    threads: int
    cuts: Array
    scratch: int
    source_runs: tuple[int, ...]
    target_runs: tuple[int, ...]


@lru_cache(maxsize=128)
def _plan(geometry: Geometry, itemsize: int, threads: int, backward: bool) -> _Plan:
    grid, vector = lay_out(geometry, backward), lane_count(itemsize)
    taps, phases = len(grid.offset), len(grid.source.origins)
    inputs, outputs = geometry.group_in_channels, geometry.group_out_channels
    w_pitch, w_step = inputs * taps, taps
    if backward:
        inputs, outputs, w_pitch, w_step = outputs, inputs, w_step, w_pitch
    tile = choose_tile(outputs, most_columns=8)

    # A band is as long as fits the cache, but not so short that packing its halo dominates.
    fits = min(PACKED_BYTES // (inputs * phases * itemsize) - grid.halo, LONGEST_BAND)
    width = len(tile[1]) * vector
    bands = -(-grid.length // max(fits, 2 * grid.halo, width))
    band = min(-(-grid.length // (bands * width)) * width, grid.length)
    pitch = band + grid.halo
    if pitch > vector:
        pitch = (-(-pitch // vector) | 1) * vector  # an odd multiple spreads over the cache's sets

    # One term for each (source channel, tap). Backward, a tap serves only one target phase.
    channel, tap = np.divmod(np.arange(inputs * taps), taps)
    target_phase = grid.phase[tap] * backward
    order = np.argsort(target_phase, kind="stable")
    channel, tap = channel[order], tap[order]
    source_phase = grid.phase[tap] * (not backward)
    sweep = Sweep(
        *(grid.source, grid.target, geometry.groups, inputs, outputs),
        *(grid.length, band, grid.lowest, pitch, w_pitch),
        w_offsets=channel * w_step + tap,
        x_offsets=(channel * phases + source_phase) * pitch + grid.offset[tap],
        first_terms=np.r_[0, np.cumsum(np.bincount(target_phase))],
    )

    # Room for one tile's results, the packed source, and the last tile's reads past its end.
    scratch = SUMS * vector + inputs * phases * pitch + width + CACHE_LINE
    items = -(-grid.length // band) * geometry.groups * -(-outputs // len(tile[0]))
    work = -(-grid.length // vector) * geometry.groups * outputs * (inputs * taps + 8)
    source_bytes = prod(geometry.y_shape if backward else geometry.x_shape) * itemsize
    threads = min(useful_threads(threads, work, scratch * itemsize, source_bytes), items)
    runs = runs_shape(grid.source, pitch), runs_shape(grid.target, band)
    return _Plan(sweep, tile, threads, cut(items, threads), scratch, *runs)


def _run(target: Array, source: Array, w: Array, bias: Array, plan: _Plan) -> None:
    arrays = target.reshape(-1), flat_input(source), flat_input(w), flat_input(bias)

    def work(counter: Array) -> None:
        scratch = np.empty(plan.scratch, target.dtype)
        runs = np.empty(plan.source_runs, np.int64), np.empty(plan.target_runs, np.int64)
        _sweep_bands(*arrays, plan.sweep, plan.tile, plan.cuts, counter, scratch, *runs)

    run_on_threads(work, plan.threads)


@kernel
def _sweep_bands(
    target: Array,
    source: Array,
    w: Array,
    bias: Array,
    sweep: Sweep,
    tile: Tile,
    cuts: Array,
    counter: Array,
    scratch: Array,
    source_runs: Array,
    target_runs: Array,
) -> None:
    """Claim (band, group, block) items until none is left. Pack only what is not packed yet."""
    results = tail(scratch, first_aligned(scratch))
    packed = tail(results, SUMS * lanes(w))
    height = len(tile[0])
    blocks = -(-sweep.outputs // height)
    packed_band, packed_group = -1, -1
    while True:
        piece = claim(counter)
        if piece >= len(cuts) - 1:
            return
        for item in range(cuts[piece], cuts[piece + 1]):
            band, rest = divmod(item, sweep.groups * blocks)
            group, block = divmod(rest, blocks)
            if band != packed_band:
                start = band * sweep.band
                first = start + sweep.lowest
                find_runs(target_runs, sweep.target, start, min(start + sweep.band, sweep.length))
                find_runs(source_runs, sweep.source, first, first + sweep.pitch)
                clear(packed)
            if band != packed_band or group != packed_group:
                inputs = sweep.inputs
                gather(
                    packed, sweep.pitch, source, sweep.source, source_runs, group * inputs, inputs
                )
            packed_band, packed_group = band, group

            rows = min(height, sweep.outputs - block * height)
            channel = group * sweep.outputs + block * height
            weights = tail(w, group * (len(w) // sweep.groups) + block * height * sweep.w_pitch)
            planes = tail(target, channel * sweep.target.plane)
            length = min(sweep.band, sweep.length - band * sweep.band)
            biases = tail(bias, channel)
            for phase in range(len(target_runs)):
                runs = target_runs[phase]
                _sweep_tiles(
                    planes, runs, packed, weights, biases, results, sweep, tile, phase, rows, length
                )


@inline
def _sweep_tiles(
    planes: Array,
    runs: Array,
    packed: Array,
    w: Array,
    bias: Array,
    results: Array,
    sweep: Sweep,
    tile: Tile,
    phase: int,
    rows: int,
    length: int,
) -> None:
    """Fill a band's target runs. A tile is computed when a run reaches it, so gaps are skipped."""
    first, last = sweep.first_terms[phase], sweep.first_terms[phase + 1]
    w_offsets, x_offsets = sweep.w_offsets[first:last], sweep.x_offsets[first:last]
    step, plane = sweep.target.strides[-1], sweep.target.plane
    tile_start = tile_width = 0
    for run in range(len(runs)):
        index, cell, left = runs[run, 0], runs[run, 1], runs[run, 2]
        if left == 0:
            break
        while left > 0:
            if index >= tile_start + tile_width:
                tile_start, tile_width = index, len(tile[1]) * lanes(w)
                terms = (w, sweep.w_pitch, w_offsets, tail(packed, index), x_offsets)
                if 2 * (length - index) > tile_width:
                    weighted_sums(results, tile, rows, bias, *terms)
                else:  # the band's last few positions: one column at a time wastes less
                    weighted_sums(results, (tile[0], (0,)), rows, bias, *terms)
                    tile_width = lanes(w)
            count = min(left, tile_start + tile_width - index)
            for r in range(rows):
                sums = tail(results, r * tile_width + index - tile_start)
                copy(tail(planes, r * plane + cell), step, sums, 1, count)
            index, cell, left = index + count, cell + count * step, left - count
