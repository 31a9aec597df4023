"""The microkernel: one tile of sums, kept in registers while it runs through their terms.

    out[row.other + j] += Σ over terms of  a[row.a + term.a] · b[term.other + j]

Vectors run along j, the tile's columns. `a` is only ever read one number at a time and broadcast,
so it can lie in memory in any way: the tables of rows and of terms say where.

A scalar loop loads two numbers for each multiplication, and loading is the slow part. A tile of
R rows and V vectors loads R + V values, and does R · V multiplications with them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import ceil_div

from . import vectors
from .host import REGISTERS
from .jit import address, call, callee, inline
from .vectors import broadcast, lanes, load, load_first, prefetch, registers, store_first, tail

# One entry of a table: an offset into `a`, and one into `out` or `b`. Only thin layers use masks.
ENTRY = np.dtype([("a", np.int64), ("other", np.int64), ("mask", np.int64)])

MOST_VECTORS = 4 if REGISTERS == 32 else 2


class Extras(NamedTuple):
    """The rest of a microkernel's arguments."""

    columns: int  # that exist; a layer's last tile may have idle lanes
    bias: Array  # what the sums start from, or if it is empty, they add to `out`
    upcoming: Array  # memory to fetch meanwhile
    thin: tuple[int, int, int] = (0, 0, 0)  # three offsets that only thin layers need


@cache
def microkernel(height: int, width: int, is_full: bool = True, lane_by_lane: bool = False) -> Any:
    """Return the microkernel for tiles of `height` rows and `width` vectors.

    These are constants when it compiles, so the loops over r and v unroll, and `sums` becomes
    registers. A tile that `is_full` has no idle lanes, and needs no masks. In a depthwise layer `a`
    has a number for each column too, and goes `lane_by_lane`.
    """

    def tiles(out: Array, rows: Array, a: Array, terms: Array, b: Array, extras: Extras) -> None:
        n, sums, bias = lanes(a), registers(a), extras.bias
        columns = width * n if is_full else extras.columns
        for first in range(0, len(rows), height):
            tile = tail(rows, first)
            for r in range(height):
                start, at = (bias, 0) if len(bias) else (out, tile[r].other)
                for v in range(width):
                    sums[r * width + v] = load_first(start, at + v * n, columns - v * n)

            for k in range(len(terms)):
                if 2 * width > MOST_VECTORS:
                    _fetch_upcoming(extras.upcoming, first // height * len(terms), k)
                elif width == 2 and height > 1:
                    _fetch_later_rows(tail(a, terms[k].a), tile, k)
                for r in range(height):
                    cell = tile[r].a + terms[k].a
                    for v in range(width):
                        if lane_by_lane:
                            factor = load_first(a, cell + v * n, columns - v * n)
                        else:
                            factor = broadcast(a, cell)
                        i, weights = r * width + v, load(b, terms[k].other + v * n)
                        sums[i] = vectors.multiply_add(factor, weights, sums[i])
                    vectors.keep_order()

            for r in range(height):
                at = tile[r].other
                for v in range(width):
                    store_first(out, at + v * n, columns - v * n, sums[r * width + v])

    return callee(tiles)


@inline
def _fetch_upcoming(upcoming: Array, done: int, k: int) -> None:
    """A wide tile goes through b fast. So each term asks for one more vector of the next b."""
    prefetch(upcoming, min(done * lanes(upcoming), len(upcoming)) + k * lanes(upcoming))


@inline
def _fetch_later_rows(a: Array, tile: Array, k: int) -> None:
    """A narrow tile goes through `a` fast. So its terms take turns to ask for rows 32 to 39."""
    prefetch(a, tile[0].a + (tile[1].a - tile[0].a) * (32 + (k & 7)))


@cache
def compile_heights(maker: Callable[..., Any], dtype: DType, width: int, *variant: int) -> Array:
    """Return where `maker`'s machine code lies, for each height that leaves registers to spare."""
    numbers, table = np.empty(0, dtype), np.empty(0, ENTRY)
    example = numbers, table, numbers, table, numbers, Extras(0, numbers, numbers)
    heights = range(1, 9 if 8 * width <= REGISTERS // 2 else 7)
    return np.array([address(maker(height, width, *variant), *example) for height in heights])


@inline
def multiply(
    kernels: Array, out: Array, rows: Array, a: Array, terms: Array, b: Array, extras: Extras
) -> None:
    """Cover the rows with tiles of two neighbouring heights, so that none is tiny."""
    if len(rows):
        height, taller = divmod(len(rows), ceil_div(len(rows), len(kernels)))
        split, left_to_fetch = (
            taller * (height + 1),
            extras.upcoming[taller * len(terms) * lanes(a) :],
        )
        if split:
            call(kernels[height], (out, rows[:split], a, terms, b, extras))
        rest = Extras(extras.columns, extras.bias, left_to_fetch, extras.thin)
        call(kernels[height - 1], (out, rows[split:], a, terms, b, rest))
