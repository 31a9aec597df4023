import numpy as np
import pytest
from numpy.testing import assert_array_equal

W = [[[1, 10, 100]]]
OPERATIONS = {
    "convolve": lambda be, x, out: be.convolve(x, W, padding=1, out=out),
    "transpose": lambda be, x, out: be.convolve_transpose(x, W, [1], padding=1, out=out),
    "prepared": lambda be, x, out: be.prepare(W, padding=1)(x, out),
    "dx": lambda be, x, out: be.convolve_gradient(x, W, x, padding=1, out=(out, None, None)).dx,
    "softmax": lambda be, x, out: be.softmax(x, out=out),
    "add": lambda be, x, out: be.add(x, x[:, :1], out=out),
}
each_operation = pytest.mark.parametrize("call", OPERATIONS.values(), ids=OPERATIONS)


@each_operation
@pytest.mark.parametrize("cells", [np.s_[:4], np.s_[1:5], np.s_[::-2], np.s_[4:]])
def test_out_may_be_strided_and_overlap_the_input(naive, call, cells):
    memory = np.arange(8.0)[None]
    x, out = memory[:, :4], memory[:, cells]
    expected = call(naive, x, None)
    assert call(naive, x, out) is out
    assert_array_equal(out, expected)


@each_operation
@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(4), ValueError, r"has shape \(4,\) but the result has shape \(1, 4\)"),
        (np.zeros((1, 4), "f4"), TypeError, "has dtype float32 but the result has dtype float64"),
        (np.frombuffer(bytes(32)).reshape(1, 4), ValueError, "read-only"),
        (np.ndarray((1, 4), buffer=np.zeros(1), strides=(8, 0)), ValueError, "share memory"),
        (np.ma.zeros((1, 4)), TypeError, "must be a NumPy array, not MaskedArray"),
        ([[0] * 4], TypeError, "must be a NumPy array, not list"),
    ],
)
def test_a_refused_out_is_untouched(naive, kernel_calls, call, out, error, message):
    with pytest.raises(error, match=message):
        call(naive, np.ones((1, 4)), out)
    assert not np.any(out)
    assert not kernel_calls


def test_a_zero_stride_on_an_axis_of_one_is_fine(naive):
    assert naive.negate([[1, 2]], out=np.zeros(2)[None]).tolist() == [[-1, -2]]


def test_gradients_may_overwrite_their_own_operands(naive, draw):
    x, w, dy = draw(2, 2, 4), draw(3, 2, 2), draw(2, 3, 3)
    expected, out = naive.convolve_gradient(x, w, dy), (x, w, dy[0, 0])
    for result, target, right in zip(naive.convolve_gradient(x, w, dy, out=out), out, expected):
        assert result is target
        assert_array_equal(result, right)


def test_one_bad_entry_leaves_the_whole_triple_untouched(naive):
    dx, dw = np.zeros((1, 2)), np.zeros((1, 1, 1))
    for keywords, error, message in [
        ({"out": dx}, TypeError, "must be a triple"),
        ({"out": (dx, dw)}, TypeError, "must be a triple"),
        ({"out": (dx, dw, np.zeros(2))}, ValueError, "out's db has shape"),
        ({"out": (dx, dw, dw[0, 0])}, ValueError, "dw and db overlap"),
        ({"out": (dx, dw, None), "wrt": "x"}, ValueError, "wrt does not name 'w'"),
    ]:
        with pytest.raises(error, match=message):
            naive.convolve_gradient([[1, 2]], [[[1]]], [[1, 1]], **keywords)
    assert not dx.any()
    assert not dw.any()
