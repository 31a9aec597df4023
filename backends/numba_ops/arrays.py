"""Faster conversions for the front end: between float16 and float32, and between layouts."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from convref.backend import Arrays
from convref.dtypes import Array, DType
from convref.geometry import ceil_div

from ..simd.host import CONVERTS_FLOAT16, lane_count
from ..simd.jit import callee
from ..simd.memory import COPY_COST, aligned_empty, copy_matrix
from ..simd.team import Loop
from ..simd.vectors import offset
from . import elementwise

SMALLEST = 2**11  # numbers; below this NumPy's copy is as quick
STRIP = 256  # numbers along the longer axis in one item of work
NARROW_FLOATS = {np.dtype(np.float16), np.dtype(np.float32)}


class CompiledArrays(Arrays):
    """The usual handling of NumPy arrays, with compiled copies where they are faster."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def contiguous(self, array: Any, dtype: DType) -> Any:
        flags = array.flags
        if flags.c_contiguous and flags.aligned and array.dtype == dtype:
            return array
        if array.size < SMALLEST or not flags.aligned:
            return super().contiguous(array, dtype)
        if CONVERTS_FLOAT16 and {array.dtype, dtype} == NARROW_FLOATS:
            return self._converted(array, dtype)
        if array.dtype == dtype and dtype.itemsize >= 4:
            # Is this (N, *rows, *columns) a view of a contiguous (N, *columns, *rows)?
            for split in range(2, array.ndim):
                stored = array.transpose(0, *range(split, array.ndim), *range(1, split))
                if stored.flags.c_contiguous:
                    rows = prod(array.shape[1:split])
                    columns = prod(array.shape[split:])
                    result = aligned_empty(array.shape, dtype)
                    transpose = _plan_transpose(len(array), rows, columns, dtype, self._threads)
                    transpose(result.ravel(), stored.ravel(), rows, columns)
                    return result
        return super().contiguous(array, dtype)

    def _converted(self, array: Array, dtype: DType) -> Array:
        """Copy float16 to float32, or float32 to float16."""
        source = self.contiguous(array, array.dtype)
        result = aligned_empty(array.shape, dtype)
        copy = elementwise.plan("copy", (array.shape,), (dtype, array.dtype), 0, self._threads)
        copy(result, source)
        return result


@lru_cache(maxsize=256)
def _plan_transpose(batch: int, rows: int, columns: int, dtype: DType, threads: int) -> Loop:
    shorter, longer = sorted((rows, columns))
    vectors = batch * longer * ceil_div(shorter, lane_count(dtype.itemsize))
    work = 2 * COPY_COST * vectors  # each is loaded and stored
    return Loop(_transpose_strips, batch * ceil_div(longer, STRIP), work, threads)


@callee
def _transpose_strips(
    worker: int, first: int, stop: int, target: Array, source: Array, rows: int, columns: int
) -> None:
    """target (N, rows, columns) <- source (N, columns, rows), in strips across the longer axis."""
    for item in range(first, stop):
        sample, strip = divmod(item, ceil_div(max(rows, columns), STRIP))
        if rows > columns:
            top = strip * STRIP
            left = 0
            height = min(STRIP, rows - top)
            width = columns
        else:
            top = 0
            left = strip * STRIP
            height = rows
            width = min(STRIP, columns - left)
        target_strip = offset(target, (sample * rows + top) * columns + left)
        source_strip = offset(source, (sample * columns + left) * rows + top)
        copy_matrix(target_strip, columns, source_strip, 1, rows, height, width)
