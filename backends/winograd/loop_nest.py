"""The loop nest. With n = m + 2, a block of patches t goes through three steps:

    inputs    values[e, c, t] = (Bᵀ patch B)[e]            for each of the n · n entries e
    products  sums[e, o, t] = Σ over c of filters[e, o, c] · values[e, c, t]
    outputs   patch = Aᵀ sums A

The products are n · n small matrix products, and run on the shared microkernel. The
last two steps take a *chunk* of the channels o at a time, so that its sums stay in cache.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape, ceil_div

from ..simd.host import LEVEL_2_BYTES, lane_count
from ..simd.jit import address, call, callee, inline
from ..simd.memory import aligned_empty, round_up
from ..simd.microkernel import ENTRY, Extras, microkernel
from ..simd.team import Loop
from ..simd.vectors import Vector, broadcast, lanes, splat, sum_lanes, tail
from .filters import HEIGHT, WIDTH
from .matrices import POINTS, derive
from .patches import STRIP_FIELDS, Patches, find_strips, mark_inside, place_patches
from .transforms import Constants, inputs_across, inputs_down, outputs_across, outputs_down

TRANSFORM_COST = 8  # for each channel, in multiply-adds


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
    rows: Array  # the microkernel's two tables
    terms: Array
    kernels: Array  # its address for each width of tile, from 1 up
    zeros: Array  # in place of its bias


def correlate(
    target: Array, source: Array, filters: Array, bias: Array, corner: Shape, threads: int
) -> bool:
    """Fill the target from transformed filters.

    Return whether it is all finite. A NaN or an infinity spoils its whole patch.
    """
    groups, m = len(filters), isqrt(filters.shape[2]) - 2
    plan, loop, size = _plan(source.shape, target.shape, groups, corner, m, source.dtype, threads)
    scratch, checksums = aligned_empty((loop.workers, size), source.dtype), np.zeros(loop.workers)
    strips = np.empty((loop.workers, 2, len(plan.zeros), STRIP_FIELDS), np.int64)
    loop(target.ravel(), source.ravel(), filters.ravel(), bias, plan, scratch, strips, checksums)
    return not checksums.any()


@lru_cache(maxsize=128)
def _plan(
    source: Shape, target: Shape, groups: int, corner: Shape, m: int, dtype: DType, threads: int
) -> tuple[Blocking, Loop, int]:
    """Return the blocking, the loop, and the numbers of scratch that each thread needs."""
    itemsize = dtype.itemsize
    patches, vector, n = place_patches(source, target, corner, m), lane_count(itemsize), m + 2
    inputs, outputs, block = source[1] // groups, target[1] // groups, WIDTH * vector
    chunk = round_up(min(LEVEL_2_BYTES // 4 // (n * n * block * itemsize), outputs), HEIGHT)
    line_pitch = _spread(block * m + 2 + vector, vector)
    value_pitch, sum_pitch = _spread(inputs * block, vector), _spread(chunk * block, vector)
    scratch = n * (block + line_pitch) + n * n * (value_pitch + sum_pitch)

    items = ceil_div(patches.total, block) * groups * ceil_div(outputs, chunk)
    per_vector = n * n * groups * (inputs + TRANSFORM_COST) * (outputs + TRANSFORM_COST)
    rows, terms, numbers = np.zeros(HEIGHT, ENTRY), np.zeros(inputs, ENTRY), np.zeros(block, dtype)
    rows["a"], rows["other"] = np.arange(HEIGHT), np.arange(HEIGHT) * block
    terms["a"], terms["other"] = np.arange(inputs) * HEIGHT, np.arange(inputs) * block
    example = numbers, rows, numbers, terms, numbers, Extras(0, numbers, numbers)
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
        rows=rows,
        terms=terms,
        kernels=np.array([address(microkernel(HEIGHT, v), *example) for v in range(1, WIDTH + 1)]),
        zeros=numbers,
    )
    return (
        plan,
        Loop(_loop_nest(m), items, ceil_div(patches.total, vector) * per_vector, threads),
        scratch,
    )


def _spread(size: int, vector: int) -> int:
    """Round a row up to an odd number of vectors, so that rows fall in different cache sets."""
    return (ceil_div(size, vector) | 1) * vector


@cache
def _loop_nest(m: int) -> Callable[..., None]:
    """Compile the loop nest with the matrices of one patch size as constants."""
    exact, n = derive(POINTS[m]), m + 2
    ways = tuple(range(m))  # a tuple's length is a compile-time constant, and an argument is not
    into, out_of = (
        tuple(tuple(map(float, row)) for row in each) for each in (exact.inputs, exact.outputs)
    )

    def loop_nest(
        worker: int,
        first_item: int,
        stop: int,
        target: Array,
        source: Array,
        filters: Array,
        bias: Array,
        plan: Blocking,
        scratch: Array,
        strips: Array,
        checksums: Array,
    ) -> None:
        patches, block = plan.patches, WIDTH * lanes(source)
        chunks, panels = ceil_div(plan.outputs, plan.chunk), ceil_div(plan.outputs, HEIGHT)
        inside, source_table, target_table = scratch[worker], strips[worker, 0], strips[worker, 1]
        lines = tail(inside, n * block)
        values = tail(lines, n * plan.line_pitch)
        sums = tail(values, n * n * plan.value_pitch)
        nans, ready_first, ready_group, reads, writes = splat(source, 0), -1, -1, 0, 0
        for item in range(first_item, stop):
            number, rest = divmod(item, plan.groups * chunks)
            group, chunk = divmod(rest, chunks)
            first, count = number * block, min(block, patches.total - number * block)
            if first != ready_first:
                reads = find_strips(source_table, patches.source, patches, first, count)
                writes = find_strips(target_table, patches.target, patches, first, count)
                mark_inside(inside, block, patches, first, count)
            if first != ready_first or group != ready_group:
                read = source, source_table[:reads], inside
                _inputs(values, lines, group, count, plan, into, ways, *read)
            ready_first, ready_group = first, group

            start = chunk * plan.chunk
            channels = min(plan.chunk, plan.outputs - start)
            its_panels = tail(filters, (group * panels + start // HEIGHT) * plan.panel_pitch)
            for e in range(n * n):
                products = tail(sums, e * plan.sum_pitch)
                w = tail(its_panels, e * plan.inputs * HEIGHT)
                _products(products, w, tail(values, e * plan.value_pitch), channels, count, plan)
            for o in range(channels):
                write = target, target_table[:writes], bias, group * plan.outputs + start + o
                nans += _outputs(tail(sums, o * block), lines, count, plan, out_of, *write)
        checksums[worker] += sum_lanes(nans)

    return callee(loop_nest)


@inline
def _inputs(
    values: Array,
    lines: Array,
    group: int,
    count: int,
    plan: Blocking,
    matrix: Constants,
    ways: Any,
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
            results, cells = tail(values, c * block + t), tail(lines, t * len(ways))
            mask = tail(inside, t)
            inputs_across(results, plan.value_pitch, cells, pitch, mask, block, matrix, ways)


@inline
def _products(
    sums: Array, w: Array, values: Array, channels: int, count: int, plan: Blocking
) -> None:
    """One entry's matrix product, for some channels and `count` patches."""
    block, entry = WIDTH * lanes(w), plan.inputs * HEIGHT
    kernel = plan.kernels[ceil_div(count, lanes(w)) - 1]
    for panel in range(ceil_div(channels, HEIGHT)):
        results, weights = tail(sums, panel * HEIGHT * block), tail(w, panel * plan.panel_pitch)
        upcoming = weights[entry : 2 * entry]  # the next entry's weights are seldom in cache
        call(
            kernel,
            (
                results,
                plan.rows,
                weights,
                plan.terms,
                values,
                Extras(block, plan.zeros, upcoming, (0, 0, 0)),
            ),
        )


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
    """Transform `count` patches back into channel o. Return NaN if one is not finite."""
    images, pitch = plan.patches.target, plan.line_pitch
    for t in range(0, count, lanes(sums)):
        outputs_across(tail(lines, t * len(matrix)), pitch, tail(sums, t), plan.sum_pitch, matrix)
    channel = tail(target, o * images.height * images.width)
    return outputs_down(channel, images, strips, lines, pitch, matrix, broadcast(bias, o))
