"""The loop nest of the forward pass and of the input gradient, which differ only in their tables.

    for each band of the grid               its packed input stays in the level 2 cache
        for each group                      pack the group's input channels
            for each block of channels      its weights stay in the level 1 or 2 cache
                for each tile of the band   its sums stay in registers
                copy the block's results out, without the gaps

Each output is summed in one fixed order, so the result does not depend on the threads.
"""

import numpy as np

from convref import Geometry
from convref.backend import PreparedKernel
from convref.dtypes import Array
from convref.geometry import ceil_div

from . import depthwise
from .blocking import Needs, Sweep, plan_sweep
from .grid import reads_every_phase
from .jit import compiled_for, inline, kernel
from .memory import first_aligned, flat_input
from .packing import clear, find_runs, gather, scatter
from .schedule import claim, run_on_threads
from .tiles import Tile, weighted_sums
from .vectors import lanes, tail


def prepare(w: Array, bias: Array | None, threads: int) -> PreparedKernel:
    """Return the forward pass for w (O, I, *kernel_size), which is read where it lies."""
    weights = flat_input(w), flat_input(np.zeros(len(w), w.dtype) if bias is None else bias)

    def convolve(x: Array, geometry: Geometry) -> Array:
        if depthwise.covers(geometry):
            return depthwise.convolve(x, *weights, geometry, threads)
        y = np.empty(geometry.y_shape, x.dtype)
        _run(y, x, *weights, *plan_sweep(geometry, x.itemsize, threads, False))
        return y

    return convolve


def input_gradient(dy: Array, w: Array, geometry: Geometry, threads: int) -> Array:
    """dy (N, O, *output_size), w (O, I, *kernel_size) -> dx (N, C, *input_size)."""
    if depthwise.covers(geometry):
        return depthwise.input_gradient(dy, w, geometry, threads)
    sweep, needs = plan_sweep(geometry, dy.itemsize, threads, True)
    new = np.empty if reads_every_phase(geometry, sweep.target) else np.zeros
    dx, no_bias = new(geometry.x_shape, dy.dtype), np.zeros(geometry.in_channels, dy.dtype)
    _run(dx, dy, flat_input(w), flat_input(no_bias), sweep, needs)
    return dx


def _run(target: Array, source: Array, w: Array, bias: Array, sweep: Sweep, needs: Needs) -> None:
    shared = target.ravel(), flat_input(source), w, bias, sweep, needs.tile

    def work(counter: Array) -> None:
        arguments = *shared, counter, *needs.allocate(w)
        compiled_for(_sweep_bands, (w.itemsize, needs.tile), arguments)(*arguments)

    run_on_threads(work, needs.threads)


@kernel
def _sweep_bands(
    target: Array,
    source: Array,
    w: Array,
    bias: Array,
    sweep: Sweep,
    tile: Tile,
    counter: Array,
    scratch: Array,
    source_runs: Array,
    target_runs: Array,
) -> None:
    """Claim (band, group, block) items until none is left. Pack only what is not packed yet."""
    inputs, outputs, height = sweep.inputs, sweep.outputs, len(tile[0])
    results = tail(scratch, first_aligned(scratch))
    packed = tail(results, height * sweep.results_pitch)
    blocks = ceil_div(outputs, height)
    packed_band, packed_group = -1, -1
    while True:
        piece = claim(counter)
        if piece >= len(sweep.cuts) - 1:
            return
        for item in range(sweep.cuts[piece], sweep.cuts[piece + 1]):
            band, rest = divmod(item, sweep.groups * blocks)
            group, block = divmod(rest, blocks)
            start = band * sweep.band
            length = min(sweep.band, sweep.length - start)
            if band != packed_band:
                find_runs(target_runs, sweep.target, start, length)
                find_runs(source_runs, sweep.source, start + sweep.lowest, sweep.pitch)
                clear(packed)
            if band != packed_band or group != packed_group:
                first = group * inputs
                gather(packed, sweep.pitch, source, sweep.source, source_runs, first, inputs)
            packed_band, packed_group = band, group

            rows = min(height, outputs - block * height)
            first = group * outputs + block * height
            weights = tail(w, group * (len(w) // sweep.groups) + block * height * sweep.w_pitch)
            biases = tail(bias, first)
            for phase in range(len(target_runs)):
                runs = target_runs[phase]
                _cover(results, runs, length, packed, weights, biases, rows, phase, sweep, tile)
                scatter(results, sweep.results_pitch, target, sweep.target, runs, first, rows)


@inline
def _cover(
    results: Array,
    runs: Array,
    length: int,
    packed: Array,
    w: Array,
    bias: Array,
    rows: int,
    phase: int,
    sweep: Sweep,
    tile: Tile,
) -> None:
    """Cover one phase's target runs with tiles, and skip the gaps that no tile reaches into."""
    first, last = sweep.first_terms[phase], sweep.first_terms[phase + 1]
    w_offsets, x_offsets = sweep.w_offsets[first:last], sweep.x_offsets[first:last]
    columns, narrow = len(tile[1]), (tile[0], (0, 1))
    index = 0
    for run in range(len(runs)):
        start, count = runs[run, 0], runs[run, 2]
        if count == 0:
            break
        index = max(index, start)
        while index < start + count:
            sums = tail(results, index)
            terms = (w, sweep.w_pitch, w_offsets, tail(packed, index), x_offsets)
            vectors_left = ceil_div(length - index, lanes(w))
            if vectors_left <= 2 or vectors_left == columns + 1:  # end without a near-empty tile
                weighted_sums(sums, sweep.results_pitch, narrow, rows, bias, *terms)
                index += 2 * lanes(w)
            else:
                weighted_sums(sums, sweep.results_pitch, tile, rows, bias, *terms)
                index += columns * lanes(w)
