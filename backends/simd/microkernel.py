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
from .memory import load_up_to, store_up_to
from .vectors import broadcast, keep_order, lanes, load, prefetch, registers, tail

# One entry of a table: an offset into `a`, and one into `out` or `b`. Only thin layers use masks.
ENTRY = np.dtype([("a", np.int64), ("other", np.int64), ("mask", np.int64)])

MOST_VECTORS = 4 if REGISTERS == 32 else 2


@cache
def microkernel(height: int, width: int, lane_by_lane: bool = False) -> Callable[..., None]:
    """Return the microkernel for tiles of `height` rows and `width` vectors.

    These are constants when it compiles, so the loops over r and v unroll, and `sums` becomes
    registers. In a depthwise layer `a` has a number for each column too, and goes `lane_by_lane`.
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
        n, sums, fetched = lanes(a), registers(a), 0
        for first in range(0, len(rows), height):
            last = min(len(rows) - first, height) - 1  # a short tile repeats its last row
            tile, fetched = tail(rows, first), min(fetched, len(upcoming))
            for r in range(height):
                start, at = (bias, 0) if len(bias) else (out, tile[min(r, last)].other)
                for v in range(width):
                    sums[r * width + v] = load_up_to(start, at + v * n, columns - v * n)
            for term in terms:
                prefetch(upcoming, fetched)
                fetched += n
                for r in range(height):
                    cell = tile[min(r, last)].a + term.a
                    for v in range(width):
                        if lane_by_lane:
                            factor = load_up_to(a, cell + v * n, columns - v * n)
                        else:
                            factor = broadcast(a, cell)
                        sums[r * width + v] += factor * load(b, term.other + v * n)
                    keep_order()
            for r in range(height):
                for v in range(width):
                    at = tile[min(r, last)].other + v * n
                    store_up_to(out, at, columns - v * n, sums[r * width + v])

    return callee(tiles)


def tallest(width: int) -> int:
    """Return the most rows in a tile of so many vectors."""
    return 8 if 8 * width <= REGISTERS // 2 else 6


@cache
def addresses(width: int, dtype: DType, lane_by_lane: bool = False) -> Array:
    """Return the microkernel to use for each number of rows, from 0 up to the tallest."""
    numbers, table = np.empty(0, dtype), np.empty(0, ENTRY)
    example = numbers, table, numbers, table, numbers, 0, numbers, numbers
    return by_height(
        width, lambda height: address(microkernel(height, width, lane_by_lane), *example)
    )


def by_height(width: int, compile_for: Callable[[int], int]) -> Array:
    """Compile a few heights of tile, and list for each number of rows the first that holds it."""
    heights = (2, 4, 5, 6) if tallest(width) == 6 else (2, 4, 6, 8)
    return np.array(
        [compile_for(min(h for h in heights if h >= n)) for n in range(heights[-1] + 1)]
    )


@inline
def multiply(kernels: Array, out: Array, rows: Array, others: Any) -> None:
    """Cover the rows with tiles. The last two share what is left, so that neither is tiny."""
    height = len(kernels) - 1
    left = len(rows) % height
    if left and len(rows) > height:
        left += height
    if len(rows) > left:
        call(kernels[height], (out, rows[: len(rows) - left], *others))
    if left:
        call(
            kernels[ceil_div(left, ceil_div(left, height))],
            (out, rows[len(rows) - left :], *others),
        )
