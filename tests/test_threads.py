import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from convref.threads import _count_cpus, share_work, thread_count

PATIENCE = 30  # seconds, so that a fault fails a test rather than hangs it


def test_the_order_of_settings(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 9}, raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setenv("CONVREF_NUM_THREADS", "5")
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert thread_count(np.int64(4)) == 4
    assert thread_count() == 5
    monkeypatch.setenv("CONVREF_NUM_THREADS", "")
    assert thread_count() == 7
    monkeypatch.setenv("OMP_NUM_THREADS", "auto")
    assert thread_count() == 3


def test_a_container_s_quota_limits_the_default(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    for name in ("CONVREF_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    thread_count()  # which does its imports before the files are replaced
    _count_cpus.cache_clear()
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max")
    with mock.patch("builtins.open", mock.mock_open(read_data="200000 100000")):
        assert thread_count() == 2


@pytest.mark.parametrize(
    ("threads", "error"),
    [(0, ValueError), (10**6, ValueError), (2.0, TypeError), (True, TypeError)],
)
def test_bad_counts(threads, error):
    with pytest.raises(error, match=f"threads={threads}"):
        thread_count(threads)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("CONVREF_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="CONVREF_NUM_THREADS=many"):
        thread_count()


@pytest.mark.parametrize(("pieces", "threads"), [(0, 3), (1, 3), (5, 1), (100, 3)])
def test_each_piece_runs_once(pieces, threads):
    done = []
    share_work(done.append, pieces, threads)
    assert sorted(done) == list(range(pieces))


def test_an_idle_helper_keeps_nothing_of_the_last_call():
    barrier, array = threading.Barrier(2), np.ones(3)
    is_freed = threading.Event()
    weakref.finalize(array, is_freed.set)
    share_work(lambda _, held=array: barrier.wait(PATIENCE), 2, 2)
    del array
    assert is_freed.wait(PATIENCE)


def test_pieces_run_at_once_under_the_caller_s_errstate():
    barrier, seen = threading.Barrier(3), []
    with np.errstate(over="raise"):
        share_work(lambda _: (barrier.wait(PATIENCE), seen.append(np.geterr()["over"])), 3, 3)
    assert seen == ["raise"] * 3


@pytest.mark.parametrize("error", [MemoryError, SystemExit])
def test_a_helper_s_error_reaches_the_caller_and_the_pool_lives_on(error):
    barrier, caller = threading.Barrier(2), threading.current_thread()

    def task(_):
        barrier.wait(PATIENCE)
        if threading.current_thread() is not caller:
            raise error("from a helper")

    for _ in range(2):
        with pytest.raises(error, match="from a helper"):
            share_work(task, 2, 2)


def test_concurrent_and_nested_callers():
    def call(_):
        done = []
        share_work(lambda i: share_work(lambda j: done.append(5 * i + j), 5, 2), 5, 2)
        return sorted(done)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(32))) == [list(range(25))] * 32


FORK = f"""
import os, threading
from convref.threads import share_work

def meet():
    barrier = threading.Barrier(2)
    share_work(lambda _: barrier.wait({PATIENCE}), 2, 2)

meet()
if child := os.fork():
    os.waitpid(child, 0)
else:
    meet()
    print("the child has helpers")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_a_new_pool():
    output = subprocess.check_output([sys.executable, "-c", FORK], text=True)
    assert output == "the child has helpers\n"
