"""What is particular to the numba backend: its grid, bands, threads, scratch and disk cache."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest

import convref
from convref import Geometry
from convref_backends.numba_direct.blocking import plan_sweep
from convref_backends.numba_direct.grid import lay_out
from convref_backends.numba_direct.schedule import guided_schedule

JOBS = {
    "many-bands": ((3, 24, 70, 67), (17, 24, 3, 3), {"padding": 1}),
    "one-band-many-blocks": ((1, 130, 7, 7), (136, 130, 3, 3), {"padding": 1}),
    "depthwise": ((4, 33, 57, 55), (33, 1, 3, 3), {"padding": 1, "groups": 33}),
    "phases": ((2, 6, 131, 90), (16, 3, 5, 4), {"stride": (2, 3), "padding": 2, "groups": 2}),
    "unread-phases": ((4, 32, 61, 60), (32, 32, 1, 1), {"stride": 2}),
    "linear-layer": ((700, 160, 1, 1), (72, 160, 1, 1), {}),
    "column": ((2, 2, 40_000, 1), (2, 2, 9, 1), {"padding": "same"}),
    "long-halo": ((1, 1, 60_000), (1, 1, 300), {"dilation": 50}),
    "volume": ((1, 8, 11, 40, 41), (8, 8, 3, 3, 2), {"padding": [0, (2, 0), 1]}),
    "few-positions": ((2, 6, 4, 5), (200, 3, 3, 3), {"padding": 1, "groups": 2}),
    "kernel-fills-input": ((37, 5, 7, 6), (9, 5, 7, 6), {}),
    "kernel-nearly-fills-input": ((2, 2, 70, 71), (3, 2, 68, 68), {}),
    "three-channels": ((2, 3, 90, 91), (3, 3, 5, 5), {"stride": 2, "padding": 2}),
    "padding-only-bands": ((1, 8, 4, 4), (8, 8, 2, 2), {"padding": 90}),
}


def everything(be, x, w, bias, dy, options):
    return be.convolve(x, w, bias, **options), *be.convolve_gradient(x, w, dy, **options)


def operands(job, draw):
    x_shape, w_shape, options = JOBS[job]
    y_shape = convref.output_shape(x_shape, w_shape, **options)
    shapes = x_shape, w_shape, w_shape[:1], y_shape
    return *(draw(size=shape).astype(np.float32) for shape in shapes), options


def test_the_grid_is_the_one_in_its_docstring():
    grid = lay_out(Geometry((1, 1, 3, 3), (1, 1, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)))
    assert (grid.offset + grid.lowest).tolist() == [-5, -4, -3, -1, 0, 1, 3, 4, 5]
    assert grid.length == 11


def test_only_the_phases_that_a_tap_reads_are_packed():
    grid = lay_out(Geometry((1, 1, 64, 64), (1, 1, 2, 1), (8, 8), ((0, 0), (0, 0)), (1, 1)))
    assert grid.source.origins.tolist() == [0, 64]


@pytest.mark.parametrize("job", JOBS)
def test_every_path_is_exact_on_integers(job):
    rng = np.random.default_rng(0)
    arguments = operands(job, lambda size: rng.choice([-3, -2, -1, 1, 2, 3], size))
    expected = everything(convref.get_backend("numpy"), *arguments)
    for actual, right in zip(everything(convref.get_backend("numba"), *arguments), expected):
        np.testing.assert_array_equal(actual, right, strict=True)


@pytest.mark.parametrize("job", JOBS)
def test_results_are_bit_identical_at_any_thread_count(job):
    arguments = operands(job, np.random.default_rng(0).standard_normal)
    alone = everything(convref.get_backend("numba", threads=1), *arguments)
    for threads in (2, 7):
        shared = everything(convref.get_backend("numba", threads=threads), *arguments)
        assert [array.tobytes() for array in shared] == [array.tobytes() for array in alone]


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((5, 70, 33, 35), (70, 1, 1)), ((900, 1), (1, 701)), ((400, 500, 3), (3,)), ((600_001,), ())],
)
def test_broadcast_rows_are_split_between_threads(a_shape, b_shape):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(a_shape), rng.standard_normal(b_shape)
    be = convref.get_backend("numba", threads=3)
    np.testing.assert_array_equal(be.add(a, b), a + b)
    np.testing.assert_array_equal(be.multiply(b, a), b * a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(1, 300, 301, 3), (3, 37, 31, 70), (5, 3, 3, 1000), (2, 99_999, 2), (2, 9, 9, 9, 17)]
)
def test_channels_last_is_transposed_exactly(shape, dtype):
    x = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    spatial, channels = "DHW"[2 - len(shape) :], shape[-1]
    identity = np.ones((channels, 1, *[1] * len(spatial)), dtype)
    options = {"layout": f"N{spatial}C", "kernel_layout": f"OI{spatial}", "groups": channels}
    bias = np.arange(channels, dtype=dtype)  # shows a channel that went to the wrong place and back
    y = convref.get_backend("numba", threads=3).convolve(x, identity, bias, **options)
    np.testing.assert_array_equal(y, x + bias, strict=True)


@pytest.mark.parametrize("taps", [3, 5, 7])
def test_depthwise_planes_at_every_edge_and_padding(taps):
    rng, backends = np.random.default_rng(taps), ("numba", "numpy")
    for turn in range(60):
        options = {"groups": 3, "padding": rng.integers(0, 25 if turn % 3 == 0 else 4, (2, 2))}
        shapes = (2, 3, *rng.integers(taps + 3, 45, 2)), (3, 1, taps, taps), (3,)
        y_shape = convref.output_shape(*shapes[:2], **options)
        arrays = [rng.integers(-3, 4, shape).astype(np.float32) for shape in (*shapes, y_shape)]
        results = [everything(convref.get_backend(name), *arrays, options) for name in backends]
        for actual, right in zip(*results):
            np.testing.assert_array_equal(actual, right, strict=True)


def test_one_sample_gives_every_thread_work():
    geometry = Geometry((1, 512, 7, 7), (512, 512, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1))
    sweep, needs = plan_sweep(geometry, 4, 16, False)
    assert needs.threads == 16
    assert len(sweep.cuts) > 16


@pytest.mark.parametrize(("items", "threads"), [(1, 1), (1, 8), (7, 2), (100_003, 5)])
def test_pieces_cover_the_items_once(items, threads):
    cuts = guided_schedule(items, threads)
    assert (cuts[0], cuts[-1]) == (0, items)
    assert (np.diff(cuts) > 0).all()


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((1, 1, 3000, 3000), (1, 1, 3, 3), {"dilation": 1400}),
        ((1, 64, 12, 128, 128), (8, 64, 3, 1, 1), {}),
        ((1, 500_000, 1), (8, 500_000, 1), {}),
        ((1, 3, 1024, 1024), (8, 3, 64, 64), {"stride": 64}),
        ((1, 1, 2048, 2048), (1, 1, 2048, 2048), {}),
        ((1, 1, 1024, 1024), (1, 1, 1024, 1024), {"stride": 1024}),
        ((1, 1, 4_000_000, 2), (1, 1, 2, 1), {"dilation": (3_000_000, 1)}),
    ],
    ids=[
        "huge-halo",
        "volume",
        "many-channels",
        "many-phases",
        "huge-kernel",
        "huge-patch",
        "narrow",
    ],
)
def test_scratch_stays_within_the_limit(x_shape, w_shape, options):
    be = convref.get_backend("numba", threads=2)
    x, w = np.ones(x_shape, np.float32), np.ones(w_shape, np.float32)
    dy = np.ones(convref.output_shape(x_shape, w_shape, **options), np.float32)
    tracemalloc.start()
    try:
        be.convolve(x, w, **options)
        be.convolve_gradient(x, w, dy, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= 3 * (x.nbytes + w.nbytes + dy.nbytes) + 2 * 32 * 2**20


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


COUNT_COMPILATIONS = """
import convref
from convref_backends.numba_direct import elementwise, formulas
assert convref.get_backend("numba").relu([-1.0, 2.0]).tolist() == [0, 2]
print(len(elementwise._unary_loop(formulas.relu).stats.cache_misses))
"""


def test_machine_code_is_cached_on_disk_for_each_vector_width(tmp_path):
    def compilations(bits):
        return run_python(
            COUNT_COMPILATIONS, NUMBA_CACHE_DIR=str(tmp_path), CONVREF_VECTOR_BITS=bits
        )

    assert [compilations("256"), compilations("256"), compilations("128")] == ["1", "0", "1"]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-99] + bytes(99)])
def test_a_damaged_cache_file_is_compiled_anew(tmp_path, damage):
    compilations = partial(run_python, COUNT_COMPILATIONS, NUMBA_CACHE_DIR=str(tmp_path))
    compilations()
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [compilations(), compilations()] == ["1", "0"]


def test_a_full_disk_costs_only_a_compilation(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert run_python(full + COUNT_COMPILATIONS, **environment) == "1"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


# Another process compiles float64 from start to end, just before this one first renames a file.
INTERRUPTED = """
import os, pathlib, subprocess, sys
import numpy as np, convref
def replace_late(source, target, replace=os.replace):
    if str(target).endswith(".nbc"):
        os.replace = replace
        for path in pathlib.Path(target).parent.glob("*.nbi"):
            path.unlink()  # the other process read the index before this one wrote it
        script = "import convref; convref.get_backend('numba').relu([1.0])"
        subprocess.run([sys.executable, "-c", script], check=True)
    replace(source, target)
os.replace = replace_late
convref.get_backend("numba").relu(np.ones(1, "f4"))
"""


def test_two_processes_may_cache_two_dtypes_at_once(tmp_path):
    run_python(INTERRUPTED, NUMBA_CACHE_DIR=str(tmp_path))
    assert run_python(COUNT_COMPILATIONS, NUMBA_CACHE_DIR=str(tmp_path)) == "0"


OVERRUN = """
import numpy as np
from convref_backends.numba_direct.jit import kernel
from convref_backends.numba_direct.vectors import lanes, load, store
def move(target, to, source, at):
    store(target, to, load(source, at))
move, room = kernel(move), np.zeros(64, np.float32)
for to, at in ((0, 0), (0, 1), (1, 0), (-1, 0)):
    try:
        print(move(room[32:36], to, room[8:12], at))
    except IndexError:
        print("caught")
"""


def test_bounds_checks_cover_every_lane():
    printed = run_python(OVERRUN, NUMBA_BOUNDSCHECK="1", CONVREF_VECTOR_BITS="128")
    assert printed.split() == ["None", "caught", "caught", "caught"]


FORK_WHILE_COMPILING = """
import os, signal, threading, time
import convref
from numba.core.compiler_lock import global_compiler_lock
be, compiling = convref.get_backend("numba"), threading.Event()
def compile_slowly():
    with global_compiler_lock:
        compiling.set()
        time.sleep(0.3)
threading.Thread(target=compile_slowly).start()
compiling.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(be.relu([-1.0])[0]))
print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_forked_during_a_compilation_can_compile():
    assert run_python(FORK_WHILE_COMPILING) == "0"


def test_jobs_of_many_sizes_share_one_pool():
    jobs = """
import threading, numpy, convref
be = convref.get_backend("numba", threads=12)
for size in range(2, 14):
    be.relu(numpy.ones(200_000 * size, "float32"))
print(threading.active_count())
"""
    assert run_python(jobs) == "12"


def test_it_runs_where_no_cache_directory_is_writable():
    refuse = """
from numba.core import caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
"""
    assert run_python(refuse + COUNT_COMPILATIONS) == "1"
