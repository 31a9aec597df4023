"""The four roundings, on worked cases and against exact fractions."""

from fractions import Fraction
from math import floor, frexp

import numpy as np
import pytest

from convref.quantized import ROUNDINGS, requantize
from convref.quantized.rounding import fixed_point

HALF = Fraction(1, 2)


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("onnxruntime", [-1, 1, 1, 1, 3]),
        ("onnx-reference", [0, 0, 1, 2, 2]),
        ("tflite-single", [0, 1, 1, 2, 3]),
        ("tflite-double", [-1, 0, 2, 2, 3]),
    ],
)
def test_quarters_with_an_odd_zero_point(rounding, expected):
    assert requantize([-6, -2, 1, 2, 6], 0.5, 0.5, 1, 1, "int8", rounding).tolist() == expected


def test_rounding_twice_can_miss_the_nearest_integer():
    scale = 1583594044 / 2**40  # 7984 times this is 11.499
    found = [requantize(7984, scale, 1, 1, 0, "int8", rounding) for rounding in ROUNDINGS]
    assert found == [11, 11, 11, 12]


def test_tflite_s_roundings_equal_their_definitions_in_fractions():
    random = np.random.default_rng(0)
    for _ in range(2000):
        scales = np.float32(random.uniform(0.5, 1, 3) * [1, 2.0 ** random.integers(-31, 4), 1])
        scale = float(scales[0]) * float(scales[1]) / float(scales[2])
        acc = int(np.clip(random.integers(-250, 250) / 2 / scale, -(2**31), 2**31 - 1))
        fraction, shift = frexp(scale)
        product = acc * Fraction(floor(Fraction(fraction) * 2**31 + HALF), 2**31)
        once = floor(product * Fraction(2) ** shift + HALF)
        high = floor(product * 2 ** max(shift, 0) + HALF)
        twice = np.sign(high) * floor(Fraction(abs(high), 2 ** max(-shift, 0)) + HALF)
        for rounding, y in (("tflite-single", once), ("tflite-double", twice)):
            assert requantize(acc, *scales, 0, "int16", rounding) == (y if shift >= -31 else 0)


def test_a_multiplier_that_rounds_up_to_one_moves_into_the_shift():
    scales = np.float32([1 + 2**-23, 1 - 2**-23, 1])
    assert fixed_point(*scales) == (2**30, 1)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    ("scale", "expected"),
    [(1e38, [0, 0, 7, 255, 255]), (1, [0, 6, 7, 8, 255]), (1e-44, [7] * 5)],
)
def test_extreme_sums_and_scales_saturate(rounding, scale, expected):
    acc = np.int32([-(2**31), -1, 0, 1, 2**31 - 1])
    y = requantize(acc, 1, scale, 1, np.uint8(7), np.uint8, rounding)
    assert (y.dtype, y.tolist()) == (np.uint8, expected)
