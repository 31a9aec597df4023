from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convref

STRIDE, PADDING = {"H": 2, "W": 1}, {"H": (1, 0), "W": (0, 2)}


def test_every_order_of_letters(naive, draw):
    x, w, bias, dy = draw(2, 3, 4, 5), draw(4, 3, 2, 3), draw(4), draw(2, 4, 2, 5)
    plain = {"stride": (2, 1), "padding": ((1, 0), (0, 2))}
    y, (dx, dw, db) = (
        naive.convolve(x, w, bias, **plain),
        naive.convolve_gradient(x, w, dy, **plain),
    )
    orders = np.random.default_rng(0).permutation(list(map("".join, permutations("OIHW"))))
    for layout, kernel_layout in zip(map("".join, permutations("NCHW")), orders.tolist()):
        as_x, as_w = f"NCHW->{layout}", f"OIHW->{kernel_layout}"
        options = {
            "layout": layout,
            "kernel_layout": kernel_layout,
            "stride": [STRIDE[letter] for letter in layout if letter in "HW"],
            "padding": [PADDING[letter] for letter in layout if letter in "HW"],
        }
        my_x, my_w, my_dy = np.einsum(as_x, x), np.einsum(as_w, w), np.einsum(as_x, dy)
        results = [
            naive.convolve(my_x, my_w, bias, **options),
            *naive.convolve_gradient(my_x, my_w, my_dy, **options),
        ]
        expected = [np.einsum(as_x, y), np.einsum(as_x, dx), np.einsum(as_w, dw), db]
        for result, right in zip(results, expected):
            assert_array_equal(result, right, strict=True)
            assert result.flags.c_contiguous
        assert convref.output_shape(my_x.shape, my_w.shape, **options) == my_dy.shape


@pytest.mark.parametrize(
    ("letters", "options"),
    [
        ("CHW", {}),
        ("CHW", {"kernel_layout": "OIHW"}),
        ("HWC", {"layout": "HWC", "kernel_layout": "OIHW"}),
        ("HCW", {"layout": "YCX", "kernel_layout": "OIYX"}),
    ],
)
def test_no_batch_axis(naive, draw, letters, options):
    x, w, dy = draw(1, 2, 4, 5), draw(3, 2, 2, 2), draw(1, 3, 3, 4)

    def mine(array):
        return np.einsum(f"CHW->{letters}", array[0])

    dx = mine(naive.convolve_gradient(x, w, dy).dx)
    assert_array_equal(naive.convolve(mine(x), w, **options), mine(naive.convolve(x, w)))
    assert_array_equal(naive.convolve_gradient(mine(x), w, mine(dy), **options).dx, dx, strict=True)
    assert_array_equal(naive.convolve_transpose(mine(dy), w, **options), dx, strict=True)


@pytest.mark.parametrize(
    ("layout", "kernel_layout", "error", "message"),
    [
        ("NHWC", None, ValueError, "needs a kernel_layout.*'HWIO'"),
        ("nhwc", "HWIO", ValueError, "upper-case"),
        ("NHHC", "HWIO", ValueError, "each used once"),
        ("NHW", "HWIO", ValueError, "must have C"),
        ("NHWC", "HWCO", ValueError, "must have O and I"),
        ("NHWC", "XYIO", ValueError, "spatial letters of layout"),
        ("NWC", "WIO", ValueError, "has 1 spatial axes but w .* has 2"),
        ("HWC", "HWIO", ValueError, "names 3 axes"),
        (0, "HWIO", TypeError, "string of axis letters"),
    ],
)
def test_bad_layouts(layout, kernel_layout, error, message):
    with pytest.raises(error, match=message):
        convref.output_shape((2,) * 4, (2,) * 4, layout=layout, kernel_layout=kernel_layout)
