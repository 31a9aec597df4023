"""The input and output transforms of one channel, on vectors.

Each is two passes, one for each axis:

    image  -- down -->  lines  -- across -->  values
    image  <-- down --  lines  <-- across --  sums

*Down* combines whole rows, so a lane is a column, and it is also the copy from or to the array.
*Across* combines the cells of a row, so it deinterleaves them first, and a lane is a patch.
"""

from typing import Any

from convref.dtypes import Array

from ..simd.jit import inline
from ..simd.memory import load_up_to, store_up_to
from ..simd.vectors import (
    Vector,
    lanes,
    load,
    load_deinterleaved,
    prefetch,
    registers,
    splat,
    store,
    store_interleaved,
    where,
)
from .patches import Images

# The entries are compile-time constants, so zeros cost nothing and ones need no multiplication.
Constants = tuple[tuple[float, ...], ...]


@inline
def inputs_down(
    lines: Array, pitch: int, channel: Array, images: Images, strips: Array, matrix: Constants
) -> None:
    """lines = Bᵀ rows. A strip's last vector spills over, and the next strip writes on top."""
    n, rows = len(matrix), registers(lines)
    for s in range(len(strips)):
        index, cell, length = strips[s, 0], strips[s, 1], strips[s, 2]
        top, bottom = strips[s, 3], strips[s, 4]
        done = 0
        while done < length:
            for i in range(n):
                rows[i] = splat(lines, 0)
                if top <= i < bottom:
                    at = cell + i * images.width + done
                    rows[i] = load_up_to(channel, at, length - done)
                    prefetch(channel, at + images.height * images.width)  # the next channel
            for i in range(n):
                store(lines, i * pitch + index + done, _combine(matrix[i], rows))
            done += lanes(lines)


@inline
def inputs_across(
    values: Array,
    value_pitch: int,
    lines: Array,
    line_pitch: int,
    inside: Array,
    inside_pitch: int,
    matrix: Constants,
    ways: Any,
) -> None:
    """values[i, j] = (lines B)[i, j], for a vector of patches. Only `len(ways)` is used."""
    m, n, cells = len(ways), len(matrix), registers(lines)
    for i in range(n):
        # Loading from cell 2 gives columns 2 to m + 1, of which the last two are kept. Loading
        # from cell 0 then gives the first m.
        load_deinterleaved(cells, lines, i * line_pitch + 2, ways)
        cells[m], cells[m + 1] = cells[m - 2], cells[m - 1]
        load_deinterleaved(cells, lines, i * line_pitch, ways)
        for j in range(n):
            cells[j] = where(load(inside, j * inside_pitch) > 0, cells[j], 0)
        for j in range(n):
            store(values, (i * n + j) * value_pitch, _combine(matrix[j], cells))


@inline
def outputs_across(
    lines: Array, line_pitch: int, sums: Array, sum_pitch: int, matrix: Constants
) -> None:
    """lines = sums A, for a vector of patches."""
    m, n = len(matrix), len(matrix[0])
    row, cells = registers(sums), registers(sums)
    for i in range(n):
        for j in range(n):
            row[j] = load(sums, (i * n + j) * sum_pitch)
        for j in range(m):
            cells[j] = _combine(matrix[j], row)
        store_interleaved(lines, i * line_pitch, cells, matrix)


@inline
def outputs_down(
    channel: Array,
    images: Images,
    strips: Array,
    lines: Array,
    pitch: int,
    matrix: Constants,
    bias: Vector,
) -> Vector:
    """rows = Aᵀ lines + bias. Return zeros, with a NaN among them if a result is not finite."""
    m, n = len(matrix), len(matrix[0])
    rows, nans = registers(lines), splat(lines, 0)
    for s in range(len(strips)):
        index, cell, length, bottom = strips[s, 0], strips[s, 1], strips[s, 2], strips[s, 4]
        done = 0
        while done < length:
            for i in range(n):
                rows[i] = load_up_to(lines, i * pitch + index + done, length - done)
            for i in range(m):
                if i < bottom:
                    at, results = cell + i * images.width + done, _combine(matrix[i], rows) + bias
                    store_up_to(channel, at, length - done, results)
                    prefetch(channel, at + images.height * images.width)
                    nans += results * 0
            done += lanes(lines)
    return nans


@inline
def _combine(coefficients: tuple[float, ...], vectors: Any) -> Vector:
    total = splat(vectors[0], -0.0)  # adding to −0 changes nothing, so it is optimised away
    for j in range(len(coefficients)):
        if coefficients[j] != 0:
            total += coefficients[j] * vectors[j]
    return total
