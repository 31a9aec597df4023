"""Writing a filter's result over its own data, without a copy of the whole array."""

import mmap
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

from ..dtypes import Array
from ..geometry import Shape
from .blocks import Block


def may_overlap(out: Array, data: Array) -> bool:
    """Whether a write to `out` could change the data, in memory or through a file."""
    if np.may_share_memory(out, data):
        return True
    out_map = _map_of(out)
    data_map = _map_of(data)
    if out_map is None or data_map is None or out_map is data_map:
        return False
    return _is_same_file(out_map, data_map)


def is_same_array(out: Array, data: Array) -> bool:
    """Whether each entry of `out` lies where the same entry of the data does."""
    if out.shape != data.shape or out.strides != data.strides or out.itemsize != data.itemsize:
        return False
    return may_overlap(out, data) and _start(out) == _start(data)


def overwrite(
    out: Array,
    cuts: list[list[slice]],
    filter_block: Callable[[Block], Array],
    kernel_shape: Shape,
    mode: str,
) -> None:
    """Write each block's result as soon as no later block reads that block's cells.

    A block is as thick as the kernel's reach, so only its neighbours read it.
    """

    def last_reader(index: int, count: int, taps: int) -> int:
        if taps == 1:
            return index
        if mode == "wrap" and index == 0:
            return count - 1
        return min(index + 1, count - 1)

    counts = [len(axis_cuts) for axis_cuts in cuts]
    waiting: dict[Shape, list[tuple[Block, Array]]] = defaultdict(list)
    for place, block in zip(np.ndindex(*counts), product(*cuts)):
        reader = tuple(map(last_reader, place, counts, kernel_shape))
        waiting[reader].append((block, filter_block(block)))
        for finished, result in waiting.pop(place, []):
            out[finished] = result


def _map_of(array: Array) -> np.memmap | None:
    """Return the memory-mapped array that this one is a view of, if any."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) else None


def _is_same_file(first: np.memmap, second: np.memmap) -> bool:
    try:
        return Path(first.filename).samefile(second.filename)  # type: ignore[arg-type]
    except (OSError, TypeError):  # a file has no name now, so assume the worst
        return True


def _start(array: Array) -> int:
    """Return where an array's first entry lies: in its file if it is mapped, or else in memory."""
    whole = _map_of(array)
    if whole is None:
        return array.ctypes.data
    return whole.offset + array.ctypes.data - whole.ctypes.data
