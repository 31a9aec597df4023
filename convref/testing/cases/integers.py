"""Floats that hold whole numbers, chosen so that no allowed partial sum ever rounds."""

import numpy as np
from numpy.random import Generator

from ...dtypes import Array
from ...geometry import Shape
from .case import CANCELLING_DATA, LARGE_INTEGERS, Case

SMALL = np.array([-3, -2, -1, 1, 2, 3, *[0] * 6], np.float32)
# Each product of a convolution or of its gradients has one wide factor.
WIDE_OPERANDS = {
    (False, "wide"): ("x", "bias"),
    (False, "wide_swapped"): ("w",),
    (True, "wide"): ("x", "w"),
    (True, "wide_swapped"): ("dy",),
}


def integers(case: Case, rng: Generator) -> dict[str, Array]:
    """Return a case's operands, channels first and in any float type that holds them."""
    wide = WIDE_OPERANDS.get((bool(case.gradients), case.data), ())
    arrays = {
        name: _wide(case, shape, rng) if name in wide else _small(case, name, shape, rng)
        for name, shape in case.shapes.items()
    }
    if case.data in CANCELLING_DATA:
        _cancel(case, arrays, rng)
    return arrays


def _small(case: Case, name: str, shape: Shape, rng: Generator) -> Array:
    has_zeros = case.data not in ("integers", *LARGE_INTEGERS)
    values: Array = SMALL.take(rng.integers(12 if has_zeros else 6, size=shape))
    if case.data == "zeros" and name != "bias":
        for axis, length in enumerate(shape[:2]):  # blank a sample or a filter, and a channel
            np.moveaxis(values, axis, 0)[: int(length > 1)] = 0
    room = 2**case.arithmetic.sum_bits
    if case.is_convolution and 9 * case.longest_sum + 3 > room:
        # A narrow accumulator counts only so far. Use ±1, and leave a long sum half as many terms.
        values = np.sign(values)
        if name == ("dy" if case.gradients else "x") and case.longest_sum >= room:
            values *= rng.random(shape) < room / 2 / case.longest_sum
    return values


def _wide(case: Case, shape: Shape, rng: Generator) -> Array:
    """Return odd numbers that are as large as the operands and exact sums allow."""
    arithmetic = case.arithmetic
    limit = min(2**arithmetic.factor_bits, 2**arithmetic.sum_bits // (3 * case.longest_sum + 1))
    half = max(limit // 2, 1)
    return 2.0 * rng.integers(-half, half, shape) + 1


def _cancel(case: Case, arrays: dict[str, Array], rng: Generator) -> None:
    """Make the second half of each sum undo the first, but for a small remainder.

    The result is then exact in a narrow format, while the partial sums on the way are not.
    """
    is_swapped = case.data == "cancelling_swapped"
    # The axis of each factor along which the sum runs: channels, filters or samples.
    axes = {"w": int(not case.is_transposed), "x": 1}
    if case.gradients:
        axes = {"dy": 0, "x": 0} if is_swapped else {"w": int(case.is_transposed), "dy": 1}
    large, small = list(axes)[:: -1 if is_swapped and not case.gradients else 1]

    def halves(name: str) -> tuple[Array, Array, Array]:
        terms = np.moveaxis(arrays[name], axes[name], 0)
        has_groups = axes[name] == (0 if name == "w" else 1)
        terms = terms.reshape(case.groups if has_groups else 1, -1, *terms.shape[1:])
        half = terms.shape[1] // 2
        return (
            terms[:, :half],
            terms[:, terms.shape[1] - half :],
            terms[:, half : terms.shape[1] - half],
        )

    arrays[large] = _wide(case, arrays[large].shape, rng)
    first, second, middle = halves(large)
    second[...] = rng.choice([-1, 1], second.shape) - first  # even, so it needs no more bits
    middle[...] = np.sign(middle)
    first, second, _ = halves(small)
    second[...] = first
