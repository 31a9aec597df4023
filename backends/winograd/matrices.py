"""The matrices of Winograd's F(m, 3): m outputs of a 3-tap filter from m + 2 multiplications.

    y = Aᵀ [(G w) ⊙ (Bᵀ x)]

Multiplying two polynomials is a convolution. It can also be done by evaluating both at a few
points, multiplying the values, and interpolating. That is Toom and Cook's method; correlation is
its transpose, so the interpolation acts on x and the evaluation of the other factor on y.
"""

from fractions import Fraction
from math import prod
from typing import NamedTuple

Matrix = tuple[tuple[Fraction, ...], ...]

# Infinity is always one more point. A point's powers magnify rounding errors, and pairing 2 with
# −1/2 instead of −2 keeps them smaller.
POINTS = {
    2: (Fraction(0), Fraction(1), Fraction(-1)),
    4: (Fraction(0), Fraction(1), Fraction(-1), Fraction(2), Fraction(-1, 2)),
}
TAPS = 3


class Transforms(NamedTuple):
    """The three matrices, for n = m + 2 points."""

    outputs: Matrix  # Aᵀ (m, n)
    filters: Matrix  # G  (n, 3)
    inputs: Matrix  # Bᵀ (n, n)


def derive(points: tuple[Fraction, ...]) -> Transforms:
    """Return the exact matrices for these distinct points and infinity.

    >>> [[int(entry) for entry in row] for row in derive(POINTS[2]).inputs]
    [[-1, 0, 1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]]
    """
    others = [[other for other in points if other != point] for point in points]
    # Lagrange's polynomial for a point is zero at the others. Its divisor moves into G, which is
    # applied only once for each filter.
    inputs = [(*_with_roots(roots), Fraction(0)) for roots in others] + [_with_roots(list(points))]
    divisors = [prod(point - root for root in roots) for point, roots in zip(points, others)]
    filters = [
        tuple(power / divisor for power in row)
        for row, divisor in zip(_evaluation(points, TAPS), [*divisors, 1])
    ]
    outputs = zip(*_evaluation(points, len(points) + 2 - TAPS))
    return Transforms(tuple(outputs), tuple(filters), tuple(inputs))


def _evaluation(points: tuple[Fraction, ...], terms: int) -> Matrix:
    """Return the matrix that evaluates a polynomial. At infinity only its last term counts."""
    at_infinity = tuple(Fraction(power == terms - 1) for power in range(terms))
    return (*[tuple(point**power for power in range(terms)) for point in points], at_infinity)


def _with_roots(roots: list[Fraction]) -> tuple[Fraction, ...]:
    """Return the coefficients of Π (t − root), lowest power first."""
    coefficients = [Fraction(1)]
    for root in roots:
        raised, kept = [Fraction(0), *coefficients], [*coefficients, Fraction(0)]
        coefficients = [a - root * b for a, b in zip(raised, kept)]
    return tuple(coefficients)
