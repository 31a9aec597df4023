import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convref


@pytest.mark.parametrize("padding", ["same", "same_lower"])
@pytest.mark.parametrize(("taps", "stride"), [(1, 2), (2, 1), (2, 3), (3, 2), (5, 2)])
def test_same_is_the_dx_of_same_plus_the_bias(naive, draw, padding, taps, stride):
    x, w, bias = draw(2, 4, 3), draw(4, 3, taps), draw(6)
    options = {"stride": stride, "padding": padding, "groups": 2}
    dx = naive.convolve_gradient(np.zeros((2, 6, 3 * stride)), w, x, **options).dx
    y = naive.convolve_transpose(x, w, bias, **options)
    assert_array_equal(y, dx + bias[:, None], strict=True)
    assert convref.output_shape(x.shape, w.shape, transposed=True, **options) == y.shape


@pytest.mark.parametrize(
    ("w", "options", "expected"),
    [
        ([1], {"stride": 2, "padding": "same"}, [1, 0, 10, 0]),
        ([1, 2], {"stride": 2, "padding": [(1, 0)]}, [2, 10, 20]),
        ([1, 2], {"dilation": 2, "output_padding": 1}, [1, 10, 2, 20, 0]),
    ],
)
def test_known_values(naive, w, options, expected):
    assert naive.convolve_transpose([[1, 10]], [[w]], **options).tolist() == [expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "full"}, "takes no padding='full'"),
        ({"padding": "CAUSAL"}, "takes no padding='causal'"),
        ({"padding_mode": "wrap"}, "takes no padding_mode='wrap'"),
        ({"padding": "same", "stride": 2, "output_padding": 1}, "takes no output_padding=1"),
        ({"stride": 2, "output_padding": 2}, "must be below stride"),
        ({"output_padding": -1}, "must be at least 0"),
        ({"padding": 2}, "no cells"),
    ],
)
def test_refusals(naive, options, message):
    with pytest.raises(ValueError, match=message):
        naive.convolve_transpose([[1, 2]], [[[1, 2]]], **options)


def test_weights_in_the_forward_order_get_a_hint(naive):
    with pytest.raises(ValueError, match=r"reads w as \(in, out / groups"):
        naive.convolve_transpose(np.ones((1, 4, 3)), np.ones((2, 4, 1)))


@pytest.mark.parametrize(
    "options",
    [
        {"stride": 2, "padding": 1, "groups": 2},
        {"stride": 3, "padding": "same"},
        {"dilation": 3, "output_padding": 2},
    ],
)
def test_each_gradient_is_the_change_from_a_step_of_one(naive, draw, options):
    operands = [draw(2, 4, 3), draw(4, 3, 2), draw(3 * options.get("groups", 1))]
    y = naive.convolve_transpose(*operands, **options)
    dy = draw(*y.shape)
    gradients = naive.convolve_transpose_gradient(*operands[:2], dy, **options)
    for operand, gradient in zip(operands, gradients):
        assert gradient.shape == operand.shape
        for index in np.ndindex(operand.shape):
            operand[index] += 1  # y is linear in each operand, so the step need not be small
            change = naive.convolve_transpose(*operands, **options) - y
            assert gradient[index] == (change * dy).sum()
            operand[index] -= 1


def test_the_gradient_takes_wrt_and_out_and_checks_dy(naive):
    dw = np.empty((1, 1, 2))
    arguments = [[1, 2]], [[[1, 10]]], [[1, 1, 0]]
    gradients = naive.convolve_transpose_gradient(*arguments, wrt="w", out=(None, dw, None))
    assert (gradients.dx, gradients.dw is dw, dw.tolist()) == (None, True, [[[3, 1]]])
    with pytest.raises(ValueError, match=r"the output has shape \(1, 4\)"):
        naive.convolve_transpose_gradient(*arguments, stride=2)
