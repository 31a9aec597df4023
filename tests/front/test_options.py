import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convref


@pytest.mark.parametrize(
    "spelling",
    [
        {"stride": (2, 2), "padding": (1, 1)},
        {"stride": [2, 2], "padding": [1, [1, 1]]},
        {"stride": np.int8(2), "padding": np.ones((2, 2), int)},
        {"stride": np.array([2, 2]), "padding": np.array(1), "groups": np.int64(1)},
        {"stride": 2, "padding": "SaMe", "layout": "NCHW", "kernel_layout": None},
    ],
)
def test_spellings_of_one_convolution(naive, draw, spelling):
    x, w = draw(1, 2, 5, 7), draw(2, 2, 3, 3)
    assert_array_equal(naive.convolve(x, w, **spelling), naive.convolve(x, w, stride=2, padding=1))


@pytest.mark.parametrize(
    ("padding", "expected"),
    [
        ("valid", [31]),
        ("same", [20, 31, 2]),
        ("full", [10, 20, 31, 2, 3]),
        ("causal", [10, 20, 31]),
        ([(0, 1)], [31, 2]),
    ],
)
def test_padding_names_count_the_dilated_window(naive, padding, expected):
    y = naive.convolve([[1, 2, 3]], [[[1, 10]]], padding=padding, dilation=2)
    assert y.tolist() == [expected]


def test_a_pair_of_integers_pads_two_axes():
    assert convref.output_shape((1, 1, 1, 1), (1, 1, 1, 1), padding=(1, 2)) == (1, 1, 3, 5)


def test_steps_that_are_never_taken_may_be_huge(naive, kernel_calls):
    assert naive.convolve([[1, 2]], [[[3]]], stride=2**70, dilation=2**70).tolist() == [[3]]
    geometry = kernel_calls[0][1][-1]
    assert max(*geometry.stride, *geometry.dilation) <= 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stride": 0}, ValueError, "stride=0 must be at least 1"),
        ({"stride": 1.0}, TypeError, "stride cannot hold the float 1.0"),
        ({"stride": True}, TypeError, "stride cannot hold the bool"),
        ({"stride": None}, TypeError, "stride=None"),
        ({"stride": (1, 1, 1)}, ValueError, "each of w's 2 spatial axes"),
        ({"dilation": (1, -1)}, ValueError, r"dilation=\(1, -1\)"),
        ({"dilation": "2"}, TypeError, "dilation='2'"),
        ({"dilation": 3}, ValueError, r"spans \(7, 7\) cells.*add padding.*x has shape"),
        ({"padding": -1}, ValueError, "padding=-1 is negative"),
        ({"padding": (1, 1, 1, 1)}, ValueError, r"\(before, after\)"),
        ({"padding": [(1, 2, 3), 1]}, ValueError, r"\(before, after\)"),
        ({"padding": ("same", "same")}, TypeError, "must be a name or hold only integers"),
        ({"padding": "half"}, ValueError, "valid, same, same_lower, full, causal"),
        ({"padding": "reflect"}, ValueError, "did you mean padding_mode"),
        ({"padding_mode": "circular"}, ValueError, "'circular' is not one of zeros.*wrap"),
        ({"groups": 0}, ValueError, "groups=0 must be positive"),
        ({"groups": 3}, ValueError, "divide the 4 channels on axis 0 of w"),
        ({"groups": (1,)}, TypeError, "groups=.* must be an integer"),
        ({"strides": 2}, TypeError, "unexpected option 'strides'.*stride, padding"),
        ({"output_padding": 0}, TypeError, "belongs to convolve_transpose"),
    ],
)
def test_bad_options_are_refused_before_any_kernel(naive, kernel_calls, options, error, message):
    x, w = np.ones((1, 2, 5, 5)), np.ones((4, 2, 3, 3))
    convref.output_shape(x.shape, w.shape, stride=1)  # a cached plan must not let 1.0 or True in
    with pytest.raises(error, match=message):
        naive.convolve(x, w, **options)
    with pytest.raises(error, match=message):
        naive.convolve_gradient(x, w, np.ones((1, 4, 3, 3)), **options)
    with pytest.raises(error, match=message):
        naive.prepare(w, **options)(x)
    assert not kernel_calls


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "message"),
    [
        ((1, 32, 32, 3), (8, 3, 3, 3), "32 channels on axis 1 but w expects 3.*layout='NHWC'"),
        ((1, 6, 5, 5), (6, 2, 3, 3), "did you mean groups=3"),
        ((5, 5), (3, 3), "at least one spatial axis.*at_least_nd"),
        ((5, 5), (1, 1, 3, 3), "needs 4 axes.*or 3 without the batch"),
        ((1, 1, 5), (1, 1, 0), "no taps"),
    ],
)
def test_shapes_that_do_not_fit_get_a_likely_fix(naive, x_shape, w_shape, message):
    with pytest.raises(ValueError, match=message):
        naive.convolve(np.ones(x_shape), np.ones(w_shape))


@pytest.mark.parametrize("bias", [1.0, [1.0], [[1.0, 2.0]]])
def test_a_bias_is_never_broadcast(naive, bias):
    with pytest.raises(ValueError, match=r"bias has shape .* but needs shape \(2,\)"):
        naive.convolve(np.ones((1, 3)), np.ones((2, 1, 1)), bias)


@pytest.mark.parametrize(
    ("x_shape", "options", "error", "message"),
    [
        ((1, 1, -3), {}, ValueError, "negative size"),
        ((1, None, 3), {}, TypeError, "sequence of integers"),
        (3, {}, TypeError, "sequence of integers"),
        ((1, 1, 3), {"output_padding": 1}, ValueError, "needs transposed=True"),
    ],
)
def test_output_shape_refuses(x_shape, options, error, message):
    with pytest.raises(error, match=message):
        convref.output_shape(x_shape, (1, 1, 1), **options)


@pytest.mark.parametrize(
    "change", [{"stride": (1, 1)}, {"stride": (0,)}, {"padding": ((-1, 0),)}, {"groups": 2}]
)
def test_a_geometry_checks_itself(change):
    fields = {"stride": (1,), "padding": ((0, 0),), "dilation": (1,)}
    assert convref.Geometry((2, 3, 5), (4, 3, 2), **fields).flops == 2 * 6 * 32
    with pytest.raises(ValueError, match=r"needs|does not fit"):
        convref.Geometry((2, 3, 5), (4, 3, 2), **fields | change)
