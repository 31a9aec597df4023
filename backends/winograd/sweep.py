"""The loop nest. With n = m + 2, a block of patches t goes through three steps:

    inputs    values[e, c, t] = (Bᵀ patch B)[e]            for each of the n · n entries e
    products  sums[e, o, t] = Σ over c of filters[e, o, c] · values[e, c, t]
    outputs   patch = Aᵀ sums A

The products are n · n small matrix products, and run on the direct backend's inner kernel. The
last two steps take a *chunk* of the channels o at a time, so that its sums stay in cache.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

from ..numba_direct.blocking import COPY_COST, Needs, spread
from ..numba_direct.host import LEVEL_2_BYTES, lane_count
from ..numba_direct.jit import compiled_for, inline, kernel, routine
from ..numba_direct.memory import first_aligned, flat_input, round_up
from ..numba_direct.packing import clear
from ..numba_direct.schedule import claim, guided_schedule, run_on_threads, useful_threads
from ..numba_direct.tiles import weighted_sums
from ..numba_direct.vectors import Vector, lanes, load_splat, splat, sum_lanes, tail
from .filters import HEIGHT, WIDTH
from .matrices import POINTS, derive
from .patches import STRIP_FIELDS, Patches, find_strips, mark_inside, place_patches
from .transforms import Constants, inputs_across, inputs_down, outputs_across, outputs_down

TILE = tuple(range(HEIGHT)), tuple(range(WIDTH))
ONE_COLUMN, TWO_COLUMNS = (TILE[0], (0,)), (TILE[0], (0, 1))  # for the last block
ZEROS = 16  # how many stand in for the inner kernel's bias: whole vectors, to keep alignment


class Blocking(NamedTuple):
    """What the compiled loop nest knows about one pair of shapes."""

    patches: Patches
    groups: int
    inputs: int  # source channels in a group
    outputs: int  # target channels in a group
    chunk: int  # target channels whose sums are kept at once
    line_pitch: int
    value_pitch: int  # from one entry's values to the next one's
    sum_pitch: int
    panel_pitch: int
    w_offsets: Array  # (inputs,)
    value_offsets: Array  # (inputs,)
    cuts: Array  # the pieces that threads claim


def correlate(
    target: Array, source: Array, filters: Array, bias: Array, corner: Shape, threads: int
) -> bool:
    """Fill the target from transformed filters.

    Return whether it is all finite. A NaN or an infinity spoils its whole patch.
    """
    groups, m = len(filters), isqrt(filters.shape[2]) - 2
    plan, needs = _plan(source.shape, target.shape, groups, corner, m, source.itemsize, threads)
    shared = target.ravel(), flat_input(source), flat_input(filters), flat_input(bias), plan
    alarms: list[float] = []

    def work(counter: Array) -> None:
        arguments = *shared, counter, *needs.allocate(source)
        alarms.append(compiled_for(_loop_nest(m), source.itemsize, arguments)(*arguments))

    run_on_threads(work, needs.threads)
    return sum(alarms) == 0


@lru_cache(maxsize=128)
def _plan(
    source: Shape, target: Shape, groups: int, corner: Shape, m: int, itemsize: int, threads: int
) -> tuple[Blocking, Needs]:
    patches, vector, n = place_patches(source, target, corner, m), lane_count(itemsize), m + 2
    inputs, outputs, block = source[1] // groups, target[1] // groups, WIDTH * vector
    chunk = round_up(min(LEVEL_2_BYTES // 4 // (n * n * block * itemsize), outputs), HEIGHT)
    line_pitch = spread(block * m + 2 + vector, vector)
    value_pitch, sum_pitch = spread(inputs * block, vector), spread(chunk * block, vector)
    scratch = ZEROS + n * (block + line_pitch) + n * n * (value_pitch + sum_pitch)

    items = ceil_div(patches.total, block) * groups * ceil_div(outputs, chunk)
    per_vector = n * n * groups * (inputs + COPY_COST) * (outputs + COPY_COST)
    threads = min(useful_threads(threads, ceil_div(patches.total, vector) * per_vector), items)
    plan = Blocking(
        patches=patches,
        groups=groups,
        inputs=inputs,
        outputs=outputs,
        chunk=chunk,
        line_pitch=line_pitch,
        value_pitch=value_pitch,
        sum_pitch=sum_pitch,
        panel_pitch=n * n * inputs * HEIGHT,
        w_offsets=np.arange(inputs) * HEIGHT,
        value_offsets=np.arange(inputs) * block,
        cuts=guided_schedule(items, threads),
    )
    strips = block, STRIP_FIELDS
    return plan, Needs(threads, TILE, scratch, strips, strips)


@cache
def _loop_nest(m: int) -> Callable[..., float]:
    """Compile the loop nest with the matrices of one patch size as constants."""
    exact, n = derive(POINTS[m]), m + 2
    hands = tuple(range(m))  # a tuple's length is a compile-time constant, and an argument is not
    into, out_of = (
        tuple(tuple(map(float, row)) for row in each) for each in (exact.inputs, exact.outputs)
    )

    def loop_nest(
        target: Array,
        source: Array,
        filters: Array,
        bias: Array,
        plan: Blocking,
        counter: Array,
        scratch: Array,
        source_table: Array,
        target_table: Array,
    ) -> Any:
        patches, block = plan.patches, WIDTH * lanes(source)
        chunks, panels = ceil_div(plan.outputs, plan.chunk), ceil_div(plan.outputs, HEIGHT)
        zeros = tail(scratch, first_aligned(scratch))
        inside = tail(zeros, ZEROS)
        lines = tail(inside, n * block)
        values = tail(lines, n * plan.line_pitch)
        sums = tail(values, n * n * plan.value_pitch)
        clear(zeros[:ZEROS])
        alarm, ready_first, ready_group, reads, writes = splat(source, 0), -1, -1, 0, 0
        while True:
            piece = claim(counter)
            if piece >= len(plan.cuts) - 1:
                return sum_lanes(alarm)
            for item in range(plan.cuts[piece], plan.cuts[piece + 1]):
                number, rest = divmod(item, plan.groups * chunks)
                group, chunk = divmod(rest, chunks)
                first, count = number * block, min(block, patches.total - number * block)
                if first != ready_first:
                    reads = find_strips(source_table, patches.source, patches, first, count)
                    writes = find_strips(target_table, patches.target, patches, first, count)
                    mark_inside(inside, block, patches, first, count)
                if first != ready_first or group != ready_group:
                    read = source, source_table[:reads], inside
                    _inputs(values, lines, group, count, plan, into, hands, *read)
                ready_first, ready_group = first, group

                start = chunk * plan.chunk
                channels = min(plan.chunk, plan.outputs - start)
                its_panels = tail(filters, (group * panels + start // HEIGHT) * plan.panel_pitch)
                for e in range(n * n):
                    products = tail(sums, e * plan.sum_pitch)
                    w = tail(its_panels, e * plan.inputs * HEIGHT)
                    factors = tail(values, e * plan.value_pitch)
                    _products(products, w, factors, zeros, channels, count, plan)
                for o in range(channels):
                    write = target, target_table[:writes], bias, group * plan.outputs + start + o
                    alarm += _outputs(tail(sums, o * block), lines, count, plan, out_of, *write)

    return kernel(loop_nest)


@inline
def _inputs(
    values: Array,
    lines: Array,
    group: int,
    count: int,
    plan: Blocking,
    matrix: Constants,
    hands: Any,
    source: Array,
    strips: Array,
    inside: Array,
) -> None:
    """Transform `count` patches in every channel of a group."""
    images, pitch, block = plan.patches.source, plan.line_pitch, WIDTH * lanes(source)
    for c in range(plan.inputs):
        channel = tail(source, (group * plan.inputs + c) * images.height * images.width)
        inputs_down(lines, pitch, channel, images, strips, matrix)
        for t in range(0, count, lanes(source)):
            results, cells = tail(values, c * block + t), tail(lines, t * len(hands))
            mask = tail(inside, t)
            inputs_across(results, plan.value_pitch, cells, pitch, mask, block, matrix, hands)


@routine
def _products(
    sums: Array, w: Array, values: Array, zeros: Array, channels: int, count: int, plan: Blocking
) -> None:
    """One entry's matrix product, for some channels and `count` patches."""
    block, columns = WIDTH * lanes(w), ceil_div(count, lanes(w))
    next_entry = plan.inputs * HEIGHT  # its weights are fetched meanwhile; they are seldom in cache
    for panel in range(ceil_div(channels, HEIGHT)):
        results, weights = tail(sums, panel * HEIGHT * block), tail(w, panel * plan.panel_pitch)
        terms = weights, 1, plan.w_offsets, values, plan.value_offsets, next_entry
        if columns > 2:
            weighted_sums(results, block, TILE, HEIGHT, zeros, *terms)
        elif columns == 2:
            weighted_sums(results, block, TWO_COLUMNS, HEIGHT, zeros, *terms)
        else:
            weighted_sums(results, block, ONE_COLUMN, HEIGHT, zeros, *terms)


@inline
def _outputs(
    sums: Array,
    lines: Array,
    count: int,
    plan: Blocking,
    matrix: Constants,
    target: Array,
    strips: Array,
    bias: Array,
    o: int,
) -> Vector:
    """Transform `count` patches back into channel o. Return their alarm."""
    images, pitch = plan.patches.target, plan.line_pitch
    for t in range(0, count, lanes(sums)):
        outputs_across(tail(lines, t * len(matrix)), pitch, tail(sums, t), plan.sum_pitch, matrix)
    channel = tail(target, o * images.height * images.width)
    return outputs_down(channel, images, strips, lines, pitch, matrix, load_splat(bias, o))
