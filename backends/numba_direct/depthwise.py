"""Depthwise layers and photo filters of the usual sizes, where each output reads one plane.

With so few terms, packing the input and copying the results out would cost more than the sums. So
this kernel reads x where it lies, and masks stand in for the padding. No other filter shares its
loads, so a tile reuses them *down the image* instead: its rows are neighbouring output rows, and
each input row serves as many of them as the kernel is tall.
"""

from math import prod
from typing import Any

import numpy as np

from convref import Geometry
from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

from .blocking import COPY_COST
from .host import VECTOR_BITS, lane_count
from .jit import compiled_for, inline, kernel
from .memory import flat_input, store_up_to
from .schedule import claim, guided_schedule, run_on_threads, useful_threads
from .vectors import lanes, load_masked, load_splat, prefetch, registers, splat, tail

ROWS = 8
TILE = tuple(range(ROWS)), (0,)
KERNELS = ((3, 3), (5, 5), (7, 7))  # each is compiled apart, so that its loops unroll
SMALLEST = 4  # rows and columns; with fewer, most of a tile is wasted


def covers(geometry: Geometry) -> bool:
    """Whether this kernel takes a layer. Processors with narrower vectors have no masked loads."""
    return (
        geometry.kernel_size in KERNELS
        and geometry.groups == geometry.in_channels == geometry.out_channels
        and geometry.stride == geometry.dilation == (1, 1)
        and min(geometry.output_size + geometry.input_size) >= SMALLEST
        and VECTOR_BITS >= 256
    )


def convolve(x: Array, w: Array, bias: Array, geometry: Geometry, threads: int) -> Array:
    """x (N, C, H, W), flat w and bias -> y (N, C, *output_size)."""
    (top, _), (left, _) = geometry.padding
    return _run(x, w, bias, geometry.y_shape, (top, left), geometry.kernel_size[0], threads)


def input_gradient(dy: Array, w: Array, geometry: Geometry, threads: int) -> Array:
    """dx is dy convolved with the filters turned round. A negative padding crops."""
    ((top, _), (left, _)), size = geometry.padding, geometry.kernel_size[0]
    weights = flat_input(w[:, :, ::-1, ::-1]), flat_input(np.zeros(len(w), w.dtype))
    return _run(dy, *weights, geometry.x_shape, (size - 1 - top, size - 1 - left), size, threads)


def _run(
    source: Array, w: Array, bias: Array, shape: Shape, corner: Shape, size: int, threads: int
) -> Array:
    target = np.empty(shape, source.dtype)
    work = target.size // lane_count(target.itemsize) * (size * size + COPY_COST)
    threads = useful_threads(threads, work)
    cuts = guided_schedule(prod(shape[:2]) * ceil_div(shape[2], ROWS), threads)
    sizes = source.shape[2:], shape[2:], corner, tuple(range(size))
    shared = target.ravel(), flat_input(source), w, bias, *sizes, cuts

    def sweep(counter: Array) -> None:
        compiled_for(_sweep_planes, (w.itemsize, size), (*shared, counter))(*shared, counter)

    run_on_threads(sweep, threads)
    return target


@kernel
def _sweep_planes(
    target: Array,
    source: Array,
    w: Array,
    bias: Array,
    source_size: Shape,
    target_size: Shape,
    corner: Shape,
    taps: Shape,
    cuts: Array,
    counter: Array,
) -> None:
    """Claim strips of ROWS target rows until none is left."""
    (height, width), (top, left) = target_size, corner
    while True:
        piece = claim(counter)
        if piece >= len(cuts) - 1:
            return
        for item in range(cuts[piece], cuts[piece + 1]):
            plane, strip = divmod(item, ceil_div(height, ROWS))
            channel, row = plane % len(bias), strip * ROWS
            x = tail(source, plane * source_size[0] * source_size[1])
            weights = tail(w, channel * len(taps) * len(taps))
            for column in range(0, width, lanes(w)):
                sums = registers(w, TILE)
                for r in range(ROWS):
                    sums[r] = load_splat(bias, channel)
                _add_taps(sums, x, source_size, row - top, column - left, weights, taps)
                y = tail(target, (plane * height + row) * width + column)
                for r in range(ROWS):
                    if row + r < height:
                        prefetch(x, (row + r + 2 * ROWS) * source_size[1] + column)
                        prefetch(y, (r + 2 * ROWS) * width)
                        store_up_to(y, r * width, width - column, sums[r])


@inline
def _add_taps(sums: Any, x: Array, size: Shape, top: int, left: int, w: Array, taps: Shape) -> None:
    """Add every tap to a tile whose first window starts at (top, left), perhaps outside x."""
    (height, width), n = size, len(taps)
    cells = registers(x, (TILE[0] + taps, (0,)))
    for j in range(n):
        first = max(-left - j, 0)  # the lanes before this one are padding
        count = max(min(width - left - j, lanes(x)) - first, 0)
        start = top * width + left + j + first
        if top >= 0 and top + ROWS + n - 1 <= height:
            for row in range(ROWS + n - 1):
                cells[row] = load_masked(x, start + row * width, count, 0, first)
        else:
            for row in range(ROWS + n - 1):
                cells[row] = splat(x, 0)
                if 0 <= top + row < height:
                    cells[row] = load_masked(x, start + row * width, count, 0, first)
        for i in range(n):
            weight = load_splat(w, i * n + j)
            for r in range(ROWS):
                sums[r] += weight * cells[r + i]
