"""The input and output transforms, on one vector of patches at a time. Each lane is a patch."""

from typing import Any

from convref.dtypes import Array

from ..numba_direct.jit import inline
from ..numba_direct.vectors import (
    Vector,
    load,
    load_dealt,
    registers,
    splat,
    store,
    store_interleaved,
)

# The entries are compile-time constants, so zeros cost nothing and ones need no multiplication.
Constants = tuple[tuple[float, ...], ...]


@inline
def transform_inputs(
    values: Array, value_pitch: int, lines: Array, line_pitch: int, matrix: Constants, hands: Any
) -> None:
    """values[i, j] = (Bᵀ patch B)[i, j]. `hands` is any tuple of m entries."""
    n = len(matrix)
    row, halfway = registers(lines, (matrix, (0,))), registers(lines, (matrix, matrix))
    for i in range(n):
        load_dealt(row, lines, i * line_pitch + 2, hands)  # for the patch's last two columns
        row[n - 2], row[n - 1] = row[n - 4], row[n - 3]
        load_dealt(row, lines, i * line_pitch, hands)
        for j in range(n):
            halfway[j * n + i] = _combine(matrix[j], row, 0)
    for j in range(n):
        for i in range(n):
            store(values, (i * n + j) * value_pitch, _combine(matrix[i], halfway, j * n))


@inline
def transform_outputs(
    lines: Array, line_pitch: int, sums: Array, sum_pitch: int, matrix: Constants, bias: Vector
) -> Vector:
    """patch = Aᵀ sums A + bias. Return zeros, or NaN in each lane where a result is not finite."""
    m, n = len(matrix), len(matrix[0])
    row, halfway = registers(sums, (matrix[0], (0,))), registers(sums, (matrix, matrix[0]))
    for j in range(n):
        for i in range(n):
            row[i] = load(sums, (i * n + j) * sum_pitch)
        for i in range(m):
            halfway[i * n + j] = _combine(matrix[i], row, 0)
    alarm = splat(sums, 0)
    for i in range(m):
        for j in range(m):
            row[j] = _combine(matrix[j], halfway, i * n) + bias
            alarm += row[j] * 0
        store_interleaved(lines, i * line_pitch, row, matrix)
    return alarm


@inline
def _combine(coefficients: tuple[float, ...], vectors: Any, first: int) -> Vector:
    total = splat(vectors[first], -0.0)  # adding to −0 changes nothing, so it is optimised away
    for j in range(len(coefficients)):
        if coefficients[j] != 0:
            total += coefficients[j] * vectors[first + j]
    return total
