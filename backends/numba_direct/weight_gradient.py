"""The weight and bias gradients: dot products of dy with shifted stretches of the packed input.

    for each chunk of the grid                      a thread sums it into its own copy of dw
        for each band of the chunk
            for each block of x and of dy channels  both are packed, for the level 2 cache
                for each few rows of dy             they stay in the level 1 cache
                    for each few terms              their sums stay in registers

The chunks depend on the geometry alone, so the result does not depend on the threads.
"""

from math import prod

import numpy as np

from convref import Geometry
from convref.dtypes import Array
from convref.geometry import ceil_div

from ..chunks import add_padding
from ..numpy_im2col import im2col
from . import sweep
from .blocking import COPY_COST, Blocks, plan_blocks
from .host import lane_count
from .jit import inline, kernel
from .memory import first_aligned, flat_input, load_up_to
from .packing import clear, find_runs, gather
from .schedule import claim, guided_schedule, run_on_threads, useful_threads
from .tiles import Tile, dot_products
from .vectors import lanes, splat, sum_lanes, tail


def weight_gradient(x: Array, dy: Array, geometry: Geometry, threads: int) -> Array:
    """x (N, C, *input_size), dy (N, O, *output_size) -> dw (O, I, *kernel_size)."""
    if geometry.batch * prod(geometry.output_size) <= geometry.group_out_channels // 2:
        return _along_weights(x, dy, geometry, threads)
    blocks, needs = plan_blocks(geometry, x.itemsize, threads)
    copies = np.zeros((blocks.chunks, prod(geometry.w_shape)), x.dtype)
    shared = copies, flat_input(x), flat_input(dy), blocks, needs.tile
    run_on_threads(lambda counter: _sum_bands(*shared, counter, *needs.allocate(x)), needs.threads)
    dw: Array = copies.sum(axis=0) if blocks.chunks > 1 else copies
    return dw.reshape(geometry.w_shape)


def _along_weights(x: Array, dy: Array, geometry: Geometry, threads: int) -> Array:
    """With few positions, dot products are too short. Let vectors run along the weights instead.

    That is a 1×1 convolution, in which the positions are channels and dy holds the filters.
    """
    groups, terms = geometry.groups, geometry.terms
    steps = geometry.kernel_size, geometry.stride, geometry.dilation
    columns = im2col(add_padding(x, geometry), *steps).reshape(groups, terms, -1)  # smaller than w
    windows = np.ascontiguousarray(columns.mT).reshape(1, -1, terms)  # (1, G * positions, terms)
    filters = np.ascontiguousarray(dy.swapaxes(0, 1)).reshape(geometry.out_channels, -1, 1)
    product = Geometry(windows.shape, filters.shape, (1,), ((0, 0),), (1,), groups)
    dw: Array = sweep.prepare(filters, None, threads)(windows, product)
    return dw.reshape(geometry.w_shape)


@kernel
def _sum_bands(
    copies: Array,
    x: Array,
    dy: Array,
    blocks: Blocks,
    tile: Tile,
    counter: Array,
    scratch: Array,
    x_runs: Array,
    dy_runs: Array,
) -> None:
    """Claim a chunk and some of its blocks, until none is left."""
    inputs, outputs = blocks.inputs, blocks.outputs
    x_block, x_pitch, x_blocks = blocks.x_block, blocks.x_pitch, ceil_div(inputs, blocks.x_block)
    dy_block, dy_pitch = blocks.dy_block, blocks.dy_pitch
    dy_blocks, taps = ceil_div(outputs, dy_block), len(blocks.x_offsets) // x_block
    x_packed = tail(scratch, first_aligned(scratch))
    dy_packed = tail(x_packed, x_block * len(x_runs) * x_pitch)
    while True:
        piece = claim(counter)
        if piece >= len(blocks.pieces):
            return
        chunk, first_block = blocks.pieces[piece, 0], blocks.pieces[piece, 1]
        for start in range(chunk * blocks.chunk, (chunk + 1) * blocks.chunk, blocks.band):
            length = min(blocks.band, blocks.length - start)
            find_runs(x_runs, blocks.x, start + blocks.lowest, x_pitch)
            find_runs(dy_runs, blocks.dy, start, length)
            clear(scratch)
            for block in range(first_block, blocks.pieces[piece, 2]):
                group, rest = divmod(block, x_blocks * dy_blocks)
                i, o = rest // dy_blocks * x_block, rest % dy_blocks * dy_block
                channels, rows = min(x_block, inputs - i), min(dy_block, outputs - o)
                if o == 0 or block == first_block:
                    gather(x_packed, x_pitch, x, blocks.x, x_runs, group * inputs + i, channels)
                gather(dy_packed, dy_pitch, dy, blocks.dy, dy_runs, group * outputs + o, rows)
                dw = tail(copies[chunk], ((group * outputs + o) * inputs + i) * taps)
                _cover(dw, x_packed, dy_packed, rows, channels * taps, length, blocks, tile)


@inline
def _cover(
    dw: Array, x: Array, dy: Array, rows: int, terms: int, length: int, blocks: Blocks, tile: Tile
) -> None:
    """Cover one block of dw with tiles."""
    dw_pitch, dy_pitch = blocks.inputs * len(blocks.x_offsets) // blocks.x_block, blocks.dy_pitch
    totals = tail(dy, blocks.dy_block * dy_pitch)  # room for one tile's results
    for r in range(0, rows, len(tile[0])):
        for k in range(0, terms, len(tile[1])):
            corner, upstream = tail(dw, r * dw_pitch + k), tail(dy, r * dy_pitch)
            factors = (upstream, dy_pitch, x, blocks.x_offsets[k:terms], length)
            dot_products(corner, dw_pitch, totals, tile, rows - r, *factors)


def bias_gradient(dy: Array, threads: int) -> Array:
    """dy (N, O, *output_size) -> db (O,)."""
    db = np.empty(dy.shape[1], dy.dtype)
    threads = useful_threads(threads, COPY_COST * dy.size // lane_count(dy.itemsize))
    arguments = db, flat_input(dy), prod(dy.shape[2:]), guided_schedule(len(db), threads)
    run_on_threads(lambda counter: _sum_planes(*arguments, counter), threads)
    return db


@kernel
def _sum_planes(db: Array, dy: Array, plane: int, cuts: Array, counter: Array) -> None:
    while True:
        piece = claim(counter)
        if piece >= len(cuts) - 1:
            return
        for channel in range(cuts[piece], cuts[piece + 1]):
            total = splat(dy, 0)
            for start in range(channel * plane, len(dy), len(db) * plane):
                of_plane = splat(dy, 0)
                for p in range(0, plane, lanes(dy)):
                    of_plane += load_up_to(dy, start + p, plane - p, 0)
                total += of_plane
            db[channel] = sum_lanes(total)
