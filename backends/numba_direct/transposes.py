"""Channels last to channels first and back, for the front: in squares of registers, on threads."""

from math import prod
from typing import Any

import numpy as np

from convref.backend import Arrays
from convref.dtypes import Array, DType
from convref.geometry import ceil_div

from .jit import inline, kernel
from .memory import flat_input, load_up_to, store_up_to
from .schedule import claim, guided_schedule, run_on_threads, useful_threads
from .vectors import lanes, prefetch, registers, tail, transpose

SMALLEST = 2**14  # numbers; below this NumPy's copy is as quick
WIDEST_SQUARE = tuple(range(16)), (0,)
STRIP = 256  # numbers along the longer axis in one item of work


class TransposingArrays(Arrays):
    """The front's usual tools, with a faster copy of an array whose channel axis has moved."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def contiguous(self, array: Any, dtype: DType) -> Any:
        is_large_view = array.size >= SMALLEST and not array.flags.c_contiguous
        if is_large_view and array.dtype == dtype and array.flags.aligned:
            # Is this (N, *rows, *columns) a view of a contiguous (N, *columns, *rows)?
            for split in range(2, array.ndim):
                stored = array.transpose(0, *range(split, array.ndim), *range(1, split))
                if stored.flags.c_contiguous:
                    return self._transpose(stored, array.shape, split)
        return super().contiguous(array, dtype)

    def _transpose(self, stored: Array, shape: tuple[int, ...], split: int) -> Array:
        result = np.empty(shape, stored.dtype)
        rows, columns = prod(shape[1:split]), prod(shape[split:])
        threads = useful_threads(self._threads, result.size)
        cuts = guided_schedule(shape[0] * ceil_div(max(rows, columns), STRIP), threads)
        arguments = result.reshape(-1), flat_input(stored), rows, columns, cuts
        run_on_threads(lambda counter: _transpose_strips(*arguments, counter), threads)
        return result


@kernel
def _transpose_strips(
    target: Array, source: Array, rows: int, columns: int, cuts: Array, counter: Array
) -> None:
    """target (N, rows, columns) <- source (N, columns, rows), in strips across the longer axis."""
    while True:
        piece = claim(counter)
        if piece >= len(cuts) - 1:
            return
        for item in range(cuts[piece], cuts[piece + 1]):
            sample, strip = divmod(item, ceil_div(max(rows, columns), STRIP))
            top, left = (strip * STRIP, 0) if rows > columns else (0, strip * STRIP)
            bottom = min(top + STRIP, rows) if rows > columns else rows
            right = columns if rows > columns else min(left + STRIP, columns)
            for i in range(top, bottom, lanes(source)):
                for j in range(left, right, lanes(source)):
                    to = tail(target, (sample * rows + i) * columns + j)
                    at = tail(source, (sample * columns + j) * rows + i)
                    _transpose_square(to, columns, at, rows, bottom - i, right - j)


@inline
def _transpose_square(
    target: Array, target_pitch: int, source: Array, source_pitch: int, rows: int, columns: int
) -> None:
    """Move one square through the registers. At an edge, only `rows` × `columns` of it exist."""
    square = registers(source, WIDEST_SQUARE)
    for j in range(lanes(source)):
        square[j] = load_up_to(source, min(j, columns - 1) * source_pitch, rows, 0)
    transpose(square)
    for i in range(lanes(source)):
        if i < rows:
            prefetch(target, i * target_pitch + 2 * lanes(source))
            store_up_to(target, i * target_pitch, columns, square[i])
