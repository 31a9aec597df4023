import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("shapes", [((), ()), ((2, 1), (3,)), ((), (2, 3)), ((0, 1), (3,))])
def test_broadcasting_gives_kernels_one_shape(naive, kernel_calls, draw, shapes):
    a, b = (draw(*shape) for shape in shapes)
    assert_array_equal(naive.add(a, b), a + b, strict=True)
    assert_array_equal(naive.multiply(a, b), a * b, strict=True)
    assert type(naive.add(a, b)) is np.ndarray
    for _, (first, second) in kernel_calls:
        assert first.shape == second.shape
        assert min(first.ndim, first.size) > 0


@pytest.mark.parametrize("axis", range(-3, 3))
def test_softmax_along_any_axis(naive, draw, axis):
    x, dy = draw(2, 3, 4), draw(2, 3, 4)
    y = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    assert_allclose(naive.softmax(x, axis), y, rtol=1e-14)
    dx = y * (dy - (y * dy).sum(axis, keepdims=True))
    assert_allclose(naive.softmax_gradient(y, dy, axis), dx, rtol=0, atol=1e-14)


def test_softmax_of_empty_rows(naive):
    assert naive.softmax(np.ones((2, 0))).shape == (2, 0)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("add", ([1, 2], [1, 2, 3]), ValueError, r"a has shape \(2,\).*do not broadcast"),
        ("relu_gradient", ([1, 2], [1]), ValueError, r"dy has shape \(1,\).*must be equal"),
        ("softmax", ([1], 1), ValueError, "axis=1 is out of range"),
        ("softmax", (1,), ValueError, r"out of range for shape \(\)"),
        ("softmax", ([1], None), TypeError, "axis=None must be one integer"),
    ],
)
def test_refusals(naive, name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(naive, name)(*arguments)
