"""Views with any strides, as compiled code takes them, and a fast copy between memory orders."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape, ceil_div, offsets

from ..simd.host import lane_count
from ..simd.jit import callee
from ..simd.memory import COPY_COST, copy_matrix
from ..simd.team import Loop
from ..simd.vectors import offset

SHORTEST_SIDE = 8  # of a matrix that is worth transposing in vectors
SMALLEST = 2**12  # numbers; below this NumPy's copy is as quick
STRIP = 64  # rows of the target in one item of work


class Layout(NamedTuple):
    """A view's place in flat memory: its first entry, and the offset of a step along each axis."""

    shape: Shape
    start: int
    steps: Shape


def flat_view(array: Array) -> tuple[Array, Layout]:
    """Return the memory that an aligned view spans, and the view's place in it.

    >>> flat_view(np.arange(12).reshape(3, 4)[1:, 1::-1])
    (array([4, 5, 6, 7, 8, 9]), Layout(shape=(2, 2), start=1, steps=(4, -1)))
    """
    steps = tuple([stride // array.itemsize for stride in array.strides])
    if array.flags.forc:
        return array.ravel("K"), Layout(array.shape, 0, steps)
    reaches = [(length - 1) * step for length, step in zip(array.shape, steps)]
    start = -sum(min(reach, 0) for reach in reaches)
    span = 1 + sum(map(abs, reaches))
    rising = np.flip(array, tuple(axis for axis, step in enumerate(steps) if step < 0))
    memory = np.lib.stride_tricks.as_strided(rising, (span,), (array.itemsize,))
    return memory, Layout(array.shape, start, steps)


def copy_into(target: Array, source: Array, threads: int) -> None:
    """`np.copyto`, for a float target whose last axis is contiguous. NumPy transposes slowly."""
    is_large = source.size >= SMALLEST and source.shape == target.shape
    axis = _axis_to_turn(source) if is_large else None
    if axis is None:
        np.copyto(target, source)
        return
    if source.dtype != target.dtype or not source.flags.aligned or min(source.strides) < 0:
        copy_into(target, source.astype(target.dtype, order="K"), threads)
        return
    to, to_layout = flat_view(target.swapaxes(axis, -2))
    cells, layout = flat_view(source.swapaxes(axis, -2))
    loop, corners = _plan_copy(to_layout, layout, target.dtype, threads)
    loop((to, cells), corners, layout.shape[-2:], to_layout.steps[-2], layout.steps[-1])


def _axis_to_turn(source: Array) -> int | None:
    """Return the axis that runs along memory, if it is not the last and both are long."""
    if source.shape[-1] < SHORTEST_SIDE:
        return None
    for axis, (length, stride) in enumerate(zip(source.shape[:-1], source.strides)):
        if length >= SHORTEST_SIDE and stride == source.itemsize:
            return axis
    return None


@lru_cache(maxsize=64)
def _plan_copy(target: Layout, source: Layout, dtype: DType, threads: int) -> tuple[Loop, Array]:
    """Return the loop, and where each matrix starts in the target and in the source."""
    corners = np.array([offsets(each.shape[:-2], each.steps[:-2]) for each in (target, source)])
    strips = corners.shape[1] * ceil_div(target.shape[-2], STRIP)
    work = 2 * COPY_COST * prod(target.shape) // lane_count(dtype.itemsize)
    return Loop(_transpose_strips, strips, work, threads), corners


@callee
def _transpose_strips(
    worker: int,
    first: int,
    stop: int,
    arrays: Any,
    corners: Array,
    size: tuple[int, int],
    pitch: int,
    column_step: int,
) -> None:
    target, source = arrays
    rows, columns = size
    for item in range(first, stop):
        strip, matrix = divmod(item, corners.shape[1])
        top = strip * STRIP
        to = offset(target, corners[0, matrix] + top * pitch)
        cells = offset(source, corners[1, matrix] + top)
        copy_matrix(to, pitch, cells, 1, column_step, min(STRIP, rows - top), columns)
