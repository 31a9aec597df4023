"""Writing a filter's result over its own data, without a copy of the whole array."""

import mmap
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import Array
from ..geometry import Shape
from .blocks import Block

MOST_WORK = 10**4  # that NumPy may spend on telling interleaved views apart


class Mapping(NamedTuple):
    """The file behind an array. Only `numpy.memmap` knows its name, and where the array starts."""

    memory: mmap.mmap
    name: str | None
    start: int | None


def may_overlap(out: Array, data: Array) -> bool:
    """Whether a write to `out` could change the data, in memory or through a file."""
    if np.may_share_memory(out, data, MOST_WORK):  # type: ignore[arg-type]
        return True
    return _may_be_one_file(_mapping_of(out), _mapping_of(data))


def is_same_array(out: Array, data: Array) -> bool:
    """Whether each entry of `out` lies where the same entry of the data does."""
    if out.shape != data.shape or out.strides != data.strides or out.itemsize != data.itemsize:
        return False
    if out.ctypes.data == data.ctypes.data:
        return True
    first = _mapping_of(out)
    second = _mapping_of(data)
    if first is None or second is None or first.start is None:
        return False
    return first.start == second.start and _may_be_one_file(first, second)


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


def _mapping_of(array: Array) -> Mapping | None:
    """Follow a view back to the memory that it came from, and return None if that is no map."""
    view: Any = None
    owner: Any = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        view = owner
        owner = view.obj if isinstance(view, memoryview) else getattr(view, "base", None)
    if owner is None:
        return None
    if isinstance(view, np.memmap):
        return Mapping(owner, view.filename, view.offset + array.ctypes.data - view.ctypes.data)
    return Mapping(owner, None, None)


def _may_be_one_file(first: Mapping | None, second: Mapping | None) -> bool:
    """Whether two maps, which share no address, could still share their bytes."""
    if first is None or second is None or first.memory is second.memory:
        return False
    try:
        if first.memory.size() != second.memory.size():
            return False
        return first.name is None or second.name is None or Path(first.name).samefile(second.name)
    except (OSError, ValueError):  # a file cannot be asked, so assume the worst
        return True
