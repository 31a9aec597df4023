"""Microkernels for thin layers: photos, signals, and groups with few output channels.

There, most lanes of a vector along the channels would be idle. So these run their vectors along a
row of a channels-first image, on the same tables. A row of the table is now a vector of targets, a
tile's columns are single output channels, and masks keep a load or store inside the image's row.
"""

from functools import cache
from typing import Any

from convref.dtypes import Array

from ..simd import vectors
from ..simd.jit import callee
from ..simd.microkernel import Extras
from ..simd.vectors import broadcast, load_masked, prefetch, registers, store_masked, tail


@cache
def along_rows(height: int, width: int, out_step: int, a_step: int) -> Any:
    """Return the microkernel of y or dx. The steps are those from one lane to the next."""

    def tiles(out: Array, rows: Array, a: Array, terms: Array, b: Array, extras: Extras) -> None:
        columns, bias, _, (plane, a_ahead, out_ahead) = extras
        sums, mask = registers(a), rows[0].mask
        a_ahead += terms[len(terms) // 2].a if len(terms) else 0
        for first in range(0, len(rows), height):
            tile = tail(rows, first)
            for r in range(height):
                prefetch(a, tile[r].a + a_ahead)
                prefetch(out, tile[r].other + out_ahead)
                for v in range(width):
                    column = min(v, columns - 1)
                    if len(bias):
                        sums[r * width + v] = broadcast(bias, column)
                    else:
                        at = tile[r].other + column * plane
                        sums[r * width + v] = load_masked(out, at, out_step, mask)
            for term in terms:
                for r in range(height):
                    cells = load_masked(a, tile[r].a + term.a, a_step, term.mask)
                    for v in range(width):
                        i, weight = r * width + v, broadcast(b, term.other + v)
                        sums[i] = vectors.multiply_add(cells, weight, sums[i])
                    vectors.keep_order()
            for r in range(height):
                at = tile[r].other
                for v in range(width):
                    lanes = mask if v < columns else 0
                    store_masked(out, at + v * plane, out_step, lanes, sums[r * width + v])

    return callee(tiles)


@cache
def dot_products(height: int, width: int, _: int, a_step: int) -> Any:
    """Return that of dw, where the tables have changed places. Each lane sums its own positions."""

    def tiles(out: Array, rows: Array, a: Array, terms: Array, b: Array, extras: Extras) -> None:
        columns, _, _, (plane, a_ahead, b_ahead) = extras
        sums, mask = registers(a), terms[0].mask
        for first in range(0, len(rows), height):
            tile = tail(rows, first)
            for i in range(height * width):
                sums[i] = vectors.splat(a, 0)
            for term in terms:
                prefetch(a, tile[0].a + term.a + a_ahead)
                prefetch(b, term.other + b_ahead)
                for r in range(height):
                    cells = load_masked(a, tile[r].a + term.a, a_step, tile[r].mask)
                    for v in range(width):
                        i, at = r * width + v, term.other + min(v, columns - 1) * plane
                        sums[i] = vectors.multiply_add(cells, load_masked(b, at, 1, mask), sums[i])
                    vectors.keep_order()
            for r in range(height):
                for v in range(width):
                    out[tile[r].other + v] += vectors.sum_lanes(sums[r * width + v])

    return callee(tiles)
