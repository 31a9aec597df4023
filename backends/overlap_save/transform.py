"""The fast Fourier transform (FFT), with a separate transform in each lane of a vector.

A *strip* is an array of complex vectors, each stored as its real lanes and then its imaginary
lanes. The lanes never meet, so the code reads as a scalar FFT and needs no shuffles.

Read n numbers as the coefficients of a polynomial in t, modulo t^n - 1. A *stage* splits each such
*remainder* into four. One of 4q numbers, modulo t^(4q) - r^4 for some root of unity r, becomes four
of q numbers, modulo t^q - r, t^q + r, t^q + ir and t^q - ir. In the end each remainder is one
number: the polynomial's value at a root of unity, called a *bin*.

The bins come out in bit-reversed order. A product of spectra does not mind, and the inverse takes
them in that order.

>>> from convref_backends.simd.host import lane_count
>>> from convref_backends.simd.jit import kernel
>>> strip = np.zeros((4, 2, lane_count(8)))
>>> strip[:, 0, 0] = [1, 2, 3, 4]
>>> kernel(forward)(strip.ravel(), 4, 4, 1, roots_for(4, strip.dtype))
>>> (strip[:, 0, 0] + 1j * strip[:, 1, 0]).tolist()
[(10+0j), (-2+0j), (-2+2j), (-2-2j)]
"""

from functools import lru_cache

import numpy as np

from convref.dtypes import Array, DType

from ..simd.jit import inline, routine
from ..simd.vectors import Vector, broadcast, lanes, load, store

Complex = tuple[Vector, Vector]

ODD_POWERS_OF_TWO = 0xAAAAAAAA  # the bits of 2, 8, 32 and so on


def bit_reversed(count: int) -> Array:
    """Return where each bin lies on the unit circle, in turns. The count is a power of two.

    >>> bit_reversed(4).tolist()
    [0.0, 0.5, 0.25, 0.75]
    """
    turns = np.zeros(1)
    while len(turns) < count:
        turns = np.concatenate([turns, turns + 0.5 / len(turns)])
    return turns


def on_unit_circle(turns: Array) -> Array:
    """Return exp(-2πi · turns). Quarter turns are taken out exactly, so the angle stays small."""
    quarters = np.rint(4 * turns)
    angle = 2 * np.pi * (turns - quarters / 4)
    rotation = np.array([1, -1j, -1, 1j])[quarters.astype(int) % 4]
    points: Array = rotation * (np.cos(angle) - 1j * np.sin(angle))
    return points


@lru_cache(maxsize=32)
def roots_for(length: int, dtype: DType) -> Array:
    """Return r, r² and r³ for each remainder. Earlier stages use the table's start."""
    turns = bit_reversed(length // 4) / 4
    powers = on_unit_circle(np.outer(turns, [1, 2, 3]))
    return powers.view(np.float64).astype(dtype).ravel()


@routine
def forward(strip: Array, size: int, length: int, inner: int, roots: Array) -> None:
    """Transform a strip of `size` vectors, seen as (outer, length, inner), along its middle."""
    remainders = 1  # into which each transform has been split so far
    if length & ODD_POWERS_OF_TWO:
        _two_point_stage(strip, size, length * inner // 2)
        remainders = 2
    while remainders < length:
        quarter = length * inner // (4 * remainders)
        for number, start in enumerate(range(0, size, 4 * quarter)):
            r1, r2, r3 = _powers(roots, number, remainders)
            for i in range(start, start + quarter):
                a = get(strip, i)
                b = times(get(strip, i + quarter), r1)
                c = times(get(strip, i + 2 * quarter), r2)
                d = times(get(strip, i + 3 * quarter), r3)
                bin0, bin1, bin2, bin3 = _four_point(a, b, c, d)
                put(strip, i, bin0)
                put(strip, i + quarter, bin2)  # 0, 2, 1, 3 is the bit-reversed order
                put(strip, i + 2 * quarter, bin1)
                put(strip, i + 3 * quarter, bin3)
        remainders *= 4


@routine
def inverse(strip: Array, size: int, length: int, inner: int, roots: Array) -> None:
    """Undo `forward`, stage by stage. The result is `length` times too large."""
    remainders = length // 4
    while remainders:
        quarter = length * inner // (4 * remainders)
        for number, start in enumerate(range(0, size, 4 * quarter)):
            r1, r2, r3 = _powers(roots, number, remainders)
            for i in range(start, start + quarter):
                bin0 = get(strip, i)
                bin2 = get(strip, i + quarter)
                bin1 = get(strip, i + 2 * quarter)
                bin3 = get(strip, i + 3 * quarter)
                a, d, c, b = _four_point(bin0, bin1, bin2, bin3)  # the circle runs backwards
                put(strip, i, a)
                put(strip, i + quarter, times_conjugate(b, r1))
                put(strip, i + 2 * quarter, times_conjugate(c, r2))
                put(strip, i + 3 * quarter, times_conjugate(d, r3))
        remainders //= 4
    if length & ODD_POWERS_OF_TWO:
        _two_point_stage(strip, size, length * inner // 2)


@routine
def _two_point_stage(strip: Array, size: int, half: int) -> None:
    """Split t^(2h) - 1 into t^h - 1 and t^h + 1. Doing it twice only doubles the numbers."""
    for start in range(0, size, 2 * half):
        for i in range(start, start + half):
            a = get(strip, i)
            b = get(strip, i + half)
            put(strip, i, plus(a, b))
            put(strip, i + half, _minus(a, b))


@inline
def _four_point(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    """Return a + bt + ct² + dt³ at t = 1, -i, -1 and i. This is the radix-4 *butterfly*."""
    even_sum = plus(a, c)
    even_gap = _minus(a, c)
    odd_sum = plus(b, d)
    odd_gap = _minus(b, d)
    bin1 = (even_gap[0] + odd_gap[1], even_gap[1] - odd_gap[0])
    bin3 = (even_gap[0] - odd_gap[1], even_gap[1] + odd_gap[0])
    return plus(even_sum, odd_sum), bin1, _minus(even_sum, odd_sum), bin3


@inline
def _powers(roots: Array, number: int, remainders: int) -> tuple[Complex, Complex, Complex]:
    """Return r, r² and r³ for a strip's remainder. Each of its transforms uses the same roots."""
    place = number & (remainders - 1)  # a fast `number % remainders`, for a power of two
    at = 6 * place
    r1 = (broadcast(roots, at), broadcast(roots, at + 1))
    r2 = (broadcast(roots, at + 2), broadcast(roots, at + 3))
    r3 = (broadcast(roots, at + 4), broadcast(roots, at + 5))
    return r1, r2, r3


@inline
def get(strip: Array, i: int) -> Complex:
    """Load a strip's complex vector number i."""
    return load(strip, 2 * i * lanes(strip)), load(strip, (2 * i + 1) * lanes(strip))


@inline
def put(strip: Array, i: int, z: Complex) -> None:
    """Store a strip's complex vector number i."""
    store(strip, 2 * i * lanes(strip), z[0])
    store(strip, (2 * i + 1) * lanes(strip), z[1])


@inline
def plus(z: Complex, w: Complex) -> Complex:
    """Return z + w."""
    return z[0] + w[0], z[1] + w[1]


@inline
def _minus(z: Complex, w: Complex) -> Complex:
    return z[0] - w[0], z[1] - w[1]


@inline
def times(z: Complex, w: Complex) -> Complex:
    """Return z · w."""
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


@inline
def times_conjugate(z: Complex, w: Complex) -> Complex:
    """Return z times the conjugate of w."""
    return z[0] * w[0] + z[1] * w[1], z[1] * w[0] - z[0] * w[1]
