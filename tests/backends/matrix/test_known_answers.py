"""Small cases with answers worked by hand. Each is a fault that other libraries have had."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convref
from convref.testing.expectations.bounds import TRANSFORM_ROUNDINGS, unit_roundoff


def row(*values, dtype=np.float64):
    """One sample of one channel, or one filter for it."""
    return np.array([[values]], dtype)


def counting(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def assert_equal(actual, expected, dtype=np.float64):
    np.testing.assert_array_equal(actual, np.asarray(expected, dtype), strict=True)


@pytest.fixture
def assert_sums(be):
    """Direct backends give these answers exactly, and the others within the normwise bound."""

    def assert_close(actual, expected, dtype=np.float64, scale=None):
        # The bound's scale, max|x| · Σ|w|, is at least the largest result.
        scale = np.abs(expected).max() if scale is None else scale
        allowed = TRANSFORM_ROUNDINGS * unit_roundoff(dtype) * scale * (be.accuracy == "normwise")
        np.testing.assert_allclose(actual, np.asarray(expected, dtype), 0, allowed, strict=True)

    return assert_close


# Layouts

CHANNELS_LAST = {"layout": "NHWC", "kernel_layout": "HWIO"}
CHANNELS_LAST_Y = np.reshape(
    [30, 36, 42, 66, 81, 96, 102, 126, 150, 138, 171, 204, 174, 216, 258, 210, 261, 312],
    (1, 2, 3, 3),
)


@pytest.mark.slow
def test_channels_last(be, assert_sums):
    y = be.convolve(counting(1, 2, 3, 3), counting(1, 1, 3, 3), padding="valid", **CHANNELS_LAST)
    assert_sums(y, CHANNELS_LAST_Y)


def test_channels_last_adds_the_bias_along_the_last_axis(be, assert_sums):
    y = be.convolve(counting(1, 2, 3, 3), counting(1, 1, 3, 3), [1, 2, 3], **CHANNELS_LAST)
    assert_sums(y, CHANNELS_LAST_Y + np.array([1, 2, 3]))


# Gradients


def test_bias_gradient_is_per_channel(be):
    dy = np.array([[[1.0, 2], [10, 20]]])
    assert_equal(be.convolve_gradient(row(1, 2), np.ones((2, 1, 1)), dy).db, [3, 30])


def test_gradients_overwrite_out(be, assert_sums):
    out = (np.full((1, 1, 3), 7.0), np.full((1, 1, 2), 7.0), np.full(1, 7.0))
    for _ in range(2):
        be.convolve_gradient(row(1, 2, 3), row(1, 10), row(1, 1), out=out)
        assert_sums(out[0], row(1, 11, 10))
        assert_sums(out[1], row(3, 5))
        assert_sums(out[2], [2])


def test_softmax_gradient_has_its_jacobian(be):
    assert_equal(be.softmax_gradient([0.25, 0.75], [1, 0]), [0.1875, -0.1875])


# Stride and padding


def test_stride_leaves_a_remainder(be, assert_sums):
    x, w = counting(1, 1, 5), row(1, 10)
    assert_sums(be.convolve(x, w, stride=2), row(21, 43))
    dx, dw, _ = be.convolve_gradient(x, w, row(1, 1), stride=2)
    assert_sums(dx, row(1, 10, 1, 10, 0))
    assert_sums(dw, row(4, 6))


def test_padding_wider_than_the_kernel(be, assert_sums):
    x, w = row(1, 2), row(1, 10)
    assert_sums(be.convolve(x, w, padding=3), row(0, 0, 10, 21, 2, 0, 0))
    assert_sums(be.convolve_gradient(x, w, np.ones((1, 1, 7)), padding=3).dx, row(11, 11))


@pytest.mark.parametrize(
    ("cells", "w", "options", "y"),
    [
        pytest.param(5, [1, 1, 1], {"stride": 2}, [3, 9, 9], id="stride"),
        pytest.param(5, [1, 1, 1], {"dilation": 2}, [4, 6, 9, 6, 8], id="dilation"),
        pytest.param(4, [1], {"stride": 4}, [1], id="stride_above_kernel"),
        pytest.param(3, [1, 10], {}, [21, 32, 3], id="even_kernel"),
        pytest.param(3, [1, 10], {"padding": "same_lower"}, [10, 21, 32], id="same_lower"),
    ],
)
def test_same(be, assert_sums, cells, w, options, y):
    options = {"padding": "same"} | options
    assert_sums(be.convolve(counting(1, 1, cells), row(*w), **options), row(*y))


def test_one_sided_wrap(be, assert_sums):
    x, w, options = row(1, 2, 3), row(1, 10), {"padding": [(1, 0)], "padding_mode": "wrap"}
    assert_sums(be.convolve(x, w, **options), row(13, 21, 32))
    assert_sums(be.convolve_gradient(x, w, row(1, 1, 1), **options).dx, row(11, 11, 11))


# Groups and transposes


def test_depthwise_multiplier(be, assert_sums):
    y = be.convolve([[[1], [10]]], counting(4, 1, 1), groups=2)
    assert_sums(y, [[[1], [2], [30], [40]]])


def test_grouped_transpose(be, assert_sums):
    y = be.convolve_transpose([[[1], [10]]], counting(2, 2, 1), groups=2)
    assert_sums(y, [[[1], [2], [30], [40]]])


@pytest.mark.parametrize(("extra", "y"), [(0, [10, 102, 20]), (1, [10, 102, 20, 200])])
def test_transpose_padding(be, assert_sums, extra, y):
    options = {"stride": 2, "padding": 1, "output_padding": extra}
    assert_sums(be.convolve_transpose(row(1, 2), row(1, 10, 100), **options), row(*y))


def test_transpose_keeps_samples_apart(be, assert_sums):
    assert_sums(be.convolve_transpose(counting(2, 1, 1), row(1, 10)), [[[1, 10]], [[2, 20]]])


# Memory


def test_sliced_weights(be, assert_sums):
    x, w = counting(1, 2, 3), counting(2, 4, 2)[:, 1:3]
    assert_sums(be.convolve(x, w), [[[61, 79], [157, 207]]])
    assert_sums(be.convolve(x, w), be.convolve(x, w.copy()))


def test_negative_strides(be, assert_sums):
    assert_sums(be.convolve(row(1, 2, 3)[..., ::-1], row(1, 10)), row(23, 12))


def test_read_only_broadcast_input(be, assert_sums):
    assert_sums(be.convolve(np.broadcast_to(2.0, (1, 1, 3)), row(1, 10)), row(22, 22))


def test_out_is_the_input(be, assert_sums):
    x = row(1, 2, 3)
    assert be.convolve(x, row(1, 1, 1), padding="same", out=x) is x
    assert_sums(x, row(3, 6, 5))


@pytest.mark.slow
def test_concurrent_callers(be, assert_sums):
    threads, w = 8, row(1, 10)
    cells = 500 if be.name == "naive" else 200_000  # enough for calls to overlap and be split
    prepared, start = be.prepare(w), threading.Barrier(threads)

    def work(scale):
        x = scale * counting(1, 1, cells)
        start.wait()
        for _ in range(3):
            assert_sums(be.convolve(x, w), x[..., :-1] + 10 * x[..., 1:])
            y = prepared(x)
            assert_sums(y, x[..., :-1] + 10 * x[..., 1:])
            dw = prepared.gradient(x, np.ones_like(y), wrt="w").dw
            assert_sums(dw, row(x[..., :-1].sum(), x[..., 1:].sum()))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(1, threads + 1)))


# Sizes


def test_empty_batch(be):
    x, w = np.ones((0, 2, 4)), np.ones((3, 2, 2))
    y = be.convolve(x, w)
    assert_equal(y, np.empty((0, 3, 3)))
    dx, dw, db = be.convolve_gradient(x, w, y)
    assert_equal(dx, x)
    assert_equal(dw, np.zeros((3, 2, 2)))
    assert_equal(db, np.zeros(3))


def test_no_input_channels_gives_the_bias(be):
    assert_equal(be.convolve(np.ones((1, 0, 3)), np.ones((2, 0, 1)), [1, 1]), np.ones((1, 2, 3)))


def test_absurd_arguments_are_refused(be):
    with pytest.raises(ValueError, match="limit"):
        be.convolve(row(1, 2), row(1), padding=2**62, stride=2**62)


LIMITED_SCRATCH = [name for name in convref.backend_names() if name not in ("naive", "jax")]


@pytest.mark.parametrize("be", LIMITED_SCRATCH, indirect=True)
@pytest.mark.slow
def test_the_column_matrix_is_never_built_whole(be, assert_sums, traced):
    x, w = np.ones((8, 32, 256, 256), np.float32), np.ones((1, 32, 9, 9), np.float32)
    taps_inside = np.convolve(np.ones(256), np.ones(9), "same")
    expected = np.broadcast_to(32 * np.outer(taps_inside, taps_inside), (8, 1, 256, 256))
    be.convolve(x[:1, :, :32], w, padding="same")  # so that no compiler's memory is counted

    y, peak = traced(lambda: be.convolve(x, w, padding="same"))
    assert_sums(y, expected, np.float32)
    padded_bytes = 8 * 32 * 264 * 264 * 4
    scratch_limit = 2 * (padded_bytes + w.nbytes + y.nbytes) + be.threads * 32 * 2**20
    assert y.nbytes <= peak <= y.nbytes + scratch_limit  # the whole matrix takes 5.4 GB


# Precision and dtypes


def test_exact_zeros(be, assert_sums):
    x = (np.indices((1, 256, 3, 3)).sum(axis=0) % 2).astype(np.float32)
    assert_sums(be.convolve(x, 1 - x), [[[[0]]]], np.float32, scale=(1 - x).sum())


def test_no_hidden_tf32(be, assert_sums):
    x = np.full((1, 64, 1), 1 + 2**-12, np.float32)
    assert_sums(be.convolve(x, np.ones_like(x)), row(64.015625), np.float32)


def test_no_hidden_float32(be, assert_sums):
    assert_sums(be.convolve(row(1 + 2**-40), row(1)), row(1 + 2**-40))
    if jax := sys.modules.get("jax"):
        assert not jax.config.jax_enable_x64


def test_integers_do_not_wrap(be, assert_sums):
    y = be.convolve(row(200, 100, dtype=np.uint8), row(1, 1, dtype=np.uint8))
    assert_sums(y, row(300))


def test_integer_input_does_not_truncate_the_weights(be, assert_sums):
    assert_sums(be.convolve(row(1, 2, dtype=np.int64), row(0.5, 0.5)), row(1.5))


# Activations. Warnings are errors in every test.


def test_sigmoid_over_its_whole_range(be):
    y = be.sigmoid(np.float32([-1000, -40, 1000]))
    np.testing.assert_allclose(y, np.float32([0, 4.248354e-18, 1]), rtol=1e-6, strict=True)
    assert_equal(be.sigmoid_gradient(y, np.ones_like(y)), [0, y[1], 0], np.float32)


def test_softmax_over_its_whole_range(be):
    y = be.softmax([[-np.inf, -np.inf], [0, -np.inf], [1e4, 1e4]])
    assert_equal(y, [[np.nan, np.nan], [1, 0], [0.5, 0.5]])


def test_nan_survives_relu_in_the_vector_and_in_the_tail(be):
    x = np.array([np.nan, *range(-15, 16), np.nan])
    assert_equal(be.relu(x), [np.nan, *[0] * 15, *range(16), np.nan])
