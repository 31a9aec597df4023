"""A kernel is read as it was written, or refused with an example."""

import json

import numpy as np
import pytest

from convref.compare.kernels import read_kernel

SQUARE = [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "taps"),
    [
        ("1,2,1", [1, 2, 1]),
        ("-1, 0, +1,", [-1, 0, 1]),
        ("[1 2 1]", [1, 2, 1]),
        ("1 -2 1", [1, -2, 1]),
        ("−1\t0\t1", [-1, 0, 1]),
        (".25", [0.25]),
        ("1e-3", [0.001]),
        ("1/9", [1 / 9]),
        ("[1/9, -1/9]", [1 / 9, -1 / 9]),
        ("1 / 4 1.5/3", [0.25, 0.5]),
        ("[.5,\n .5]", [0.5, 0.5]),
        ("1;2;1", [[1], [2], [1]]),
        ("1 2; 3 4", SQUARE),
        ("[1, 2;\n 3, 4;]", SQUARE),
        ("1,2\r\n3,4\r\n", SQUARE),
        ("[[1 2]\n [3 4]]", SQUARE),
        ("[[1 2]; [3 4]]", SQUARE),
        ("[\n  [1., 2.],\n  [3., 4.],\n]", SQUARE),
    ],
)
def test_written_numbers(text, taps):
    np.testing.assert_array_equal(read_kernel(text), np.array(taps, float), strict=True)


@pytest.mark.parametrize("shape", [(5,), (3, 1), (2, 30), (2, 1, 3, 3)])
@pytest.mark.parametrize("scale", [1, 0.25, 1e20])
@pytest.mark.parametrize("write", [str, lambda taps: json.dumps(taps.tolist(), indent=1)])
def test_what_numpy_and_json_print(shape, scale, write):
    taps = np.random.default_rng(0).integers(-9, 9, shape) * scale
    np.testing.assert_array_equal(read_kernel(write(taps)), taps.astype(float), strict=True)


@pytest.mark.parametrize(
    "text",
    [
        *("", ";", "1,,2", "1 - 2", "1-2", "1.2.3", "1/0", "1/2/3", "2*3", "1_0", "[1 2 1]/4"),
        *("0,5 0,5", "0,25, 0,5", "0,05", "1,2,\n3,4", "[1 2\n 3 4]", "[1, 2\n 3, 4]"),
        *("1 2; 3", "[1 2] [3 4]", "[[1; 2] [3; 4]]", "[[1 2] 3]", "1 2]", "[1 2 ... 9]"),
        *("true", "{}", "print(1)", pytest.param("[" * 100_000, id="deep")),
    ],
)
def test_anything_else_gets_an_example(text):
    with pytest.raises(ValueError, match=r"^cannot read the kernel: .*'1 0; 0 -1'.* sobel-x"):
        read_kernel(text)
