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
from .boxes import LINE, Image
from .matrices import Matrix, transforms

MOST_AXES = 3
FEWEST_PATCHES, MOST_PATCHES = 32, 96  # in a block. It must repay reading the filters.
PATCHES_OF_DW, CHANNELS_OF_DW = 48, 128  # to repay adding to the totals, and keep those in cache
CACHED_BYTES = 2**24  # the processor itself fetches the planes of a smaller image in time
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
    corners: Array  # (patches, 4): where each starts in its block
    counts: Shape  # of blocks along each axis
    blocks: int
    panels: Panels
    kernels: Array
    rows: Array  # the microkernel's tables: patches, and input channels
    terms: Array
    values: Side  # the source's entries
    sums: Side  # the target's entries, for one panel
    sizes: Shape  # of the buffer, `values` and `sums`


def channels_at_once(p: Problem, for_dw: bool) -> int:
    """Return the input channels that one item of work transforms."""
    return min(p.inputs, CHANNELS_OF_DW) if for_dw else p.inputs


def block_of(p: Problem, m: Shape, for_dw: bool) -> tuple[list[int], list[int]]:
    """Return the targets along each axis of a block, and its sources. The batch comes first."""
    # With dilation d, d patches interleave, and together they cover m · d targets.
    spans = [1, *[size * axis.dilation for size, axis in zip(m, p.axes)]]
    per_patch = entries(p, m) * (p.inputs + cut_into_panels(p).width) * p.dtype.itemsize
    patches = min(
        max(ENTRIES_BYTES // per_patch, PATCHES_OF_DW if for_dw else FEWEST_PATCHES), MOST_PATCHES
    )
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


def cut_into_patches(p: Problem, m: Shape, for_dw: bool = False) -> Patching:
    """Plan patches of m targets along each axis."""
    panels, (box, region) = cut_into_panels(p), block_of(p, m, for_dw)
    channels, products = channels_at_once(p, for_dw), entries(p, m)
    starts = [
        [cell for cell in range(length) if cell % (size * axis.dilation) < axis.dilation]
        for length, size, axis in zip(box[1:], m, p.axes)
    ]
    corners = np.array([_four(corner, 0) for corner in product(range(box[0]), *starts)])
    source = _image(p, m, region, corners, channels, is_source=True)
    target = _image(p, m, box, corners, panels.width, is_source=False)
    counts = tuple(map(ceil_div, target.size, target.box))

    rows, values = table_and_side(len(corners), source.pitch, panels.width, products, p.lanes)
    _, sums = table_and_side(len(corners), panels.width, 0, products, p.lanes)
    terms, _ = table_and_side(channels, 1, panels.width, 0, 0)
    kernels = compile_heights(microkernel, p.dtype, panels.width // p.lanes, True, False)
    buffer = max(
        prod(region) * source.pitch, prod(box) * target.pitch, channels * p.taps * panels.width
    )
    sizes = buffer, *[int(side.cells[1]) * products for side in (values, sums)]
    images = source, target, corners, counts, prod(counts)
    return Patching(*images, panels, kernels, rows, terms, values, sums, sizes)


def _image(
    p: Problem, m: Shape, box: list[int], corners: Array, channels: int, is_source: bool
) -> Image:
    halos = [(axis.taps - 1) * is_source for axis in p.axes]
    before = [
        halo * a.dilation - a.before if a.backward else a.before for halo, a in zip(halos, p.axes)
    ]
    size = [axis.sources if is_source else axis.targets for axis in p.axes]
    shape = (p.batch, p.groups * (p.inputs if is_source else p.outputs), *size)
    sample, channel, *steps = steps_of(shape, p.source_last)
    layout = _four([p.batch, *size], 1), _four([sample, *steps], 0), channel
    is_far = channel > 1 and prod(shape) * p.dtype.itemsize > CACHED_BYTES

    # An odd number of vectors spreads the cells over the cache's sets.
    pitch, cell_steps = round_up(channels, p.lanes) | p.lanes, steps_of((1, 1, *box), False)[2:]
    axes = zip(m, halos, p.axes, cell_steps[1:])
    cells = [np.arange(n + halo) * axis.dilation * step * pitch for n, halo, axis, step in axes]
    patches = corners @ _four(cell_steps, 0), reduce(np.add.outer, cells).ravel()
    return Image(
        *layout,
        is_far,
        _four([0, *before] if is_source else [0], 0),
        _four(box, 1),
        pitch,
        *patches,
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


class Room(NamedTuple):
    """Each thread's scratch."""

    numbers: Array  # the buffer, `values`, `sums`, and whatever else was asked for
    places: Array  # (threads, 2, patches): a block's patches in the source's and target's buffer
    reads: Array  # the lines of the source's box
    writes: Array  # and of the target's


def make_room(plan: Patching, workers: int, extra: int, dtype: DType) -> Room:
    """Allocate the scratch of one call."""
    lines = [np.empty((workers, prod(image.box[:3])), LINE) for image in (plan.source, plan.target)]
    places = np.empty((workers, 2, len(plan.corners)), np.int64)
    return Room(aligned_empty((workers, sum(plan.sizes) + extra), dtype), places, *lines)


@routine
def corner_of(plan: Patching, block: int) -> Shape:
    """Return a block's first target."""
    (block, w), box = divmod(block, plan.counts[3]), plan.target.box
    (n, d), h = divmod(block // plan.counts[2], plan.counts[1]), block % plan.counts[2]
    return n * box[0], d * box[1], h * box[2], w * box[3]


@routine
def find_patches(places: Array, plan: Patching, corner: Shape) -> int:
    """List the patches of a block that start inside the target, and return how many they are."""
    count = 0
    for t in range(len(plan.corners)):
        places[0, count], places[1, count] = plan.source.starts[t], plan.target.starts[t]
        is_inside = True
        for i in range(4):
            is_inside &= corner[i] + plan.corners[t, i] < plan.target.size[i]
        count += is_inside
    return count
