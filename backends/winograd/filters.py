"""G w Gᵀ for every filter, packed in the order that the microkernel reads it."""

from functools import cache, lru_cache

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import ceil_div

from ..simd.host import REGISTERS
from ..simd.jit import callee
from ..simd.memory import load_up_to, store_up_to
from ..simd.team import Loop
from ..simd.vectors import broadcast, lanes, registers, splat, tail
from .matrices import POINTS, TAPS, derive

# The microkernel's tile. Each block of WIDTH vectors of patches reads all the weights, so wide
# is good. A *panel* holds the weights of HEIGHT target channels.
HEIGHT, WIDTH = (6, 4) if REGISTERS == 32 else (4, 3)
ALL_TAPS = TAPS * TAPS


def transform_filters(w: Array, groups: int, m: int, backward: bool, threads: int) -> Array:
    """w (O, I, 3, 3) -> (G, panels, n * n, source channels, HEIGHT), filled up with zeros.

    dx is dy convolved with the filters turned round, and their channel axes swapped.
    """
    outputs, inputs = len(w) // groups, w.shape[1]
    steps = inputs * ALL_TAPS, ALL_TAPS
    if backward:
        outputs, inputs, steps = inputs, outputs, steps[::-1]
    matrix = _both_axes(m, backward, w.dtype)
    filters = np.empty((groups, ceil_div(outputs, HEIGHT), (m + 2) ** 2, inputs, HEIGHT), w.dtype)
    loop = _loop(groups * filters.shape[1], filters.size, w.dtype, threads)
    scratch = np.empty((loop.workers, ALL_TAPS * inputs * HEIGHT), w.dtype)
    loop(filters.ravel(), w.ravel(), matrix, groups, outputs, inputs, *steps, scratch)
    return filters


@lru_cache(maxsize=128)
def _loop(panels: int, work: int, dtype: DType, threads: int) -> Loop:
    return Loop(_transform_panels, panels, work, threads)


@cache
def _both_axes(m: int, turned: bool, dtype: DType) -> Array:
    """Return G ⊗ G, flat: (n * n, 9). The products are exact, and only then rounded."""
    matrix = np.array(derive(POINTS[m]).filters, object)[:, :: -1 if turned else 1]
    return np.kron(matrix, matrix).astype(dtype).ravel()


@callee
def _transform_panels(
    worker: int,
    first: int,
    stop: int,
    filters: Array,
    w: Array,
    matrix: Array,
    groups: int,
    outputs: int,
    inputs: int,
    output_step: int,
    input_step: int,
    scratch: Array,
) -> None:
    """Copy each panel's weights to `taps` (9, I, HEIGHT), and multiply the matrix by that."""
    panels, entries, length = ceil_div(outputs, HEIGHT), len(matrix) // ALL_TAPS, inputs * HEIGHT
    vectors, taps = registers(w), scratch[worker]
    for number in range(first, stop):
        group, panel = divmod(number, panels)
        for c in range(inputs):
            for r in range(HEIGHT):
                o = panel * HEIGHT + r
                start = group * (len(w) // groups) + min(o, outputs - 1) * output_step
                weights, packed = tail(w, start + c * input_step), tail(taps, c * HEIGHT + r)
                for k in range(ALL_TAPS):
                    packed[np.uint64(k * length)] = weights[k] if o < outputs else 0

        for p in range(0, length, lanes(w)):
            for k in range(ALL_TAPS):
                vectors[k] = load_up_to(taps, k * length + p, length - p)
            for e in range(entries):
                total = splat(w, 0)
                for k in range(ALL_TAPS):
                    total += broadcast(matrix, e * ALL_TAPS + k) * vectors[k]
                store_up_to(filters, (number * entries + e) * length + p, length - p, total)
