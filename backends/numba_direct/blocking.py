"""Block sizes for the two loop nests, by rules of shape and cache size. Each is planned once."""

from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from convref import Geometry
from convref.dtypes import Array
from convref.geometry import ceil_div

from .grid import Placement, lay_out
from .host import LEVEL_2_BYTES, lane_count
from .memory import CACHE_LINE, round_up
from .packing import runs_shape
from .schedule import guided_schedule, useful_threads
from .tiles import Tile, choose_tile

PACKED_BYTES = LEVEL_2_BYTES // 2  # the rest of the cache is for weights and results
LONGEST_BAND = 4096  # with few channels, this keeps a band in the level 1 cache
COPY_COST = 8  # of moving one vector to or from memory, in multiply-adds

DOT_BYTES = 4096  # one dot product: it fits the level 1 cache, and repays adding up its lanes
SHORTEST_CHUNK = 2048  # long enough to repay adding up the copies of dw
MOST_CHUNKS = 64
COPIES_BYTES = 8 * 2**20


class Sweep(NamedTuple):
    """What the compiled loop nest in `sweep` knows about one geometry."""

    source: Placement
    target: Placement
    groups: int
    inputs: int  # source channels in a group
    outputs: int  # target channels in a group
    length: int  # of the grid
    band: int  # target indices per band
    lowest: int  # a band's source starts this far from its target
    pitch: int  # the length of one packed channel
    results_pitch: int  # the length of one target channel's results
    w_pitch: int  # from one target channel's weights to the next one's
    w_offsets: Array  # (terms,)  each term's weight
    x_offsets: Array  # (terms,)  each term's place in the packed source
    first_terms: Array  # (target phases + 1,)  where each phase's terms begin
    cuts: Array  # the pieces that threads claim


class Blocks(NamedTuple):
    """What the compiled loop nest in `weight_gradient` knows about one geometry."""

    x: Placement
    dy: Placement
    inputs: int  # channels of x in a group
    outputs: int  # channels of dy in a group
    x_block: int  # channels of x that are packed together
    dy_block: int
    length: int  # of the grid
    band: int  # grid indices per band
    chunks: int
    chunk: int  # grid indices per chunk
    lowest: int  # a band of x starts this far from the band of dy
    x_pitch: int  # the length of one packed channel
    dy_pitch: int
    x_offsets: Array  # (x_block * taps,)  each term's place in the packed x
    pieces: Array  # (pieces, 3)  what threads claim: a chunk, and a first and a last block


class Needs(NamedTuple):
    """The threads of one call, and what each of them works with."""

    threads: int
    tile: Tile
    scratch: int  # numbers
    source_runs: tuple[int, ...]  # the shapes of its two tables
    target_runs: tuple[int, ...]

    def allocate(self, like: Array) -> tuple[Array, Array, Array]:
        """Return one thread's scratch and its tables of runs."""
        scratch = np.empty(self.scratch + CACHE_LINE, like.dtype)
        return scratch, np.empty(self.source_runs, np.int64), np.empty(self.target_runs, np.int64)


@lru_cache(maxsize=128)
def plan_sweep(
    geometry: Geometry, itemsize: int, threads: int, backward: bool
) -> tuple[Sweep, Needs]:
    """Plan the forward pass, or `backward` the input gradient."""
    grid, vector = lay_out(geometry, backward), lane_count(itemsize)
    taps, phases = len(grid.offset), len(grid.source.origins)
    inputs, outputs = geometry.group_in_channels, geometry.group_out_channels
    w_pitch, w_step = inputs * taps, taps
    if backward:
        inputs, outputs, w_pitch, w_step = outputs, inputs, w_step, w_pitch
    tile = choose_tile(outputs, most_columns=8)
    height, width = len(tile[0]), len(tile[1]) * vector

    # A band is as long as fits the cache, but not so short that packing its halo dominates.
    fits = min(PACKED_BYTES // (inputs * phases * itemsize) - grid.halo, LONGEST_BAND)
    band = _even_block(grid.length, max(fits, 2 * grid.halo), width)
    pitch = spread(band + grid.halo, vector) if band + grid.halo > vector else band + grid.halo
    results_pitch = spread(band + width, vector)
    scratch = height * results_pitch + inputs * phases * pitch + width  # a last tile reads past

    items = ceil_div(grid.length, band) * geometry.groups * ceil_div(outputs, height)
    work = ceil_div(grid.length, vector) * geometry.groups * outputs * (inputs * taps + COPY_COST)
    source_bytes = prod(geometry.y_shape if backward else geometry.x_shape) * itemsize
    runs = runs_shape(grid.source, pitch), runs_shape(grid.target, band)
    threads = min(
        useful_threads(threads, work, _bytes(scratch, runs, itemsize), source_bytes), items
    )

    # One term for each (source channel, tap). Backward, a tap serves only one target phase.
    source_phase, target_phase = grid.phase * (not backward), grid.phase * backward
    channel, tap = np.divmod(np.argsort(np.tile(target_phase, inputs), kind="stable"), taps)
    sweep = Sweep(
        source=grid.source,
        target=grid.target,
        groups=geometry.groups,
        inputs=inputs,
        outputs=outputs,
        length=grid.length,
        band=band,
        lowest=grid.lowest,
        pitch=pitch,
        results_pitch=results_pitch,
        w_pitch=w_pitch,
        w_offsets=channel * w_step + tap,
        x_offsets=(channel * phases + source_phase[tap]) * pitch + grid.offset[tap],
        first_terms=np.r_[0, np.cumsum(np.bincount(target_phase))] * inputs,
        cuts=guided_schedule(items, threads),
    )
    return sweep, Needs(threads, tile, scratch, *runs)


@lru_cache(maxsize=128)
def plan_blocks(geometry: Geometry, itemsize: int, threads: int) -> tuple[Blocks, Needs]:
    """Plan the weight gradient. Its chunks and bands must not depend on the threads."""
    grid, vector = lay_out(geometry), lane_count(itemsize)
    inputs, outputs = geometry.group_in_channels, geometry.group_out_channels
    phases, weights = len(grid.source.origins), prod(geometry.w_shape)
    tile = choose_tile(outputs, most_columns=9)  # all the taps of one 3×3 channel
    height, width = map(len, tile)

    longest = max(DOT_BYTES // itemsize, 2 * grid.halo)
    most = min(grid.length // max(SHORTEST_CHUNK, longest), COPIES_BYTES // (weights * itemsize))
    chunks = 2 ** (min(max(most, 1), MOST_CHUNKS).bit_length() - 1)  # even, for most thread counts
    bands = ceil_div(grid.length, chunks * longest)  # in a chunk
    band = round_up(ceil_div(grid.length, chunks * bands), vector)

    x_pitch, dy_pitch = spread(band + grid.halo, vector), spread(band, vector)
    x_fits = PACKED_BYTES // 2 // (phases * x_pitch * itemsize)
    x_block = _even_block(inputs, x_fits, width if x_fits >= width else 1)
    dy_block = _even_block(outputs, PACKED_BYTES // 2 // (dy_pitch * itemsize), height)
    scratch = x_block * phases * x_pitch + dy_block * dy_pitch + round_up(height * width, vector)

    work = (ceil_div(grid.length, vector) + COPY_COST) * weights
    runs = runs_shape(grid.source, x_pitch), runs_shape(grid.target, band)
    x_bytes = prod(geometry.x_shape) * itemsize
    threads = useful_threads(threads, work, _bytes(scratch, runs, itemsize), x_bytes)
    count = geometry.groups * ceil_div(inputs, x_block) * ceil_div(outputs, dy_block)
    splits = 1 if threads == 1 else min(ceil_div(8 * threads, chunks), count)
    edges = [count * split // splits for split in range(splits + 1)]
    pieces = [(chunk, *ends) for chunk in range(chunks) for ends in pairwise(edges)]

    lines = np.arange(x_block)[:, None] * phases + grid.phase
    blocks = Blocks(
        x=grid.source,
        dy=grid.target,
        inputs=inputs,
        outputs=outputs,
        x_block=x_block,
        dy_block=dy_block,
        length=grid.length,
        band=band,
        chunks=chunks,
        chunk=bands * band,
        lowest=grid.lowest,
        x_pitch=x_pitch,
        dy_pitch=dy_pitch,
        x_offsets=(lines * x_pitch + grid.offset).reshape(-1),
        pieces=np.array(pieces, np.int64),
    )
    return blocks, Needs(min(threads, len(pieces)), tile, scratch, *runs)


def spread(size: int, vector: int) -> int:
    """Round a row up to an odd number of vectors, so that rows fall in different cache sets."""
    return (ceil_div(size, vector) | 1) * vector


def _bytes(scratch: int, runs: tuple[tuple[int, ...], ...], itemsize: int) -> int:
    return scratch * itemsize + sum(map(prod, runs)) * np.dtype(np.int64).itemsize


def _even_block(size: int, fits: int, multiple: int) -> int:
    """Return the length of the fewest even blocks that fit, rounded up to whole tiles."""
    blocks = ceil_div(size, max(fits, multiple))
    return min(round_up(ceil_div(size, blocks), multiple), size)
