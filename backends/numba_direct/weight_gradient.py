"""The weight and bias gradients: dot products of dy with shifted stretches of the packed input.

    for each chunk of the grid                      a thread sums it into its own copy of dw
        for each band of the chunk
            for each block of x and of dy channels  both are packed, for the level 2 cache
                for each few rows of dy             they stay in the level 1 cache
                    for each few terms              their sums stay in registers

The chunks depend on the geometry alone, so the result does not depend on the threads.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from convref import Geometry
from convref.dtypes import Array

from .grid import Placement, lay_out
from .host import LEVEL_2_BYTES, lane_count
from .jit import kernel
from .memory import CACHE_LINE, first_aligned, flat_input, load_up_to
from .packing import clear, find_runs, gather, runs_shape
from .schedule import claim, cut, run_on_threads, useful_threads
from .tiles import Tile, choose_tile, dot_products
from .vectors import lanes, splat, sum_lanes, tail

PACKED_BYTES = LEVEL_2_BYTES // 4  # for each of the two blocks
BAND_BYTES = 4096  # of one channel: long enough to repay adding up a tile's lanes
SHORTEST_CHUNK = 2048  # long enough to repay adding up the copies of dw
MOST_CHUNKS = 64
COPIES_BYTES = 8 * 2**20


class Blocks(NamedTuple):
    """All that the loop nest needs to know about one geometry."""

    x: Placement
    dy: Placement
    inputs: int  # channels of x in a group
    outputs: int  # channels of dy in a group
    x_block: int  # channels of x that are packed together
    dy_block: int
    length: int  # of the grid
    band: int  # grid indices per band
    lowest: int  # a band of x starts this far from the band of dy
    x_pitch: int  # the length of one packed channel
    dy_pitch: int
    x_offsets: Array  # (x_block * taps,)  each term's place in the packed x
    pieces: Array  # (pieces, 5)  chunk, first band, last band, first block, last block


def weight_gradient(x: Array, dy: Array, geometry: Geometry, threads: int) -> Array:
    """x (N, C, *input_size), dy (N, O, *output_size) -> dw (O, I, *kernel_size)."""
    blocks, tile, threads = _plan(geometry, x.itemsize, threads)
    chunks = int(blocks.pieces[-1, 0]) + 1
    copies = np.zeros((chunks, prod(geometry.w_shape)), x.dtype)
    x, dy = flat_input(x), flat_input(dy)

    def work(counter: Array) -> None:
        x_runs = np.empty(runs_shape(blocks.x, blocks.x_pitch), np.int64)
        dy_runs = np.empty(runs_shape(blocks.dy, blocks.band), np.int64)
        x_scratch = np.empty(blocks.x_block * len(x_runs) * blocks.x_pitch + CACHE_LINE, x.dtype)
        dy_scratch = np.empty(blocks.dy_block * blocks.dy_pitch + CACHE_LINE, x.dtype)
        _sum_blocks(copies, x, dy, blocks, tile, counter, x_scratch, dy_scratch, x_runs, dy_runs)

    run_on_threads(work, threads)
    dw: Array = copies.sum(axis=0) if chunks > 1 else copies
    return dw.reshape(geometry.w_shape)


@lru_cache(maxsize=128)
def _plan(geometry: Geometry, itemsize: int, threads: int) -> tuple[Blocks, Tile, int]:
    grid, vector = lay_out(geometry), lane_count(itemsize)
    inputs, outputs = geometry.group_in_channels, geometry.group_out_channels
    phases, weights = len(grid.source.origins), prod(geometry.w_shape)
    tile = choose_tile(outputs, most_columns=9)  # all the taps of one 3×3 channel

    longest = max(BAND_BYTES // itemsize, 2 * grid.halo)
    most = min(grid.length // max(SHORTEST_CHUNK, longest), COPIES_BYTES // (weights * itemsize))
    chunks = 2 ** (min(max(most, 1), MOST_CHUNKS).bit_length() - 1)
    per_chunk = -(-grid.length // (chunks * longest))
    band = -(-grid.length // (chunks * per_chunk * vector)) * vector
    # An odd multiple of the vector spreads the channels over the cache's sets.
    x_pitch, dy_pitch = [(-(-size // vector) | 1) * vector for size in (band + grid.halo, band)]
    x_block = _block(inputs, PACKED_BYTES // (phases * x_pitch * itemsize), len(tile[1]))
    dy_block = _block(outputs, PACKED_BYTES // (dy_pitch * itemsize), len(tile[0]))
    if x_block * phases * x_pitch * itemsize > 16 * PACKED_BYTES:
        x_block = 1

    work = -(-grid.length // vector) * weights + 8 * weights
    scratch = (x_block * phases * x_pitch + dy_block * dy_pitch) * itemsize
    threads = useful_threads(threads, work, scratch, prod(geometry.x_shape) * itemsize)
    count = geometry.groups * -(-inputs // x_block) * -(-outputs // dy_block)
    splits = 1 if threads == 1 else min(-(-8 * threads // chunks), count)
    pieces = [
        (
            chunk,
            chunk * per_chunk,
            (chunk + 1) * per_chunk,
            count * i // splits,
            count * (i + 1) // splits,
        )
        for chunk in range(chunks)
        for i in range(splits)
    ]
    lines = np.arange(x_block)[:, None] * phases + grid.phase
    blocks = Blocks(
        *(grid.source, grid.target, inputs, outputs, x_block, dy_block),
        *(grid.length, band, grid.lowest, x_pitch, dy_pitch),
        x_offsets=(lines * x_pitch + grid.offset).reshape(-1),
        pieces=np.array(pieces, np.int64),
    )
    return blocks, tile, min(threads, len(pieces))


def _block(channels: int, fits: int, multiple: int) -> int:
    """Return the size of even blocks of about `fits` channels, in whole tiles."""
    blocks = -(-channels // max(fits, 1))
    return min(-(-channels // (blocks * multiple)) * multiple, channels)


@kernel
def _sum_blocks(
    copies: Array,
    x: Array,
    dy: Array,
    blocks: Blocks,
    tile: Tile,
    counter: Array,
    x_scratch: Array,
    dy_scratch: Array,
    x_runs: Array,
    dy_runs: Array,
) -> None:
    x_packed = tail(x_scratch, first_aligned(x_scratch))
    dy_packed = tail(dy_scratch, first_aligned(dy_scratch))
    inputs, outputs, x_block, dy_block = blocks[2:6]
    x_blocks, dy_blocks = -(-inputs // x_block), -(-outputs // dy_block)
    taps = len(blocks.x_offsets) // x_block
    while True:
        claimed = claim(counter)
        if claimed >= len(blocks.pieces):
            return
        piece = blocks.pieces[claimed]
        dw = copies[piece[0]]
        for start in range(piece[1] * blocks.band, piece[2] * blocks.band, blocks.band):
            length = min(blocks.band, blocks.length - start)
            find_runs(
                x_runs, blocks.x, start + blocks.lowest, start + blocks.lowest + blocks.x_pitch
            )
            find_runs(dy_runs, blocks.dy, start, start + length)
            clear(x_packed)
            clear(dy_packed)
            for block in range(piece[3], piece[4]):
                group, rest = divmod(block, x_blocks * dy_blocks)
                i, o = rest // dy_blocks * x_block, rest % dy_blocks * dy_block
                x_count, dy_count = min(x_block, inputs - i), min(dy_block, outputs - o)
                if o == 0 or block == piece[3]:
                    gather(
                        x_packed, blocks.x_pitch, x, blocks.x, x_runs, group * inputs + i, x_count
                    )
                o += group * outputs
                gather(dy_packed, blocks.dy_pitch, dy, blocks.dy, dy_runs, o, dy_count)
                for r in range(0, dy_count, len(tile[0])):
                    rows = tail(dy_packed, r * blocks.dy_pitch)
                    for k in range(0, x_count * taps, len(tile[1])):
                        dot_products(
                            tail(dw, ((o + r) * inputs + i) * taps + k),
                            inputs * taps,
                            tile,
                            dy_count - r,
                            rows,
                            blocks.dy_pitch,
                            x_packed,
                            blocks.x_offsets[k : x_count * taps],
                            length,
                        )


def bias_gradient(dy: Array, threads: int) -> Array:
    """dy (N, O, *output_size) -> db (O,)."""
    db = np.empty(dy.shape[1], dy.dtype)
    threads = useful_threads(threads, 4 * dy.size // lane_count(dy.itemsize))
    arguments = db, flat_input(dy), prod(dy.shape[2:]), cut(len(db), threads)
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
