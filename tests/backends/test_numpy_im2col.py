"""`im2col` and `col2im`, as a reader calls them. See test_chunks.py for the backend's chunks."""

import numpy as np
import pytest

import convref
from convref_backends.numpy_im2col import col2im, im2col

# x's shape, then the kernel size, stride and dilation.
WINDOWS = {
    "1-D": ((2, 3, 11), (3,), 2, 1),
    "more taps than positions": ((2, 2, 12), (5,), 1, 2),
    "fewer taps on one axis and more on the other": ((2, 2, 9, 6), (2, 5), (1, 1), (3, 1)),
    "stride above the kernel": ((1, 2, 9, 8), (2, 1), (3, 4), 1),
    "one window": ((1, 1, 3, 4), (3, 4), 1, 1),
    "3-D": ((2, 2, 5, 6, 7), (2, 3, 2), (1, 2, 3), (2, 1, 1)),
}


def integers(shape):
    return np.random.default_rng(shape).integers(1, 100, shape).astype(float)


@pytest.mark.parametrize("case", WINDOWS)
def test_filters_times_columns_is_the_convolution(case):
    shape, kernel_size, stride, dilation = WINDOWS[case]
    x, w = integers(shape), integers((3, shape[1], *kernel_size))
    y = convref.get_backend("naive").convolve(x, w, stride=stride, dilation=dilation)
    product = w.reshape(3, -1) @ im2col(x, kernel_size, stride, dilation)
    np.testing.assert_array_equal(product, y.swapaxes(0, 1).reshape(3, -1))


@pytest.mark.parametrize("case", WINDOWS)
def test_col2im_is_the_adjoint_of_im2col(case):
    shape, *window = WINDOWS[case]
    x = integers(shape)
    gathered = im2col(x, *window)
    columns = integers(gathered.shape)
    scattered = col2im(columns, np.zeros(shape), *window)
    assert np.vdot(gathered, columns) == np.vdot(x, scattered)


def test_col2im_adds_to_a_strided_image_in_place():
    whole = np.full((1, 1, 6), 10.0)
    image = whole[:, :, ::2]
    assert col2im(np.ones((2, 2)), image, kernel_size=2) is image
    assert whole.tolist() == [[[11, 10, 12, 10, 11, 10]]]


def test_columns_that_are_a_view_cannot_change_x():
    with pytest.raises(ValueError, match="read-only"):
        im2col(np.ones((1, 2, 3)), kernel_size=1)[0, 0] = 5


def test_col2im_refuses_a_transposed_matrix():
    with pytest.raises(ValueError, match=r"shape \(4, 2\).*shape \(2, 4\)"):
        col2im(np.ones((4, 2)), np.zeros((1, 1, 5)), kernel_size=2)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 5), {"kernel_size": 3}, "needs a batch, a channel and a spatial axis"),
        ((1, 1, 5), {"kernel_size": (3, 3)}, "kernel_size="),
        ((1, 1, 5), {"kernel_size": 3, "stride": -1}, "stride=-1"),
        ((1, 1, 5), {"kernel_size": 3, "dilation": 3}, "larger than input"),
    ],
)
def test_im2col_names_a_bad_argument(shape, options, message):
    with pytest.raises(ValueError, match=message):
        im2col(np.ones(shape), **options)
