"""BLAS's thread setting belongs to the process, and its threads do not survive a fork."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convref_backends.chunks import blas

pytestmark = pytest.mark.slow

PATIENCE = 90  # seconds, so that a deadlock fails a test rather than hangs it
BACKENDS = ["numpy", "cython"]

# Each script runs in a process of its own, which has no threads but those that it starts.
PRELUDE = """
import os, sys, threading, time, warnings
import numpy as np, convref
from threadpoolctl import threadpool_info, threadpool_limits

def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

def keep_calling(*calls):
    def repeat(call):
        while not done.is_set():
            call()
    threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
    [thread.start() for thread in threads]

done, name = threading.Event(), sys.argv[1]
x, w = np.ones((8, 32, 40, 40), "f4"), np.ones((32, 32, 3, 3), "f4")
"""


def run(script, *arguments, blas_threads="2"):
    command = [sys.executable, "-c", PRELUDE + script, *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": blas_threads}
    result = subprocess.run(command, capture_output=True, env=environment, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((70, 600), (600, 101)),
        ((3, 1, 9), (3, 9, 2000)),
        ((2, 1, 5, 9000), (3, 9000, 1)),
        ((33, 2), (2, 64)),
    ],
)
def test_small_products_make_the_whole_one(left, right, dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(dtype) for shape in (left, right))
    assert_array_equal(blas._in_small_products(a, b, None), a @ b, strict=True)
    out = np.full((*(a @ b).shape[:-1], right[-1] + 3), np.nan, dtype)[..., 1:-2]
    blas._in_small_products(a, b, out)
    assert_array_equal(out, a @ b)


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("name", BACKENDS)
def test_a_caller_s_limits_stand_beside_a_call(name, threads):
    script = """
be, before = convref.get_backend(name, threads=int(sys.argv[2])), blas_threads()
keep_calling(lambda: be.convolve(x, w))
try:
    for _ in range(40):
        with threadpool_limits(1):
            time.sleep(0.004)
            assert blas_threads() == {1}
        assert blas_threads() == before
        time.sleep(0.003)
finally:
    done.set()
"""
    run(script, name, threads)


def test_the_setting_comes_back_after_an_error():
    script = """
from convref_backends.chunks import blas
before = blas_threads()
try:
    with blas.at_most(1):
        assert blas_threads() == {1}
        1 / 0
except ZeroDivisionError:
    assert blas_threads() == before
"""
    run(script, "numpy")


@pytest.mark.parametrize("company", ["alone", "beside a thread"])
@pytest.mark.parametrize("name", BACKENDS)
def test_one_thread_means_one_thread(name, company):
    script = """
be, image = convref.get_backend(name, threads=1), np.ones((1, 32, 150, 150), "f4")
if sys.argv[2] != "alone":
    threading.Thread(target=done.wait, daemon=True).start()
dy = be.convolve(image, w)
time.sleep(0.5)  # BLAS's threads spin for a while after they start
everyone, caller = time.process_time(), time.thread_time()
for _ in range(3):
    be.convolve_gradient(image, w, dy)
print((time.thread_time() - caller) / (time.process_time() - everyone))
"""
    assert float(run(script, name, company)) > 0.95  # the caller's share of the work


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.parametrize("name", BACKENDS)
def test_both_sides_of_a_fork_go_on(name):
    script = """
warnings.simplefilter("ignore")  # of forking with threads, which is the point
be = convref.get_backend(name, threads=2)
filters = np.ones((256, 32, 3, 3), "f4")  # one chunk, so that its product is left to BLAS's threads
keep_calling(*[lambda: be.convolve(x[:1], filters)] * 3)
keep_calling(lambda expect=convref.testing.expect_convolution: expect(x[:1], filters, budget=0))
try:
    for _ in range(25):
        time.sleep(0.003)
        if (child := os.fork()) == 0:
            os._exit(0 if np.allclose(be.convolve(x[:1], w), 288) else 1)
        assert os.waitpid(child, 0)[1] == 0
finally:
    done.set()
"""
    run(script, name)
