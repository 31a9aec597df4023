"""What the two im2col backends share: results that ignore the cuts, and bounded scratch memory."""

from math import prod

import numpy as np
import pytest

import convref
from convref_backends import chunks

MIB = 2**20


@pytest.fixture(params=["numpy", "cython"])
def im2col_backend(request):
    try:
        return convref.get_backend(request.param, threads=1)
    except convref.BackendUnavailableError as error:
        pytest.skip(str(error))  # the matrix is what fails CI on a missing backend


def small_integers(shape, dtype=np.float32):
    return np.random.default_rng(shape).choice([-3, -2, -1, 1, 2, 3], shape).astype(dtype)


@pytest.mark.parametrize("shape", [(7,), (3, 5), (4, 1, 6), (2, 3, 2, 3)])
@pytest.mark.parametrize("limit", [0, 1, 2, 5, 6, 13, 1000])
def test_blocks_cover_an_array_once_and_in_order(shape, limit):
    array = np.arange(prod(shape)).reshape(shape)
    blocks = chunks.blocks(shape, limit)
    assert [entry for box, _ in blocks for entry in array[box].flat] == list(array.flat)
    for box, run in blocks:
        assert list(array[box].flat) == list(array.ravel()[run])
        assert array[box].size <= array[blocks[0].box].size <= max(limit, 1)


# x's shape, w's shape and the options. Up to two filters a group take Cython's direct loops.
LAYERS = {
    "1-D dense": ((3, 2, 29), (3, 2, 7), {"stride": 2, "padding": [(3, 1)]}),
    "1-D direct": ((2, 2, 41), (2, 2, 5), {"dilation": 2, "padding": 1}),
    "more taps than positions": ((1, 1, 23), (3, 1, 19), {}),
    "2-D grouped": ((2, 6, 7, 5), (9, 2, 3, 2), {"groups": 3, "dilation": (2, 1), "padding": 1}),
    "2-D depthwise": ((2, 5, 5, 19), (10, 1, 2, 3), {"groups": 5, "stride": (2, 1)}),
    "pointwise": ((3, 5, 5, 3), (4, 5, 1, 1), {}),
    "one cell wide": ((2, 2, 23, 1), (2, 2, 3, 1), {"stride": 2}),
    "3-D direct": ((1, 2, 5, 4, 7), (1, 2, 2, 3, 2), {"stride": (1, 1, 3), "padding": 1}),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_do_not_depend_on_the_cuts(im2col_backend, monkeypatch, layer, dtype):
    x_shape, w_shape, options = LAYERS[layer]
    y_shape = convref.output_shape(x_shape, w_shape, **options)
    x, w, bias, dy = (small_integers(s, dtype) for s in (x_shape, w_shape, w_shape[:1], y_shape))
    with_nan = x.copy()
    with_nan.flat[x.size // 3] = np.nan

    def results(be):
        outputs = [be.convolve(image, w, bias, **options) for image in (x, with_nan)]
        return [*outputs, *be.convolve_gradient(x, w, dy, **options)]

    expected = results(convref.get_backend("naive"))
    monkeypatch.setattr("convref_backends.numpy_im2col.backend.WHOLE_FLOPS", 0)
    settings = {
        "numpy": "numpy_im2col.chunked.CHUNK_BYTES",
        "cython": "cython_im2col.backend.CHUNK_BYTES",
    }
    for entries in (16, 50, 170, 600, 2000):
        monkeypatch.setattr(
            f"convref_backends.{settings[im2col_backend.name]}", entries * x.itemsize
        )
        for result, wanted in zip(results(im2col_backend), expected):
            np.testing.assert_array_equal(result, wanted, strict=True, err_msg=f"{entries=}")


# In each, the whole column matrix or one whole product would be far over the limit.
LARGE_LAYERS = {
    "one large image": ((1, 1, 1000, 1000), (1, 1, 5, 5), {"padding": 2}),
    "thousands of taps": ((1, 1, 7500), (3, 1, 4000), {}),
    "a million taps": ((1, 1, 1_000_023), (1, 1, 1_000_000), {}),
    "large kernel": ((1, 1, 120, 120), (3, 1, 51, 51), {}),
    "3-D": ((1, 2, 48, 48, 48), (3, 2, 5, 5, 5), {}),
    "thousands of channels": ((1, 4096, 14, 14), (3, 4096, 7, 7), {"padding": 1}),
    "thousands of filters": ((1500, 1, 2), (8192, 1, 2), {}),
    "many groups": ((1, 4096, 16, 16), (4096, 1, 7, 7), {"groups": 4096}),
    "many small samples": ((5000, 1, 16, 16), (3, 1, 7, 7), {}),
}


@pytest.fixture
def scratch_bytes(traced):
    """Return the peak memory of a call, beyond the result that it returns."""

    def measure(call):
        result, peak = traced(call)
        return peak - result.nbytes

    return measure


@pytest.mark.parametrize("layer", LARGE_LAYERS)
def test_scratch_is_one_padded_input_and_a_few_chunks(im2col_backend, layer, scratch_bytes):
    """This is stricter than the promised limit, which leaves room for the front's own copies."""
    x_shape, w_shape, options = LARGE_LAYERS[layer]
    y_shape = convref.output_shape(x_shape, w_shape, **options)
    x, w, dy = (np.ones(shape, np.float32) for shape in (x_shape, w_shape, y_shape))
    padded_size = [size + 2 * options.get("padding", 0) for size in x_shape[2:]]
    limit = prod([*x_shape[:2], *padded_size]) * x.itemsize + 32 * MIB

    be = im2col_backend
    assert scratch_bytes(lambda: be.convolve(x, w, **options)) <= limit
    assert scratch_bytes(lambda: be.convolve_gradient(x, w, dy, wrt="x", **options).dx) <= limit
    assert scratch_bytes(lambda: be.convolve_gradient(x, w, dy, wrt="w", **options).dw) <= limit


def test_scratch_bytes_sees_a_temporary_array(scratch_bytes):
    assert scratch_bytes(lambda: np.empty(40 * MIB, np.uint8)[:8].copy()) > 39 * MIB


def test_bias_gradient_keeps_small_terms_of_a_long_batch(im2col_backend):
    dy = np.ones((1001, 2, 1), np.float32)
    dy[0] = 2**24  # in float32, adding 1 to this changes nothing
    x, w = np.ones((1001, 1, 1), np.float32), np.ones((2, 1, 1), np.float32)
    db = im2col_backend.convolve_gradient(x, w, dy, wrt="bias").db
    assert db.tolist() == [2**24 + 1000] * 2
