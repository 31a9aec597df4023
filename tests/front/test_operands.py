"""Which inputs are taken, in what form kernels get them, and what comes back."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", ">f4", "float64"]


def test_the_result_dtype_is_numpy_s_or_float64(naive):
    for first, second in product(DTYPES, repeat=2):
        common = np.result_type(first, second)
        x, w = np.ones((1, 1), first), np.ones((1, 1, 1), second)
        results = [
            naive.convolve(x, w),
            naive.convolve(x, [[[1]]], w[0, 0]),
            naive.convolve_transpose(x, w),
            naive.prepare(w)(x),
            naive.add(x, w),
            *naive.convolve_gradient([[1]], w, x),
        ]
        expected = common if common.kind == "f" else np.dtype(float)
        assert {result.dtype for result in results} == {expected}


@pytest.mark.parametrize(
    ("other", "expected"),
    [(0.5, "f4"), (True, "f4"), ([0.5], "f4"), ((2**40,), "f4"), (np.float64(0.5), "f8")],
)
def test_python_scalars_and_lists_are_weak(naive, other, expected):
    assert naive.multiply(np.ones(1, np.float32), other).dtype == expected


def test_float16_is_rounded_once(naive, kernel_calls):
    x, bias = np.array([[2048, 1]], np.float16), np.ones(1, np.float16)
    assert naive.convolve(x, [[[1, 1]]], bias).item() == 2050  # 2048 + 1 alone would round down
    assert kernel_calls[0][1][0].dtype == np.float32
    assert naive.convolve_transpose(x.T, [[[1]], [[1]]], bias).item() == 2050
    assert naive.multiply(x, 1000)[0, 0] == np.inf  # and no warning


@pytest.mark.parametrize(
    "value",
    [1j, "1", None, [object()], np.array(["2020"], "datetime64[Y]"), np.zeros(1, "f4,f4")],
    ids=["complex", "text", "none", "object", "date", "record"],
)
def test_other_types_are_refused(naive, value):
    with pytest.raises(TypeError, match="b has dtype"):
        naive.add(1, value)


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="longdouble is float64 here")
def test_longdouble_is_refused(naive):
    with pytest.raises(TypeError, match="x has dtype"):
        naive.relu(np.ones(1, np.longdouble))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [[x]], lambda x: ([1, 2], x)])
def test_masks_are_never_dropped(naive, wrap):
    with pytest.raises(TypeError, match=r"x holds a masked array.*filled"):
        naive.relu(wrap(np.ma.array([1, 2], mask=[0, 1])))


def test_ragged_lists_are_refused(naive):
    with pytest.raises(ValueError, match="x is not a rectangular array"):
        naive.relu([[1], [1, 2]])


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "buffer": memoryview,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
def test_kernels_see_one_form_and_results_are_fresh(naive, kernel_calls, draw, form):
    def everything(x, w, bias):
        return [
            naive.convolve(x, w, bias, padding=1, padding_mode="edge"),
            naive.convolve(x, w, bias, padding=5, padding_mode="wrap"),
            naive.convolve_transpose(x, w, bias, dilation=2, output_padding=1),
            *naive.convolve_gradient(x, w, x, padding="same", padding_mode="reflect"),
            naive.prepare(w, bias)(x),
            naive.softmax(x, axis=0),
            naive.tanh_gradient(x, x),
            naive.add(x, x),
        ]

    plain = [draw(2, 2, 4), draw(2, 2, 3), draw(2)]
    operands = [FORMS[form](array.copy()) for array in plain]
    for result, expected in zip(everything(*operands), everything(*plain)):
        assert_array_equal(result, expected, strict=True)
        assert result.flags.carray  # contiguous, aligned and writable
        assert not any(np.shares_memory(result, operand) for operand in operands)
    for operand, original in zip(operands, plain):
        assert_array_equal(operand, original)
    for _, arguments in kernel_calls:
        for array in filter(lambda argument: isinstance(argument, np.ndarray), arguments):
            assert (array.dtype, array.flags.c_contiguous, array.flags.aligned) == ("f8", 1, 1)
