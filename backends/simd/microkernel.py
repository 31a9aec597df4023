"""The microkernel: one tile of sums, kept in registers while it runs through their terms.

    out[row.other + j] += Σ over terms of  a[row.a + term.a] · b[term.other + j]

Vectors run along j, the tile's columns. `a` is only ever read one number at a time and broadcast,
so it can lie in memory in any way: the tables of rows and of terms say where.

A scalar loop loads two numbers for each multiplication, and loading is the slow part. A tile of
R rows and V vectors loads R + V values, and does R · V multiplications with them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import ceil_div

from .host import REGISTERS
from .jit import address, call, callee, inline
from .memory import first_lanes
from .vectors import (
    broadcast,
    keep_order,
    lanes,
    load,
    load_masked,
    prefetch,
    registers,
    store_masked,
    tail,
)

# One entry of a table: an offset into `a`, and one into `out` or `b`. Only thin layers use masks.
ENTRY = np.dtype([("a", np.int64), ("other", np.int64), ("mask", np.int64)])

MOST_VECTORS = 4 if REGISTERS == 32 else 2


@cache
def microkernel(
    height: int, width: int, is_full: bool = True, lane_by_lane: bool = False
) -> Callable[..., None]:
    """Return the microkernel for tiles of `height` rows and `width` vectors.

    These are constants when it compiles, so the loops over r and v unroll, and `sums` becomes
    registers. A tile that `is_full` has a column for every lane, and needs no masks. In a depthwise
    layer `a` has a number for each column too, and goes `lane_by_lane`.
    """

    def tiles(
        out: Array,
        rows: Array,
        a: Array,
        terms: Array,
        b: Array,
        columns: int,
        bias: Array,
        upcoming: Array,
    ) -> None:
        n, sums = lanes(a), registers(a)
        columns = width * n if is_full else columns
        for first in range(0, len(rows), height):
            tile, fetched = tail(rows, first), min(first // height * len(terms) * n, len(upcoming))
            for r in range(height):
                start, at = (bias, 0) if len(bias) else (out, tile[r].other)
                for v in range(width):
                    sums[r * width + v] = load_masked(
                        start, at + v * n, 1, first_lanes(columns - v * n)
                    )
            step = tile[min(1, height - 1)].a - tile[0].a
            for k in range(len(terms)):
                term = terms[k]
                if 2 * width > MOST_VECTORS:  # a wide tile streams through b
                    prefetch(upcoming, fetched + k * n)
                elif width == 2:  # a narrow one through `a`, so ask for that of some later rows
                    prefetch(a, tile[0].a + term.a + step * (32 + (k & 7)))
                for r in range(height):
                    cell = tile[r].a + term.a
                    for v in range(width):
                        if lane_by_lane:
                            factor = load_masked(a, cell + v * n, 1, first_lanes(columns - v * n))
                        else:
                            factor = broadcast(a, cell)
                        sums[r * width + v] += factor * load(b, term.other + v * n)
                    keep_order()
            for r in range(height):
                at = tile[r].other
                for v in range(width):
                    store_masked(
                        out, at + v * n, 1, first_lanes(columns - v * n), sums[r * width + v]
                    )

    return callee(tiles)


def heights(width: int) -> range:
    """Return the heights of tile to compile. Some registers must be left for the factors."""
    return range(1, 9 if 8 * width <= REGISTERS // 2 else 7)


@cache
def addresses(dtype: DType, width: int, is_full: bool, lane_by_lane: bool) -> Array:
    """Compile the microkernel for each height, and return where their machine code lies."""
    numbers, table = np.empty(0, dtype), np.empty(0, ENTRY)
    example = numbers, table, numbers, table, numbers, 0, numbers, numbers
    return np.array(
        [address(microkernel(h, width, is_full, lane_by_lane), *example) for h in heights(width)]
    )


@inline
def multiply(kernels: Array, out: Array, rows: Array, others: Any) -> None:
    """Cover the rows with tiles of two neighbouring heights, so that none is tiny."""
    if len(rows):
        height, taller = divmod(len(rows), ceil_div(len(rows), len(kernels)))
        split = taller * (height + 1)
        if split:
            call(kernels[height], (out, rows[:split], *others))
        call(kernels[height - 1], (out, rows[split:], *others))
