"""The loop nest. With n = m + 2, a block of patches t goes through three steps:

    inputs    values[e, c, t] = (Bᵀ patch B)[e]            for each of the n · n entries e
    products  sums[e, o, t] = Σ over c of filters[e, o, c] · values[e, c, t]
    outputs   patch = Aᵀ sums A

The products are n · n small matrix products, and run on the direct backend's inner kernel.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape

from ..numba_direct.blocking import COPY_COST, Needs, spread
from ..numba_direct.host import LEVEL_2_BYTES, lane_count
from ..numba_direct.jit import inline, kernel, routine
from ..numba_direct.memory import ceil_div, first_aligned, flat_input, round_up
from ..numba_direct.packing import clear, gather, runs_shape, scatter
from ..numba_direct.schedule import claim, cut, run_on_threads, useful_threads
from ..numba_direct.tiles import SUMS, weighted_sums
from ..numba_direct.vectors import Vector, lanes, load_splat, prefetch, splat, sum_lanes, tail
from .matrices import POINTS, derive
from .patches import Lines, count_patches, find_line_runs, lay_out
from .transforms import Constants, transform_inputs, transform_outputs

# A block of patches is as wide as the tile. Each block reads all the weights, so wide is good.
WIDTH = 4 if SUMS >= 24 else 3
HEIGHT = SUMS // WIDTH
TILE = tuple(range(HEIGHT)), tuple(range(WIDTH))
ONE_COLUMN, TWO_COLUMNS = (TILE[0], (0,)), (TILE[0], (0, 1))  # for the last block
AT_ONCE = 8  # channels that are packed together
ZEROS = 16  # the products have no bias, so they start from these


class Patches(NamedTuple):
    """What the compiled loop nest knows about one pair of shapes."""

    source: Lines
    target: Lines
    total: int  # patches
    groups: int
    inputs: int  # source channels in a group
    outputs: int  # target channels in a group
    chunk: int  # target channels whose sums are kept at once
    line_pitch: int
    value_pitch: int  # from one entry's values to the next one's
    sum_pitch: int
    w_offsets: Array  # (inputs,)
    value_offsets: Array  # (inputs,)
    cuts: Array  # the pieces that threads claim


def correlate(
    target: Array, source: Array, filters: Array, bias: Array, corner: Shape, threads: int
) -> bool:
    """Fill the target from transformed filters (n * n, blocks, I, HEIGHT).

    Return whether it is all finite. A NaN or an infinity spoils its whole patch.
    """
    m, inputs = isqrt(len(filters)) - 2, filters.shape[2]
    plan, needs = _plan(source.shape, target.shape, inputs, corner, m, source.itemsize, threads)
    shared = target.ravel(), flat_input(source), flat_input(filters), flat_input(bias), plan
    alarms: list[float] = []

    def work(counter: Array) -> None:
        alarms.append(_loop_nest(m)(*shared, counter, *needs.allocate(source)))

    run_on_threads(work, needs.threads)
    return sum(alarms) == 0


@lru_cache(maxsize=128)
def _plan(
    source: Shape, target: Shape, inputs: int, corner: Shape, m: int, itemsize: int, threads: int
) -> tuple[Patches, Needs]:
    groups, vector, entries = source[1] // inputs, lane_count(itemsize), (m + 2) ** 2
    outputs, block, count = (
        target[1] // groups,
        WIDTH * vector,
        count_patches(source, target, corner, m),
    )
    # Every chunk reads all the values again, so with many of them fewer, larger chunks win.
    fits = max(LEVEL_2_BYTES // 4 // (entries * block * itemsize), inputs // 2)
    chunk = round_up(min(fits, outputs), HEIGHT)
    line_pitch = block * m + vector
    value_pitch, sum_pitch = spread(inputs * block, vector), spread(chunk * block, vector)
    scratch = ZEROS + (AT_ONCE * (m + 2) + m) * line_pitch + entries * (value_pitch + sum_pitch)

    items = ceil_div(count, block) * groups * ceil_div(outputs, chunk)
    work = ceil_div(count, vector) * entries * groups * (inputs + COPY_COST) * (outputs + COPY_COST)
    threads = min(useful_threads(threads, work), items)
    source_lines, target_lines = lay_out(source, target, corner, m)
    plan = Patches(
        source=source_lines,
        target=target_lines,
        total=count,
        groups=groups,
        inputs=inputs,
        outputs=outputs,
        chunk=chunk,
        line_pitch=line_pitch,
        value_pitch=value_pitch,
        sum_pitch=sum_pitch,
        w_offsets=np.arange(inputs) * HEIGHT,
        value_offsets=np.arange(inputs) * block,
        cuts=cut(items, threads),
    )
    runs = [runs_shape(lines.placement, line_pitch) for lines in (source_lines, target_lines)]
    return plan, Needs(threads, TILE, scratch, *runs)


@cache
def _loop_nest(m: int) -> Callable[..., float]:
    """Compile the loop nest with the matrices of one patch size as constants."""
    exact, n = derive(POINTS[m]), m + 2
    into, out_of = (
        tuple(tuple(map(float, row)) for row in each) for each in (exact.inputs, exact.outputs)
    )

    def loop_nest(
        target: Array,
        source: Array,
        filters: Array,
        bias: Array,
        plan: Patches,
        counter: Array,
        scratch: Array,
        source_runs: Array,
        target_runs: Array,
    ) -> Any:
        block, chunks = WIDTH * lanes(source), ceil_div(plan.outputs, plan.chunk)
        zeros = tail(scratch, first_aligned(scratch))
        packed = tail(zeros, ZEROS)
        lines = tail(packed, AT_ONCE * n * plan.line_pitch)
        values = tail(lines, m * plan.line_pitch)
        sums = tail(values, n * n * plan.value_pitch)
        alarm, ready_number, ready_group = splat(source, 0), -1, -1
        while True:
            piece = claim(counter)
            if piece >= len(plan.cuts) - 1:
                return sum_lanes(alarm)
            for item in range(plan.cuts[piece], plan.cuts[piece + 1]):
                number, rest = divmod(item, plan.groups * chunks)
                group, chunk = divmod(rest, chunks)
                patches = min(block, plan.total - number * block)
                if number != ready_number:
                    find_line_runs(source_runs, plan.source, number * block * m, block * m + 2)
                    find_line_runs(target_runs, plan.target, number * block * m, block * m)
                    clear(zeros[: len(zeros) - len(lines)])
                if number != ready_number or group != ready_group:
                    _inputs(values, packed, source, source_runs, group, patches, plan, into, out_of)
                ready_number, ready_group = number, group

                first = group * plan.outputs + chunk * plan.chunk
                count = min(plan.chunk, plan.outputs - chunk * plan.chunk)
                row = group * ceil_div(plan.outputs, HEIGHT) * HEIGHT + chunk * plan.chunk
                for e in range(n * n):
                    w = tail(filters, e * (len(filters) // (n * n)) + row * plan.inputs)
                    products, factors = (
                        tail(sums, e * plan.sum_pitch),
                        tail(values, e * plan.value_pitch),
                    )
                    _products(products, w, factors, zeros, count, patches, plan)
                for o in range(count):
                    offset = load_splat(bias, first + o)
                    alarm += _outputs(lines, tail(sums, o * block), offset, patches, plan, out_of)
                    for i in range(m):
                        line = tail(lines, i * plan.line_pitch)
                        scatter(
                            line, 0, target, plan.target.placement, target_runs[i], first + o, 1
                        )

    return kernel(loop_nest)


@inline
def _inputs(
    values: Array,
    packed: Array,
    source: Array,
    runs: Array,
    group: int,
    patches: int,
    plan: Patches,
    matrix: Constants,
    hands: Any,
) -> None:
    pitch, n, m = plan.line_pitch, len(matrix), len(hands)
    for c in range(plan.inputs):
        if c % AT_ONCE == 0:
            first, count = group * plan.inputs + c, min(AT_ONCE, plan.inputs - c)
            gather(packed, pitch, source, plan.source.placement, runs, first, count)
        for t in range(0, patches, lanes(source)):
            lines = tail(packed, c % AT_ONCE * n * pitch + t * m)
            result = tail(values, plan.value_offsets[c] + t)
            transform_inputs(result, plan.value_pitch, lines, pitch, matrix, hands)


@routine
def _products(
    sums: Array, w: Array, values: Array, zeros: Array, channels: int, patches: int, plan: Patches
) -> None:
    block, columns = WIDTH * lanes(w), ceil_div(patches, lanes(w))
    for o in range(0, channels, HEIGHT):
        for ahead in range((o + HEIGHT) * plan.inputs, (o + 2 * HEIGHT) * plan.inputs, lanes(w)):
            prefetch(w, ahead)  # the weights are too many to stay in cache
        results = tail(sums, o * block)
        terms = (tail(w, o * plan.inputs), 1, plan.w_offsets, values, plan.value_offsets)
        if columns > 2:
            weighted_sums(results, block, TILE, HEIGHT, zeros, *terms)
        elif columns == 2:
            weighted_sums(results, block, TWO_COLUMNS, HEIGHT, zeros, *terms)
        else:
            weighted_sums(results, block, ONE_COLUMN, HEIGHT, zeros, *terms)


@inline
def _outputs(
    lines: Array, sums: Array, bias: Vector, patches: int, plan: Patches, matrix: Constants
) -> Vector:
    alarm = splat(sums, 0)
    for t in range(0, patches, lanes(sums)):
        patch, its_sums = tail(lines, t * len(matrix)), tail(sums, t)
        alarm += transform_outputs(patch, plan.line_pitch, its_sums, plan.sum_pitch, matrix, bias)
    return alarm
