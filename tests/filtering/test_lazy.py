"""A Dask array gives a lazy result, equal to that of the whole array."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from convref import Backend, apply_filter, gaussian_filter

BORDERS = [{"padding_mode": mode} for mode in ("symmetric", "reflect", "edge", "wrap", "zeros")]
BORDERS.append({"padding_mode": "constant", "cval": -0.5})


def random_chunks(random, shape):
    def cut(length):
        ends = np.unique([0, *random.integers(0, length, random.integers(4)), length])
        return tuple(np.diff(ends).tolist())

    return tuple(map(cut, shape))


@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize("border", BORDERS, ids=str)
def test_any_chunks_give_the_whole_result(border, extent):
    random = np.random.default_rng([len(border["padding_mode"]), len(extent)])
    for shape, axes in [((40,), (0,)), ((17, 23, 3), (1, 0)), ((3, 2), (0, 1))]:
        x = random.integers(0, 256, shape, np.uint8)
        taps = random.integers(1, 9, len(axes))
        if extent == "valid":
            taps = np.minimum(taps, np.take(shape, axes))
        w = random.integers(-3, 4, taps)
        options = {"axes": axes, "extent": extent, "backend": "numpy", **border}
        lazy = da.from_array(x, random_chunks(random, shape))
        y = apply_filter(lazy, w, flip=True, **options)
        expected = apply_filter(x, w, flip=True, **options)
        assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
        assert extent != "same" or y.chunks == lazy.chunks
        assert_array_equal(y.compute(), expected, strict=True)


def test_nothing_is_read_until_it_is_needed():
    read = []

    def chunk(block_id=None):
        read.append(block_id)
        return np.ones((100, 100), np.float32)

    x = da.map_blocks(chunk, chunks=((100,) * 30,) * 2, meta=np.empty((0, 0), np.float32))
    y = gaussian_filter(x, 2, backend="numpy")
    assert not read
    assert_allclose(y[1510:1520, 1510:1520].compute(), 1, rtol=1e-6)
    assert len(read) == 9


@pytest.mark.parametrize("border", [BORDERS[0], BORDERS[-1]], ids=str)
def test_masked_and_complex_chunks(border):
    random = np.random.default_rng(0)
    values = random.random((20, 30)) + 1j * random.random((20, 30))
    x = np.ma.array(values, mask=random.random((20, 30)) < 0.3)
    options = {"nan_policy": "omit", "backend": "numpy", **border}
    y = gaussian_filter(da.from_array(x, 7), 1, **options)
    assert_allclose(y.compute(), gaussian_filter(x, 1, **options), rtol=1e-12)


def test_an_xarray_that_holds_a_dask_array_stays_lazy():
    held = xarray.DataArray(np.arange(12.0).reshape(3, 4))
    expected = gaussian_filter(held, 1, backend="numpy")
    assert type(expected) is np.ndarray
    assert_allclose(gaussian_filter(held.chunk(2), 1, backend="numpy").compute(), expected)


def test_only_a_chunk_must_fit_the_limit_on_size():
    x = da.ones((2**20, 2**20), chunks=2**17)
    assert apply_filter(x, [1, 1], backend="numpy").nbytes == 2**43


def test_dask_s_threads_are_not_multiplied(monkeypatch):
    monkeypatch.setenv("CONVREF_NUM_THREADS", "8")
    threads = set()
    monkeypatch.setattr(Backend, "filter_into", lambda be, *_: threads.add(be.threads))
    gaussian_filter(da.ones(100, chunks=20), 1, backend="numpy").compute()
    assert threads == {1}


def test_empty_chunks():
    x = da.arange(100.0, chunks=10)
    y = gaussian_filter(x[x > 93].compute_chunk_sizes(), 0.5, backend="numpy")
    assert_allclose(y.compute(), gaussian_filter(np.arange(94.0, 100), 0.5, backend="numpy"))


def test_a_mask_that_dask_does_not_know_of_is_refused():
    masked = np.ma.masked_equal([1.0, -9999, 4], -9999)
    y = apply_filter(da.from_delayed(dask.delayed(masked), (3,), float), [1, 1], backend="numpy")
    with pytest.raises(TypeError, match="nan_policy='omit'"):
        y.compute()


@pytest.mark.parametrize("border", [BORDERS[0], BORDERS[-1]], ids=str)
def test_a_volume_under_a_gaussian_wider_than_its_chunks(border):
    x = np.random.default_rng(0).random((12, 13, 60))
    options = {"sigma": (500, 500, 2), "backend": "numpy", **border}
    y = gaussian_filter(da.from_array(x, 5), **options)
    assert_allclose(y.compute(), gaussian_filter(x, **options))


def test_empty_data():
    assert apply_filter(da.ones((0, 5)), np.ones((3, 3)), backend="numpy").compute().shape == (0, 5)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (da.ones(9), {"out": np.empty(9)}, TypeError, "dask.array.store"),
        (da.ones(9)[da.ones(9) > 0], {}, ValueError, "compute_chunk_sizes"),
        (da.ma.masked_less(da.ones(9), 0), {}, TypeError, "nan_policy='omit'"),
        (da.ones(9, dtype="M8[s]"), {}, TypeError, "data has dtype"),
    ],
)
def test_bad_input_is_refused_at_once(data, options, error, message):
    with pytest.raises(error, match=message):
        apply_filter(data, [1, 1], backend="numpy", **options)


@pytest.mark.slow
def test_dask_is_optional():
    program = """
import sys
sys.modules["dask"] = None
import convref
print(convref.gaussian_filter([2, 2], 1, backend="numpy").round())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[2. 2.]\n"


CLUSTER = """
import os, sys
import dask.array as da
import psutil
from dask.distributed import Client, LocalCluster
from convref import gaussian_filter

def listens_on():
    sockets = psutil.Process().net_connections()
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}

if __name__ == "__main__":
    source, target, limit = sys.argv[1:]
    with LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit=int(limit), local_directory="spill",
        host="127.0.0.1", scheduler_port=0, dashboard_address=None,
    ) as cluster, Client(cluster) as client:
        assert listens_on().union(*client.run(listens_on).values()) == {"127.0.0.1"}
        workers = client.run(os.getpid)
        gaussian_filter(da.from_zarr(source), 2).to_zarr(target)
        assert client.run(os.getpid) == workers, "a worker ran out of memory"
"""
WORKER_BYTES = 600 * 2**20


@pytest.mark.slow
def test_a_store_larger_than_the_workers_memory(tmp_path):
    side = 1024
    store = zarr.create_array(
        tmp_path / "in.zarr", shape=(150 * side, 6 * side), chunks=(side, side), dtype="float32"
    )
    assert store.nbytes >= 3 * 2 * WORKER_BYTES
    # Chunks that are never written are zeros, so only these take space on the disk.
    patch = np.random.default_rng(0).random((300, 300), np.float32)
    spots = [np.s_[:300, :300], np.s_[70 * side - 150 : 70 * side + 150, 900:1200]]
    spots.append(np.s_[-300:, -300:])
    for spot in spots:
        store[spot] = patch
    gaussian_filter(patch, 2)  # the workers then find the machine code on the disk

    (tmp_path / "cluster.py").write_text(CLUSTER)
    arguments = ["in.zarr", "out.zarr", str(WORKER_BYTES)]
    subprocess.run([sys.executable, "cluster.py", *arguments], cwd=tmp_path, check=True)

    result = zarr.open_array(tmp_path / "out.zarr")
    assert_allclose(result[:292, :292], gaussian_filter(patch, 2)[:292, :292], rtol=1e-5)
    assert_allclose(result[spots[1]], gaussian_filter(patch, 2, padding_mode="zeros"), rtol=1e-5)
    assert_allclose(result[-292:, -292:], gaussian_filter(patch, 2)[-292:, -292:], rtol=1e-5)
