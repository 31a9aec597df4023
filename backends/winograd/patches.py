"""Cutting an image into blocks of patches, and transforming them.

A block is copied into a *buffer*, channels last and with its padding. Every patch then has its
cells at the same offsets, whatever the layout, rank or dilation. A transform needs no shuffles:
each lane is a channel. Its results are the patch's *entries*, one for each product.
"""

from functools import cache, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape, ceil_div

from ..numba_direct.problem import Problem, steps_of
from ..numba_direct.tables import block_shape
from ..numba_direct.weights import Panels, cut_into_panels
from ..simd.jit import address, callee, routine
from ..simd.memory import aligned_empty, round_up
from ..simd.microkernel import ENTRY, compile_heights, microkernel
from ..simd.vectors import lanes, linear_map, load, splat, store, tail
from .boxes import Image
from .matrices import Matrix, transforms

MOST_AXES = 3
FEWEST_PATCHES, MOST_PATCHES = 32, 96  # in a block. It must repay reading the filters.
ENTRIES_BYTES = 2**19  # of a block, so that they stay in the level 2 cache


class Side(NamedTuple):
    """Where a transform reads or writes: for patch t, at places[t] · pitch + cells[i]."""

    places: Array
    pitch: int
    cells: Array


class Patching(NamedTuple):
    """What the compiled loop nests know about a layer."""

    source: Image
    target: Image
    corners: Array  # (patches, 5): where each starts in its block, and as a cell of the buffer
    blocks: Shape  # along each axis
    all_blocks: int
    panels: Panels
    kernels: Array
    rows: Array  # the microkernel's tables: patches, and input channels
    terms: Array
    values: Side  # the source's entries
    sums: Side  # the target's entries, for one panel
    sizes: Shape  # of the buffer, `values` and `sums`


def block_of(p: Problem, m: Shape, channels: int) -> tuple[list[int], list[int]]:
    """Return the targets along each axis of a block, and its sources. The batch comes first."""
    # With dilation d, d patches interleave, and together they cover m · d targets.
    spans = [1, *[size * axis.dilation for size, axis in zip(m, p.axes)]]
    per_patch = entries(p, m) * (channels + cut_into_panels(p).width) * p.dtype.itemsize
    patches = min(max(ENTRIES_BYTES // per_patch, FEWEST_PATCHES), MOST_PATCHES)
    counts = list(map(ceil_div, [p.batch, *[axis.targets for axis in p.axes]], spans))
    shape = block_shape(counts, patches // prod(axis.dilation for axis in p.axes))
    box, halo = (
        list(map(prod, zip(shape, spans))),
        [0, *[(a.taps - 1) * a.dilation for a in p.axes]],
    )
    return box, list(map(sum, zip(box, halo)))


def entries(p: Problem, m: Shape) -> int:
    """Return the products in one patch."""
    return prod(size + axis.taps - 1 for size, axis in zip(m, p.axes))


def cut_into_patches(p: Problem, m: Shape, channels: int) -> Patching:
    """Plan patches of m targets along each axis, for so many input channels at a time."""
    panels, (box, region) = cut_into_panels(p), block_of(p, m, channels)
    # An odd number of vectors spreads the cells over the cache's sets.
    pitch, cell_steps = round_up(channels, p.lanes) | p.lanes, steps_of((1, 1, *region), False)[2:]

    def image(channels: int, size: Any, before: Any, box: Any, patch: Any, pitch: int) -> Image:
        sample, channel, *steps = steps_of((p.batch, p.groups * channels, *size), p.source_last)
        cells = [
            np.arange(n) * a.dilation * step for n, a, step in zip(patch, p.axes, cell_steps[1:])
        ]
        sizes = _four([p.batch, *size], 1), _four([sample, *steps], 0)
        offsets = reduce(np.add.outer, cells).ravel() * pitch
        return Image(
            *sizes, channel, _four([0, *before], 0), _four(box, 1), _four(region, 1), pitch, offsets
        )

    before = [(a.taps - 1) * a.dilation - a.before if a.backward else a.before for a in p.axes]
    n = [size + axis.taps - 1 for size, axis in zip(m, p.axes)]
    source = image(p.inputs, [a.sources for a in p.axes], before, region, n, pitch)
    target = image(
        p.outputs, [a.targets for a in p.axes], [0] * len(m), box, m, panels.width | p.lanes
    )
    starts = [
        [cell for cell in range(length) if cell % (size * axis.dilation) < axis.dilation]
        for length, size, axis in zip(box[1:], m, p.axes)
    ]
    corners = np.array(
        [[*_four(c, 0), np.dot(c, cell_steps)] for c in product(range(box[0]), *starts)]
    )

    rows, values = table_and_side(len(corners), pitch, panels.width, prod(n), p.lanes)
    sums = table_and_side(len(corners), panels.width, 0, prod(n), p.lanes)[1]
    terms = table_and_side(channels, 1, panels.width, 1, 1)[0]
    buffer = max(prod(region) * max(pitch, target.pitch), channels * p.taps * panels.width)
    sizes = buffer, *[int(side.cells[1]) * prod(n) for side in (values, sums)]
    kernels = compile_heights(microkernel, p.dtype, panels.width // p.lanes, True, False)
    blocks = tuple(map(ceil_div, target.size, target.box))
    return Patching(
        source,
        target,
        corners,
        blocks,
        prod(blocks),
        panels,
        kernels,
        rows,
        terms,
        values,
        sums,
        sizes,
    )


def table_and_side(count: int, pitch: int, other: int, cells: int, n: int) -> tuple[Array, Side]:
    """Return a microkernel's table of evenly spaced rows, and where `cells` such matrices lie."""
    table, places = np.zeros(count, ENTRY), np.arange(count)
    table["a"], table["other"] = places * pitch, places * other
    return table, Side(places, pitch, np.arange(cells) * (count * pitch | n))


def _four(values: Any, filler: int) -> Shape:
    return values[0], *[filler] * (1 + MOST_AXES - len(values)), *values[1:]


def matrices_of(p: Problem, m: Shape, name: str, transposed: bool = False) -> tuple[Matrix, ...]:
    """Return one of the `Transforms` for each axis."""
    each = [getattr(transforms(size, axis.taps), name) for size, axis in zip(m, p.axes)]
    return tuple(tuple(zip(*matrix)) if transposed else matrix for matrix in each)


@cache
def transformer(matrices: tuple[Matrix, ...], dtype: DType, is_checked: bool = False) -> int:
    """Compile a transform of many patches. If it is checked, a NaN or infinity spoils `check`."""
    apply = linear_map(matrices)
    apply.__name__ = repr(matrices)

    def transform(
        target: Array, to: Side, source: Array, at: Side, count: int, channels: int, check: Array
    ) -> None:
        nans = splat(target, 0)
        for t in range(count):
            results, cells = (
                tail(target, to.places[t] * to.pitch),
                tail(source, at.places[t] * at.pitch),
            )
            for c in range(0, channels, lanes(target)):
                nans += apply(tail(results, c), to.cells, tail(cells, c), at.cells) * 0
        if is_checked:
            store(check, 0, load(check, 0) + nans)

    numbers, side = np.empty(0, dtype), Side(np.empty(0, int), 0, np.empty(0, int))
    return address(callee(transform), numbers, side, numbers, side, 0, 0, numbers)


def make_room(plan: Patching, workers: int, extra: int, dtype: DType) -> tuple[Array, ...]:
    """Return each thread's numbers, its list of patches, and those of both images' lines."""
    lines = [np.empty((workers, prod(image.box[:3]), 4), np.int64) for image in plan[:2]]
    places = np.empty((workers, len(plan.corners) + 16), np.int64)
    return aligned_empty((workers, sum(plan.sizes) + extra), dtype), places, *lines


@routine
def corner_of(plan: Patching, block: int) -> Shape:
    """Return a block's first target."""
    (block, w), box = divmod(block, plan.blocks[3]), plan.target.box
    (n, d), h = divmod(block // plan.blocks[2], plan.blocks[1]), block % plan.blocks[2]
    return n * box[0], d * box[1], h * box[2], w * box[3]


@routine
def find_patches(places: Array, plan: Patching, corner: Shape) -> int:
    """List the patches of a block that start inside the target, and return how many they are."""
    count = 0
    for t in range(len(plan.corners)):
        places[count], is_inside = plan.corners[t, 4], True
        for i in range(4):
            is_inside &= corner[i] + plan.corners[t, i] < plan.target.size[i]
        count += is_inside
    return count
