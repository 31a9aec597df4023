"""Wherever Ctrl-C comes in a call, later calls have all their threads."""

import os
import subprocess
import sys

import pytest

# Each script runs in a process of its own, which has no threads but those that it starts.
PRELUDE = '''
import itertools, sys, threading, time
import numpy as np

def interrupt_everywhere(call):
    """Interrupt a call at each place where Python looks for signals, and yield after each.

    Those places are the start of a Python function, and the return from a built-in one.
    """
    for place in itertools.count():
        places = itertools.count()

        def interrupt(frame, event, argument):
            if event in ("call", "c_return") and next(places) == place:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            call()
            sys.setprofile(None)
        except KeyboardInterrupt:
            pass
        if next(places) <= place:  # the call ended before that place
            return
        yield

def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__name__} stayed false"
        time.sleep(0.001)
'''


def count_interrupts(script):
    command = [sys.executable, "-c", PRELUDE + script]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return len(done.stdout.splitlines())


@pytest.mark.slow
def test_the_team_s_helper_still_comes():
    script = """
from convref_backends.simd import team
from convref_backends.simd.jit import callee

@callee
def note_workers(worker, first, stop, came, total):
    came[worker] = True
    for item in range(first, stop):
        total[worker] += np.sqrt(item)  # work, so that a helper has the time to come

team._cpus = lambda: 2
loop = team.Loop(note_workers, 10**6, 2 * team.WORK_PER_THREAD, 2)

def helper_comes():
    came = np.zeros(2, bool)
    loop(came, np.zeros(2))
    return came[1]

def helper_sleeps():
    return team._TEAM._asleep

wait_until(helper_comes)
wait_until(helper_sleeps)
for _ in interrupt_everywhere(helper_comes):
    wait_until(helper_comes)
    wait_until(helper_sleeps)
    print("interrupted")
"""
    assert count_interrupts(script) > 3


@pytest.mark.parametrize(
    "company",
    ["", "threading.Thread(target=time.sleep, args=[600], daemon=True).start()"],
    ids=["alone", "beside a thread"],
)
def test_blas_and_forks_are_as_before(company):
    script = f"""
from threadpoolctl import threadpool_info
from convref import threads
from convref_backends.chunks import blas

def multiply():
    with blas.at_most(1):
        blas.matmul(np.ones((2, 2)), np.ones((2, 2)))

{company}
before = threadpool_info()
multiply()
for _ in interrupt_everywhere(multiply):
    assert threadpool_info() == before
    assert not blas._cuts_products.get()
    assert not threads._delaying_threads  # or a fork on another thread would wait for ever
    print("interrupted")
"""
    assert count_interrupts(script) > 10
