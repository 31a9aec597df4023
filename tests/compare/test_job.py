"""Which axes are which, and what each kernel means."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import convref
from convref.compare.job import make_job
from convref.compare.kernels import NAMED_KERNELS


def job_for(tmp_path, values, kernel=None, **options):
    np.save(tmp_path / "x.npy", values)
    if isinstance(kernel, np.ndarray):
        np.save(tmp_path / "w.npy", kernel)
        kernel = str(tmp_path / "w.npy")
    return make_job(tmp_path / "x.npy", kernel, **options)


def filtered(job):
    return job.like_source(convref.get_backend("numpy").convolve(job.x, job.w, **job.options))


@pytest.mark.parametrize(
    ("shape", "x_shape"),
    [
        ((9,), (1, 1, 9)),
        ((7, 9), (1, 1, 7, 9)),
        ((3, 7, 9), (1, 3, 7, 9)),
        ((7, 9, 3), (1, 3, 7, 9)),
        ((2, 3, 7, 9), (2, 3, 7, 9)),
        ((2, 3, 5, 7, 9), (2, 3, 5, 7, 9)),
    ],
)
def test_the_axes_of_an_array(tmp_path, shape, x_shape):
    values = np.random.default_rng(0).standard_normal(shape)
    job = job_for(tmp_path, values, "identity")
    assert job.x.shape == x_shape
    np.testing.assert_array_equal(filtered(job), values, strict=True)


def test_a_tiny_image_is_still_channels_last(tmp_path):
    Image.new("RGB", (5, 2)).save(tmp_path / "a.png")
    assert make_job(tmp_path / "a.png").x.shape == (1, 3, 2, 5)


@pytest.mark.parametrize(
    ("kernel", "peer"),
    [
        ("sobel-x", lambda x: ndimage.sobel(x, 1, mode="constant")),
        ("SOBEL-Y", lambda x: ndimage.sobel(x, 0, mode="constant")),
        ("laplacian", lambda x: ndimage.laplace(x, mode="constant")),
        ("sharpen", lambda x: x - ndimage.laplace(x, mode="constant")),
        ("box", lambda x: ndimage.uniform_filter(x, mode="constant")),
        ("[1, 2, 5]", lambda x: ndimage.correlate1d(x, [1, 2, 5], mode="constant")),
        ("[[1], [2], [5]]", lambda x: ndimage.correlate1d(x, [1, 2, 5], 0, mode="constant")),
    ],
)
def test_each_channel_is_filtered_as_scipy_does(tmp_path, kernel, peer):
    values = np.random.default_rng(0).standard_normal((7, 9, 3))
    expected = np.dstack([peer(values[..., channel]) for channel in range(3)])
    np.testing.assert_allclose(filtered(job_for(tmp_path, values, kernel)), expected, atol=1e-13)


@pytest.mark.parametrize("name", ["blur", "gaussian", "box", "sharpen"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_a_kernel_keeps_brightness(name, ndim):
    assert NAMED_KERNELS[name](ndim).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "w_shape", "y_shape", "groups"),
    [
        ((2, 6, 9), (4, 6, 3), (2, 4, 9), 1),
        ((6, 7, 9), (4, 3, 3, 3), (1, 4, 7, 9), 2),
        ((7, 9, 3), (8, 3, 3, 3), (1, 8, 7, 9), 1),
        ((5, 7, 9), (1, 1, 3, 3, 3), (1, 1, 5, 7, 9), 1),
    ],
)
def test_three_or_more_kernel_axes_are_a_layer(tmp_path, shape, w_shape, y_shape, groups):
    geometry = job_for(tmp_path, np.ones(shape), np.ones(w_shape)).geometry
    assert (geometry.y_shape, geometry.groups) == (y_shape, groups)


@pytest.mark.parametrize(("stored", "used"), [("u2", "f4"), ("f2", "f4"), (">f8", "f8")])
def test_the_default_dtype_holds_the_values(tmp_path, stored, used):
    assert job_for(tmp_path, np.ones(4, stored)).x.dtype == used


@pytest.mark.parametrize(
    ("values", "kernel", "options", "cause"),
    [
        (np.ones(9), "sobel-y", {}, "no y axis"),
        (np.ones(9), "[[1], [2]]", {}, "one spatial axis"),
        (np.ones(9), np.ones((1, 1, 3, 3)), {}, "does not fit"),
        (np.ones((5, 7, 9)), np.ones((4, 2, 3, 3)), {}, "5 channels"),
        (np.full(9, 1e300), None, {"dtype": "float32"}, "too large for float32"),
        (np.ones((1,) * 30), None, {}, "28 spatial axes"),
        (np.ones((9, 9)), np.ones((200, 200)), {"padding": 5000}, "products and the limit"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, values, kernel, options, cause):
    with pytest.raises(ValueError, match=cause):
        job_for(tmp_path, values, kernel, **options)


def test_subnormal_values_are_read_as_zero(tmp_path):
    job = job_for(tmp_path, np.array([1e-39, -1e-44, 2], np.float32), "[1e-40, 1000]")
    assert (job.x.ravel().tolist(), job.w.ravel().tolist()) == ([0, 0, 2], [0, 1000])
