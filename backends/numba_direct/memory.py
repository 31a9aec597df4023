"""Moving numbers between flat arrays, a vector at a time."""

import numpy as np

from convref.dtypes import Array
from convref.geometry import ceil_div

from .jit import inline
from .vectors import Vector, lanes, load, load_masked, store, store_masked

CACHE_LINE = 64  # bytes


inline(ceil_div)  # so that compiled code can call it


def round_up(size: int, block: int) -> int:
    """Return the length of those blocks together."""
    return ceil_div(size, block) * block


def flat_input(array: Array) -> Array:
    """Return a flat, read-only view, so that one compiled kernel serves read-only arrays too."""
    view = array.ravel()
    view.setflags(write=False)
    return view


@inline
def first_aligned(scratch: Array) -> int:
    """Return the first index at which a cache line starts. It is below CACHE_LINE."""
    return -int(np.int64(scratch.ctypes.data)) % CACHE_LINE // scratch.itemsize


@inline
def load_up_to(array: Array, index: int, count: int, fill: float) -> Vector:
    """Load a vector, of which only the first `count` numbers may exist."""
    if count >= lanes(array):
        return load(array, index)
    return load_masked(array, index, count, fill, 0)


@inline
def store_up_to(array: Array, index: int, count: int, vector: Vector) -> None:
    """Store at most the first `count` numbers of a vector."""
    if count >= lanes(array):
        store(array, index, vector)
    else:
        store_masked(array, index, count, vector)
