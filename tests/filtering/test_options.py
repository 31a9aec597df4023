"""Gaussians, constant borders, missing cells, complex numbers and memory orders."""

from functools import partial

import astropy.convolution
import numpy as np
import pytest
from astropy.nddata import CCDData
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import convref
from convref import apply_filter, gaussian_filter
from convref.filtering import blocks

MODES = {"symmetric": "reflect", "reflect": "mirror", "edge": "nearest", "wrap": "wrap"}
BORDERS = [(ours, theirs, 0) for ours, theirs in MODES.items()] + [("constant", "constant", 2.5)]
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


@pytest.fixture(params=[blocks.BLOCK_VALUES, 50], ids=["whole", "blocks"])
def _block_sizes(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", request.param)


def normal(shape, kind="f", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if kind == "c" else real


def with_holes(shape):
    x = normal(shape)
    x[np.random.default_rng(1).random(shape) < 0.2] = np.nan
    return x


def astropy_filter(x, w, **options):
    return astropy.convolution.convolve(x, w / w.sum(), **options) * w.sum()


@pytest.mark.slow
def test_each_option_on_every_backend(be):
    x = with_holes((7, 9))
    z = normal((7, 9), "c")
    w = np.abs(normal((3, 5), seed=2))
    v = normal((3, 2), "c", seed=3)
    filled = apply_filter(x, w, flip=True, padding_mode="edge", nan_policy="omit", backend=be)
    assert_allclose(filled, astropy_filter(x, w, boundary="extend"), atol=1e-11)
    framed = apply_filter(z, v, padding_mode="constant", cval=1 - 2j, backend=be)
    assert_allclose(framed, ndimage.correlate(z, v, mode="constant", cval=1 - 2j), atol=1e-11)
    blurred = z.real.copy()
    assert gaussian_filter(blurred, (1, 0.5), out=blurred, backend=be) is blurred
    assert_allclose(blurred, ndimage.gaussian_filter(z.real, (1, 0.5)), atol=1e-11)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("ours", "theirs", "cval"), BORDERS)
@pytest.mark.parametrize(
    ("shape", "sigma", "options"),
    [
        ((200,), 3, {}),
        ((30, 41), (1.3, 0.6), {"truncate": 2.5}),
        ((30, 41, 3), (2, 1, 0), {}),
        ((30, 3, 41), (2, 0.7), {"axes": (-1, 0)}),
        ((12, 13, 14), 0.8, {}),
        ((5, 4), 3, {}),
        ((5, 4), 0, {}),
        ((5, 4), np.float32(0.1), {"axes": 1}),
    ],
)
@pytest.mark.usefixtures("_block_sizes")
def test_gaussian_filter_equals_scipy_s(shape, sigma, options, ours, theirs, cval, backend):
    x = normal(shape)
    y = gaussian_filter(x, sigma, padding_mode=ours, cval=cval, backend=backend, **options)
    expected = ndimage.gaussian_filter(x, sigma, mode=theirs, cval=cval, **options)
    assert_allclose(y, expected, atol=1e-13, strict=True)
    assert not np.shares_memory(x, y)


@pytest.mark.parametrize(
    ("data", "kernel", "expected"),
    [
        ("complex64", "float64", "complex64"),
        ("complex64", "complex128", "complex64"),
        (">c16", "float32", "complex128"),
        ("float32", "complex128", "complex64"),
        ("float16", "complex128", "complex64"),
        ("uint8", "complex64", "complex64"),
        ("uint8", "complex128", "complex128"),
    ],
)
def test_complex_dtypes(data, kernel, expected):
    result = apply_filter(np.full(3, 200, data), np.ones(2, kernel), backend="numpy")
    assert_array_equal(result, np.full(3, 400, expected), strict=True)


@pytest.mark.parametrize(
    ("data", "expected"), [("uint8", "f8"), ("f2", "f2"), ("f4", "f4"), ("c8", "c8"), ("?", "f8")]
)
def test_gaussian_dtypes(data, expected):
    result = gaussian_filter(np.ones((4, 5), data), 1, backend="numpy")
    assert_allclose(result, np.ones((4, 5), expected), rtol=1e-6, strict=True)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("kinds", ["cc", "cf", "fc", "ff"])
@pytest.mark.parametrize(("ours", "theirs", "cval"), BORDERS)
@pytest.mark.usefixtures("_block_sizes")
def test_complex_numbers_and_borders_equal_scipy_s(ours, theirs, cval, kinds, flip):
    x = normal((14, 17), kinds[0])
    w = normal((3, 4), kinds[1], seed=1)
    y = apply_filter(x, w, padding_mode=ours, cval=cval, flip=flip, backend="numpy")
    function = ndimage.convolve if flip else ndimage.correlate
    assert_allclose(y, function(x, w, mode=theirs, cval=cval), atol=1e-13, strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("cval", [3, np.array(-2.0), np.nan, np.inf])
@pytest.mark.parametrize("narrow", [0, 2**16])
@pytest.mark.usefixtures("_block_sizes")
def test_a_constant_border_meets_the_whole_of_a_separable_kernel(
    narrow, cval, backend, monkeypatch
):
    monkeypatch.setattr("convref.filtering.kernels.MOST_NARROW_TAPS", narrow)
    monkeypatch.setattr("convref.filtering.functions.FEWEST_TERMS", 0)
    x = normal((20, 30)).round()
    w = np.outer([1, 2, -3, 4, 5, 6, 7], [2, 1, 1, 3, 1, 2])
    y = apply_filter(x, w, padding_mode="constant", cval=cval, backend=backend)
    assert_array_equal(y, ndimage.correlate(x, w, mode="constant", cval=cval))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"padding_mode": "edge"}, {"boundary": "extend"}),
        ({"padding_mode": "wrap"}, {"boundary": "wrap"}),
        ({"padding_mode": "zeros"}, {}),
        ({"padding_mode": "constant", "cval": 4}, {"fill_value": 4}),
        ({"padding_mode": "constant", "cval": np.nan}, {"fill_value": np.nan}),
    ],
)
@pytest.mark.usefixtures("_block_sizes")
def test_omit_equals_astropy(ours, theirs, is_masked, backend):
    x = with_holes((24, 31))
    w = np.abs(normal((5, 3), seed=2))
    expected = astropy_filter(x, w, **theirs)
    if is_masked:  # half of the holes are masked, and hide a number that must not count
        mask = np.isnan(x) & (np.arange(31) % 2 == 0)
        x = np.ma.array(np.where(mask, np.inf, x), mask=mask)
    y = apply_filter(x, w, flip=True, nan_policy="omit", backend=backend, **ours)
    assert type(y) is np.ndarray
    assert_allclose(y, expected, atol=1e-12)


def test_the_mask_of_a_ccd_frame_is_heeded_or_refused():
    frame = CCDData([1.0, 2, -9999, 4], mask=[False, False, True, False], unit="adu")
    y = apply_filter(frame, [1, 1, 1], extent="valid", nan_policy="omit", backend="numpy")
    assert_allclose(y, [4.5, 9])
    with pytest.raises(TypeError, match="masked array"):
        apply_filter(frame, [1, 1, 1], backend="numpy")
    with pytest.raises(TypeError, match="masked array"):
        convref.get_backend("numpy").relu(frame)


def test_faint_data_under_a_kernel_s_far_tail_fills_a_hole():
    x = np.full(100, 1e-17, np.float32)
    x[25:75] = np.nan
    w = np.exp(-(np.arange(-26, 27) ** 2) / 8)
    w /= w.sum()
    assert_allclose(apply_filter(x, w, nan_policy="omit", backend="numpy"), 1e-17, rtol=1e-5)


def test_weights_that_cancel_but_for_rounding_give_nan():
    options = {"extent": "valid", "nan_policy": "omit", "backend": "numpy"}
    assert np.isnan(apply_filter([np.nan, 1, 2, 4], [1, 0.1, 0.2, -0.3], **options))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("cval", [0, 2, np.nan])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.usefixtures("_block_sizes")
def test_a_wide_gaussian_never_borders_every_axis_at_once(dtype, cval, backend, traced):
    x = with_holes((6, 7, 30)).astype(dtype)
    sigma = (400, 400, 1)  # the whole border would take 3 GB
    options = {"padding_mode": "constant", "cval": cval, "backend": backend}
    y = gaussian_filter(x, sigma, nan_policy="omit", **options)
    _, peak = traced(lambda: gaussian_filter(x, sigma, nan_policy="omit", **options))
    assert peak < 2**27
    blur = partial(ndimage.gaussian_filter, sigma=sigma, mode="constant")
    sums = blur(np.nan_to_num(x), cval=np.nan_to_num(cval))
    assert_allclose(y, sums / blur(np.isfinite(x) * 1.0, cval=np.isfinite(cval)), atol=1e-12)


def test_omit_on_complex_numbers_and_masked_integers():
    z = np.array([1 + 1j, complex(0, np.nan), 3 + 5j])
    assert_allclose(apply_filter(z, [1, 1, 1], extent="valid", nan_policy="omit"), [6 + 9j])
    counts = np.ma.masked_equal(np.int16([2, -999, 4]), -999)
    y = apply_filter(counts, [1, 5, 1j], extent="valid", flip=True, nan_policy="omit")
    assert_allclose(y, [(2j + 4) * (6 + 1j) / (1 + 1j)])


@pytest.mark.parametrize("backend", [*BACKENDS, pytest.param("fft", marks=pytest.mark.slow)])
@pytest.mark.parametrize("side", [3, 41])
def test_only_a_window_with_no_weight_left_gives_nan(side, backend):
    x = 5 + np.zeros((200, 200), np.float32)
    x[40:140, 50:160] = np.nan
    w = np.random.default_rng(0).random((side, side))
    w[0] = 0
    w /= w.sum()
    y = apply_filter(x, w, nan_policy="omit", backend=backend)
    shares = ndimage.correlate(np.isfinite(x).astype(float), w)
    least = 512 * 2.0**-24 if backend == "fft" else 0
    is_clear = np.abs(shares - least) >= 0.02 * least  # rounding decides right at the limit
    assert_array_equal(np.isnan(y)[is_clear], (shares <= least)[is_clear])
    assert_allclose(y[~np.isnan(y)], 5, rtol=0.02 if backend == "fft" else 1e-3)


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda x: np.flip(np.flip(x).copy()),
        lambda x: np.flip(np.asfortranarray(np.flip(x))),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.pad(x, 1)[(slice(1, -1),) * x.ndim],
        lambda x: np.moveaxis(np.moveaxis(x, -1, 0).copy(), 0, -1),
        lambda x: np.broadcast_to(np.asfortranarray(x)[:, :1], x.shape),
        lambda x: np.asfortranarray(x.astype(x.dtype.newbyteorder())),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.slow
def test_numba_takes_any_memory_order(view, dtype):
    random = np.random.default_rng(0)
    jobs = [
        ((400, 70), (0, 1), "zeros"),
        ((150, 70), (0,), "wrap"),
        ((150, 70), (1,), "reflect"),
        ((140, 45, 3), (0, 1), "symmetric"),
        ((3, 40, 45), (1, 2), "edge"),
        ((20, 30, 25), (0, 1, 2), "symmetric"),
        ((20, 30, 25), (0,), "zeros"),
    ]
    for shape, axes, mode in jobs:
        x = view(random.integers(0, 256, shape).astype(dtype))
        w = random.integers(-3, 4, (4, 5, 2)[: len(axes)]).astype(np.float32)
        y = apply_filter(x, w, axes=axes, padding_mode=mode, backend="numba")
        expected = apply_filter(x.copy(), w, axes=axes, padding_mode=mode, backend="numpy")
        assert_array_equal(y, expected, strict=True)
        assert y.flags.c_contiguous


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"cval": 1}, ValueError, "needs padding_mode='constant', not 'symmetric'"),
        ({"cval": "0"}, TypeError, "must be a number"),
        ({"cval": 1j, "padding_mode": "constant"}, TypeError, "is complex, but data"),
        ({"nan_policy": "interpolate"}, ValueError, "not one of propagate, omit"),
        ({"nan_policy": "omit", "kernel": [1, -2, 1]}, ValueError, "sums to zero"),
        ({"nan_policy": "omit", "kernel": [0.1, 0.2, -0.3]}, ValueError, "sums to zero"),
        ({"nan_policy": "omit", "kernel": [np.nan]}, ValueError, "finite weights"),
        ({"data": np.ma.ones(3)}, TypeError, "pass nan_policy='omit'"),
        ({"kernel": np.ma.ones(3), "nan_policy": "omit"}, TypeError, "kernel holds a masked"),
    ],
)
def test_a_bad_option_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        apply_filter(**{"data": np.ones(4), "kernel": [1, 1]} | arguments)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"sigma": -1}, ValueError, "not negative"),
        ({"sigma": np.nan}, ValueError, "finite"),
        ({"sigma": "1"}, TypeError, "must be a number"),
        ({"sigma": None}, TypeError, "must be a number"),
        ({"sigma": (1, 2, 3)}, ValueError, "one entry for each of 2 axes"),
        ({"sigma": 1e15}, ValueError, "byte limit"),
        ({"axes": (0, -2)}, ValueError, "names an axis twice"),
        ({"truncate": -1}, ValueError, "not negative"),
        ({"truncate": np.inf}, ValueError, "finite"),
        ({"truncate": None}, TypeError, "number of sigmas"),
        ({"data": 3.0}, ValueError, "at least one axis"),
    ],
)
def test_a_bad_gaussian_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        gaussian_filter(**{"data": np.ones((3, 4)), "sigma": 1} | arguments)
