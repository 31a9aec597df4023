"""Addressing: lay the padded input out flat, so that every tap is a constant offset.

A 3×3 image, padded for a 3×3 kernel, becomes one row of numbers. The zeros after one image row
are also the zeros before the next, and the same goes for planes and for samples:

    index     -5 -4 -3 -2 -1   0  1  2  3   4  5  6  7   8  9 10 11  12 ...
    input      0  0  0  0  0   a  b  c  0   d  e  f  0   g  h  i  0   0 ...
    output                     A  B  C  -   D  E  F  -   G  H  I

The output at index p sums w[k] · input[p + offset[k]], with offsets -5 -4 -3, -1 0 1, 3 4 5.
Neighbouring outputs read neighbouring inputs, so one vector instruction serves many. The outputs
marked "-" are computed too, and dropped.

With a stride s, neighbouring outputs read cells that are s apart. So the input is split into s
*phases* per axis (the even and the odd cells, for s = 2), each laid out flat by itself. A tap
reads one phase, and is a constant offset again.

The input gradient is the same sum the other way round: it reads dy at minus those offsets, and
each tap adds to one phase of dx.
"""

from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from convref import Geometry
from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

# Past these, the tables of offsets, phases and runs would outweigh the operands.
MOST_PHASES = 4096
MOST_TERMS = 2**17
MOST_ROWS = 2**16  # that one window reaches across
MOST_WASTE = 32  # places on the grid for each output


class Placement(NamedTuple):
    """Where one channel of an array lies on the grid. Each phase is a strided view of the array."""

    extents: Array  # (axes,)         the grid's shape, gaps included; the batch is the first axis
    counts: Array  # (phases, axes)   the view's shape
    strides: Array  # (axes,)         the view's strides, in numbers
    origins: Array  # (phases,)       the view's first cell
    plane: int  # numbers from one channel to the next


class Grid(NamedTuple):
    """The flat layout of one convolution, from a source array to a target array."""

    source: Placement
    target: Placement
    phase: Array  # (taps,)  the phase of x that each tap meets
    offset: Array  # (taps,)  where a tap reads the source, counted from `lowest`
    lowest: int  # the smallest offset from a target index to a source index
    halo: int  # how much longer a stretch of the source is than the targets that it serves
    length: int  # one past the last target index


@lru_cache(maxsize=256)
def suits(geometry: Geometry) -> bool:
    """Whether a grid serves a layer. It does not if the kernel is huge, or nearly fills x."""
    taps, stride = prod(geometry.kernel_size), _stride(geometry)
    terms = taps * max(geometry.group_in_channels, geometry.group_out_channels)
    phases = prod(map(min, geometry.kernel_size, stride))
    waste = prod(map(ceil_div, geometry.input_size, stride)) / prod(geometry.output_size)
    rows = geometry.window_size[0] * prod(geometry.padded_size[1:-1]) * (geometry.ndim > 1)
    are_tables_small = terms <= MOST_TERMS and phases <= MOST_PHASES and rows <= MOST_ROWS
    return are_tables_small and min(waste, taps) <= MOST_WASTE


def lay_out(geometry: Geometry, backward: bool = False) -> Grid:
    """Return the grid that leads from x to y, or `backward` from dy to dx."""
    stride = _stride(geometry)
    # Tap t at position p reads cell (p + shift[t]) * stride + phase[t]. The batch has one tap.
    shifts, phases = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
    for taps, step, gap, (before, _) in zip(
        geometry.kernel_size, stride, geometry.dilation, geometry.padding
    ):
        shift, phase = np.divmod(np.arange(taps) * gap - before, step)
        shifts.append(-shift if backward else shift)
        phases.append(phase)

    steps = (1, *stride)
    x_cells = (geometry.batch, *map(ceil_div, geometry.input_size, stride))
    y_cells = (geometry.batch, *geometry.output_size)
    sources, targets = (y_cells, x_cells) if backward else (x_cells, y_cells)
    # Each axis needs a gap wide enough for the taps that fall off either of its ends.
    extents = tuple(
        max(source - min(int(shift.min()), 0), target + max(int(shift.max()), 0))
        for source, target, shift in zip(sources, targets, shifts)
    )
    pitches = _strides(extents)

    used, numbers = zip(*[np.unique(phase, return_inverse=True) for phase in phases])
    x = _place(geometry.x_shape, extents, steps, list(product(*used)))
    y = _place(geometry.y_shape, extents, (1,) * len(steps), [(0,) * len(steps)])
    offset = _per_tap(shifts, pitches)
    return Grid(
        *((y, x) if backward else (x, y)),
        phase=_per_tap(list(numbers), _strides(tuple(map(len, used)))),
        offset=offset - offset.min(),
        lowest=int(offset.min()),
        halo=int(np.ptp(offset)),
        length=sum((count - 1) * pitch for count, pitch in zip(targets, pitches)) + 1,
    )


def reads_every_phase(geometry: Geometry, x: Placement) -> bool:
    """Whether a tap meets each phase of x. If not, the input gradient leaves cells unwritten."""
    return len(x.origins) == prod(_stride(geometry))


def _stride(geometry: Geometry) -> Shape:
    """Along an axis with one output, any stride is the same. The longest leaves no gap to drop."""
    axes = zip(geometry.stride, geometry.padded_size, geometry.output_size)
    return tuple(step if outputs > 1 else size for step, size, outputs in axes)


def _place(shape: Shape, extents: Shape, steps: Shape, phases: list[Shape]) -> Placement:
    sample, plane, *spatial = _strides(shape)
    sizes, strides = np.array((shape[0], *shape[2:])), np.array((sample, *spatial))
    counts = -(-(sizes - phases) // steps)
    counts *= (counts > 0).all(axis=1, keepdims=True)  # a phase may hold nothing but padding
    # Without its axes of length one, a 1×1 image or a column of pixels is one long row.
    axes = [axis for axis, extent in enumerate(extents) if extent > 1] or [0]
    return Placement(
        extents=np.take(extents, axes),
        counts=counts.take(axes, axis=1),
        strides=(strides * steps).take(axes),
        origins=np.dot(phases, strides),
        plane=plane,
    )


def _strides(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _per_tap(per_axis: list[Array], scales: Shape) -> Array:
    """Return Σ over axes of `per_axis[axis][tap] * scales[axis]`, for all taps in C order."""
    total = np.zeros(1, np.int64)
    for values, scale in zip(per_axis, scales):
        total = np.add.outer(total, values * scale).reshape(-1)
    return total
