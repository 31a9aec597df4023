"""`out=`: any array of the right shape, even the data itself or a file that is mapped twice."""

import mmap
from tempfile import TemporaryFile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from convref import apply_filter, gaussian_filter
from convref.filtering import blocks
from convref.filtering.in_place import may_overlap

KERNEL = np.arange(20.0).reshape(4, 5)
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 60)


def photo(shape=(50, 41)):
    return np.random.default_rng(0).integers(0, 256, shape).astype(float)


def filtered(x, **options):
    return apply_filter(np.array(x), KERNEL, backend="numpy", **options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", ["symmetric", "reflect", "edge", "wrap", "zeros"])
@pytest.mark.parametrize("shape", [(50, 41), (25, 33, 3), (2, 90), (13, 17), (3, 3)])
def test_in_place(shape, mode, backend):
    x = photo(shape)
    expected = filtered(x, padding_mode=mode)
    assert apply_filter(x, KERNEL, padding_mode=mode, out=x, backend=backend) is x
    assert_array_equal(x, expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:-3], a[3:]),
        lambda a: (a[3:], a[:-3]),
        lambda a: (a, a.T),
        lambda a: (a, a[::-1]),
        lambda a: (a[:, ::2], a[:, 1::2]),
        lambda a: (a.view(np.int64), a),
        lambda a: (a, np.empty_like(a, order="F")),
    ],
)
def test_any_other_overlap(views, backend):
    array = photo((40, 40))
    x, out = views(array)
    x[...] = photo(x.shape)
    expected = filtered(x)
    apply_filter(x, KERNEL, out=out, backend=backend)
    assert_array_equal(out, expected)


def test_a_big_endian_array_in_place():
    x = photo().astype(">f8")
    apply_filter(x, KERNEL, out=x, backend="numpy")
    assert_array_equal(x, filtered(photo()))


def test_a_volume_is_blurred_in_place_in_thin_blocks(monkeypatch, traced):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**14)
    x = photo((100, 100, 100))
    expected = ndimage.gaussian_filter(x, 6)
    _, peak = traced(lambda: gaussian_filter(x, 6, out=x, backend="numpy"))
    assert_allclose(x, expected)
    assert peak < x.nbytes


def test_maps_that_numpy_does_not_know_by_name(tmp_path):
    path = tmp_path / "data.raw"
    for hide in ("out", "data"):
        photo().tofile(path)
        x = np.memmap(path, float, "r+", shape=(50, 41))
        with path.open("r+b") as file:
            raw = np.frombuffer(mmap.mmap(file.fileno(), 0)).reshape(x.shape)
        named = np.memmap(path, float, "r+", shape=(50, 41))
        data, out = (x, raw) if hide == "out" else (np.lib.stride_tricks.as_strided(x), named)
        apply_filter(data, KERNEL, out=out, backend="numpy")
        assert_array_equal(out, filtered(photo()))


def test_arrays_that_share_nothing_are_not_copied(tmp_path):
    x = np.memmap(tmp_path / "data.raw", np.uint16, "w+", shape=(50, 41))
    with TemporaryFile() as file:
        assert not may_overlap(np.memmap(file, np.float32, "w+", shape=x.shape), x)
    colours = photo((50, 41, 3))
    assert not may_overlap(colours[..., 0], colours[..., 1])


def test_out_may_hold_the_kernel():
    out = photo()
    out[:4, :5] = KERNEL
    apply_filter(photo(), out[:4, :5], out=out, backend="numpy")
    assert_array_equal(out, filtered(photo()))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "target", ["another file", "the same map", "a second map", "a shifted map"]
)
def test_memory_mapped_files(target, backend, tmp_path):
    path = tmp_path / "data.npy"
    np.save(path, photo())
    x = np.load(path, mmap_mode="r+")[:-2]
    if target == "another file":
        out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", float, x.shape)
    elif target == "the same map":
        out = x
    else:
        whole = np.load(path, mmap_mode="r+")
        out = whole[2:] if target == "a shifted map" else whole[:-2]
    assert apply_filter(x, KERNEL, out=out, backend=backend) is out
    assert_array_equal(out, filtered(photo()[:-2]))


@pytest.mark.parametrize("shape", [(1500, 1000), (4, 400_000)])
def test_in_place_takes_no_copy_of_the_data(shape, monkeypatch, tmp_path, traced):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**15)
    np.save(tmp_path / "data.npy", photo(shape))
    x = np.load(tmp_path / "data.npy", mmap_mode="r")
    out = np.load(tmp_path / "data.npy", mmap_mode="r+")
    _, peak = traced(lambda: apply_filter(x, np.ones((3, 1)), out=out, backend="numpy"))
    assert peak < x.nbytes / 3


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.ones((4, 5)), ValueError, "has shape"),
        (np.ones((5, 4), np.float32), TypeError, "has dtype float32"),
        (np.broadcast_to(1.0, (5, 4)), ValueError, "share memory"),
        (np.ma.ones((5, 4)), TypeError, "must be a NumPy array"),
    ],
)
def test_a_refused_out_is_untouched(out, error, message):
    with pytest.raises(error, match=message):
        apply_filter(photo((5, 4)), KERNEL, out=out, backend="numpy")
    assert (out == 1).all()
