"""BLAS's thread setting belongs to the process, so it must come back whatever happens."""

import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from convref import Geometry
from convref_backends import sharing
from convref_backends.chunks import cut

CUTS = cut(Geometry((4, 1, 64), (1, 1, 1), (1,), ((0, 0),), (1,)), 4, chunk_bytes=256)


def blas_threads():
    return {library["num_threads"] for library in sharing._libraries().info()}


@pytest.fixture(autouse=True)
def _threaded_blas():
    if len(blas_threads()) != 1 or blas_threads() == {1}:
        pytest.skip("BLAS has no threads here")


def share(compute):
    sharing.each_chunk(compute, CUTS, ("samples",), threads=2)


def test_it_is_held_during_a_call():
    seen, caller = set(), threading.current_thread()
    for _ in range(20):
        share(lambda _: threading.current_thread() is caller and seen.update(blas_threads()))
    assert seen == {1}


def test_it_is_restored_after_concurrent_callers():
    before = blas_threads()
    with ThreadPoolExecutor(8) as callers:
        list(callers.map(share, [lambda _: time.sleep(0.0002)] * 100))
    assert blas_threads() == before


def test_an_error_restores_it():
    before = blas_threads()
    with pytest.raises(ZeroDivisionError):
        share(lambda _: 1 / 0)
    assert blas_threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_forked_during_a_call_gets_it_back():
    before = blas_threads()
    started, forked = threading.Event(), threading.Event()
    caller = threading.Thread(target=share, args=[lambda _: (started.set(), forked.wait())])
    caller.start()
    started.wait()
    with warnings.catch_warnings(action="ignore"):  # of forking with threads, which is the point
        child = os.fork()
    if child == 0:
        os._exit(0 if blas_threads() == before else 1)
    forked.set()
    caller.join()
    assert os.waitpid(child, 0)[1] == 0
