"""Padding names and layouts, against `jax.lax`, which shares no code with the front."""

from itertools import product

import pytest
from numpy.testing import assert_array_equal

lax = pytest.importorskip("jax.lax")


@pytest.mark.parametrize("name", ["VALID", "SAME", "SAME_LOWER"])
def test_padding_names(naive, kernel_calls, draw, name):
    for size, taps, stride, dilation in product(range(1, 10), range(1, 5), range(1, 5), (1, 2)):
        window = dilation * (taps - 1) + 1
        if name == "VALID" and window > size:
            continue
        x, w = draw(1, size), draw(1, 1, taps)
        naive.convolve(x, w, stride=stride, dilation=dilation, padding=name)
        geometry = kernel_calls[-1][1][-1]
        assert list(geometry.padding) == lax.padtype_to_pads([size], [window], [stride], name)


@pytest.mark.parametrize(
    ("layout", "kernel_layout", "padding"),
    [
        ("NHWC", "HWIO", "SAME"),
        ("NHWC", "OHWI", "SAME_LOWER"),
        ("WHCN", "WHIO", "VALID"),
        ("CNWH", "IWOH", "SAME"),
        ("NDHWC", "DHWIO", "SAME"),
    ],
)
def test_dimension_numbers(naive, draw, layout, kernel_layout, padding):
    x = draw(*[{"N": 2, "C": 4, "D": 3, "H": 8, "W": 7}[letter] for letter in layout])
    w = draw(*[{"O": 6, "I": 2, "D": 2, "H": 3, "W": 2}[letter] for letter in kernel_layout])
    stride, dilation = (2, 1, 3)[: x.ndim - 2], (1, 3, 1)[: x.ndim - 2]
    expected = lax.conv_general_dilated(
        x.astype("f4"),
        w.astype("f4"),
        stride,
        padding,
        rhs_dilation=dilation,
        dimension_numbers=(layout, kernel_layout, layout),
        feature_group_count=2,
    )
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": 2}
    y = naive.convolve(x, w, layout=layout, kernel_layout=kernel_layout, **options)
    assert_array_equal(y, expected)
