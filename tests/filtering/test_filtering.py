"""apply_filter, against scipy.ndimage."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import convref
from convref import apply_filter
from convref.filtering import blocks
from convref.filtering.separable import passes
from convref.testing import expect_convolution

SCIPY_MODES = {
    "symmetric": "reflect",
    "reflect": "mirror",
    "edge": "nearest",
    "zeros": "constant",
    "wrap": "wrap",
}
NUMPY = convref.get_backend("numpy")


def whole_numbers(random, shape):
    return random.choice([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0], shape)


def scipy_filter(data, kernel, axes, mode="symmetric", flip=False):
    leading = range(kernel.ndim)
    kernel = kernel.reshape(*kernel.shape, *[1] * (data.ndim - kernel.ndim))
    function = ndimage.convolve if flip else ndimage.correlate
    result = function(np.moveaxis(data, axes, leading), kernel, mode=SCIPY_MODES[mode])
    return np.moveaxis(result, leading, axes)


@pytest.mark.parametrize("block_values", [blocks.BLOCK_VALUES, 100])
@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_any_axes_equal_scipy(mode, block_values, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", block_values)
    random = np.random.default_rng(0)
    for _ in range(40):
        shape = random.integers(1, 8, random.integers(1, 5))
        axes = random.permutation(len(shape))[: random.integers(1, len(shape) + 1)]
        kernel = whole_numbers(random, random.integers(1, np.minimum(shape[axes], 4) + 1))
        data = np.array(whole_numbers(random, shape), order=random.choice(["C", "F"]))
        data.flags.writeable = False
        axes -= len(shape) * random.integers(2, size=len(axes))
        flip = bool(random.integers(2))
        result = apply_filter(data, kernel, axes=axes, padding_mode=mode, flip=flip, backend=NUMPY)
        assert_array_equal(result, scipy_filter(data, kernel, axes, mode, flip), strict=True)
        assert result.flags.c_contiguous


@pytest.mark.parametrize("channels", [3, 65], ids=["folded", "too-many-to-fold"])
def test_a_photo_on_every_backend(be, channels):
    random = np.random.default_rng(0)
    photo = random.integers(0, 256, (6, 7, channels), np.uint8)
    kernel = whole_numbers(random, (3, 2)).astype(np.float32)
    expected = scipy_filter(photo.astype(np.float32), kernel, (0, 1))
    result = apply_filter(photo, kernel, backend=be)
    assert_array_equal(
        result.round() if be.accuracy == "normwise" else result, expected, strict=True
    )


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_a_kernel_larger_than_the_data_follows_numpy_pad(mode, size):
    random = np.random.default_rng(0)
    data, kernel = whole_numbers(random, (size, 2)), whole_numbers(random, 20)
    padded = np.pad(data, [(10, 9), (0, 0)], "constant" if mode == "zeros" else mode)
    expected = np.transpose([np.correlate(column, kernel) for column in padded.T])
    assert_array_equal(apply_filter(data, kernel, padding_mode=mode, backend=NUMPY), expected)


@pytest.mark.parametrize(
    ("data", "kernel", "expected"),
    [
        ("float32", "float64", "float32"),
        ("float32", "int64", "float32"),
        ("float32", list, "float32"),
        (">f4", "float32", "float32"),
        ("float16", "float64", "float16"),
        ("float64", "float32", "float64"),
        ("uint8", "uint8", "float64"),
        ("uint8", list, "float64"),
        ("uint8", "float32", "float32"),
        (list, "float32", "float32"),
        (list, list, "float64"),
    ],
)
def test_dtypes(data, kernel, expected):
    operands = [[200.0] * 3, [1.0] * 2]
    operands = [
        a if kind is list else np.array(a, kind) for a, kind in zip(operands, (data, kernel))
    ]
    result = apply_filter(*operands, backend="numpy")
    assert_array_equal(result, np.full(3, 400, expected), strict=True)


def test_a_nan_stays_in_its_channel():
    data = np.zeros((5, 2))
    data[2, 0] = np.nan
    result = apply_filter(data, [1, 0, 1], backend=NUMPY)
    assert np.argwhere(np.isnan(result)).tolist() == [[1, 0], [2, 0], [3, 0]]


@pytest.mark.parametrize("shape", [(0, 4, 3), (4, 0, 3), (4, 4, 0)])
def test_empty_data(shape):
    result = apply_filter(np.empty(shape, np.uint8), np.ones((3, 3)), backend=NUMPY)
    assert_array_equal(result, np.empty(shape), strict=True)


@pytest.mark.parametrize("shape", [(1000, 1000, 3), (6, 500_000), (3_000_000,)])
def test_scratch_memory_is_a_few_blocks(shape, monkeypatch, traced):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**16)
    data = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    kernel, be = np.float32([1, 2, 3]) / 6, convref.get_backend("numpy", threads=1)
    result, peak = traced(lambda: apply_filter(data, kernel, backend=be))
    assert peak < 1.25 * result.nbytes
    assert_allclose(result, ndimage.correlate1d(data, kernel, 0, np.float32), rtol=1e-6)


def test_the_default_backend_is_that_of_get_backend(monkeypatch):
    monkeypatch.setenv("CONVREF_BACKEND", "missing")
    with pytest.raises(ValueError, match="no backend is named 'missing'"):
        apply_filter([1], [1])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kernel": 2}, ValueError, "at least one axis"),
        ({"kernel": []}, ValueError, "one weight"),
        ({"kernel": np.ones((1, 1, 1))}, ValueError, "more axes than data"),
        ({"kernel": [["a"]]}, TypeError, "kernel has dtype <U1"),
        ({"data": np.ma.ones((3, 4))}, TypeError, "data holds a masked array"),
        ({"data": np.broadcast_to(1, (2**20, 2**20))}, ValueError, "byte limit"),
        ({"axes": 0}, ValueError, "one entry for each axis"),
        ({"axes": (0, 2)}, ValueError, "out of range"),
        ({"axes": (1, -1)}, ValueError, "names an axis twice"),
        ({"axes": "HW"}, TypeError, "sequence of integers"),
        ({"axes": (0, 1.0)}, TypeError, "axes cannot hold the float"),
        ({"padding_mode": "nearest"}, ValueError, "SciPy's 'nearest' is 'edge' here"),
        ({"padding_mode": ["edge", "wrap"]}, TypeError, "must be a string"),
        ({"backend": convref.Backend}, TypeError, "a name or an instance"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        apply_filter(**{"data": np.ones((3, 4)), "kernel": np.ones((2, 2))} | arguments)


@pytest.fixture
def always_factored(monkeypatch):
    monkeypatch.setattr("convref.filtering.functions.FEWEST_TERMS", 0)
    monkeypatch.setattr("convref.filtering.separable.FEWEST_SAVED", 12)


def by_padding(data, kernel, axes, mode, extent):
    """Pad, and add up one shifted copy for each tap."""
    data = np.moveaxis(data, axes, range(kernel.ndim))
    pads = [
        {"same": (k // 2, (k - 1) // 2), "full": (k - 1, k - 1), "valid": (0, 0)}[extent]
        for k in kernel.shape
    ]
    padded = np.pad(
        data, pads + [(0, 0)] * (data.ndim - kernel.ndim), mode.replace("zeros", "constant")
    )
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape, range(kernel.ndim))
    return np.moveaxis(np.tensordot(windows, kernel, kernel.ndim), range(kernel.ndim), axes)


@pytest.mark.parametrize("backend", ["numba", "numpy"])
@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.usefixtures("always_factored")
@pytest.mark.slow
def test_every_extent_and_border_is_exact(mode, extent, backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**14)
    random = np.random.default_rng([len(mode), len(extent)])
    layouts = [
        ((70_000,), [0]),
        ((40, 700), [1]),
        ((60, 900), [0]),
        ((300, 3), [0]),
        ((40, 500, 3), [0, 1]),
        ((3, 60, 30), [2, 1]),
        ((2, 9, 9, 20), [1, 2]),
        ((9, 9, 9), [0, 1, 2]),
    ]
    for most, axes in layouts * 2:
        shape = random.integers(np.ceil(np.divide(most, 4)), np.add(most, 1))
        taps = random.integers(1, 40 if len(axes) == 1 else 9, len(axes))
        taps = np.minimum(taps, shape[axes]) if extent == "valid" else taps
        lines = [whole_numbers(random, count) for count in taps]
        kernel = (
            reduce(np.multiply.outer, lines) if random.integers(2) else whole_numbers(random, taps)
        )
        data = random.integers(0, 256, shape).astype(random.choice(["u1", "f4", "f8"]))
        options = {"axes": axes, "padding_mode": mode, "extent": extent, "backend": backend}
        result = apply_filter(data, kernel.astype(np.float32), **options)
        assert_array_equal(result, by_padding(data, kernel, axes, mode, extent))


@pytest.mark.parametrize(
    ("extent", "message"), [("valid", "leaves no window"), ("all", "is not one of")]
)
def test_a_bad_extent_is_refused(extent, message):
    with pytest.raises(ValueError, match=message):
        apply_filter([1, 2], [1, 2, 3], extent=extent, backend=NUMPY)


BELL, BINOMIAL = np.exp(-(np.linspace(-3, 3, 15) ** 2) / 2), [1, 4, 6, 4, 1]


@pytest.mark.parametrize(
    ("kernel", "count"),
    [
        (np.outer(BELL, BELL) / BELL.sum() ** 2, 2),
        (np.ones((7, 7)) / 49, 2),
        (np.ones((301, 301)), 2),
        (np.outer(BINOMIAL, [-1, -2, 0, 2, 1]) / 256, 2),
        (np.multiply.outer(np.outer(BELL, BELL), BELL), 3),
        (np.outer(BELL, BELL) * (1 + 1e-5 * np.eye(15)), 1),
        (np.outer(BELL, BELL) * 1e30, 1),
        (np.ones((3, 3)), 1),
        (np.zeros((7, 7)), 1),
        (np.full((7, 7), np.nan), 1),
    ],
)
@pytest.mark.usefixtures("always_factored")
def test_only_outer_products_are_split(kernel, count):
    assert len(passes(kernel.astype(np.float32))) == count


@pytest.mark.parametrize("backend", ["numba", "numpy"])
@pytest.mark.parametrize(
    "kernel", [np.outer(BELL, BELL) / 40, np.outer(BINOMIAL, [-1, -2, 0, 2, 1]) / 256]
)
@pytest.mark.usefixtures("always_factored")
def test_a_separable_kernel_keeps_the_bound_and_the_nan_rule(kernel, backend):
    random, kernel = np.random.default_rng(0), kernel.astype(np.float32)
    data = np.float32(random.standard_normal((60, 70)) * 10.0 ** random.integers(-20, 20, (60, 70)))
    data[3, 4], data[40, 9], data[44, 12], data[30:, 50:] = np.nan, np.inf, -np.inf, 3e38
    result = apply_filter(data, kernel, padding_mode="zeros", backend=backend)
    assert (
        expect_convolution(data[None], kernel[None, None], padding="same")
        .compare(result[None])
        .passed
    )


@pytest.mark.usefixtures("always_factored")
def test_a_binomial_blur_of_a_photo_is_exact():
    photo = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    kernel = np.outer(BINOMIAL, BINOMIAL) / 256
    expected = by_padding(photo, kernel, [0, 1], "symmetric", "same")
    assert_array_equal(apply_filter(photo, kernel.astype(np.float32)), expected)


def test_numba_reads_a_photo_where_it_lies(monkeypatch):
    monkeypatch.setattr("convref.filtering.blocks.read_block", None)
    photo = np.ones((50, 60, 3), np.uint8)
    assert_array_equal(apply_filter(photo, np.eye(3), backend="numba"), photo * 3)
