"""The process boundary of `convref check`, in tests that run on Windows too."""

import json
import os
import subprocess
import sys
import time
from multiprocessing.connection import _ConnectionBase
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from convref.testing.isolation import supervisor
from convref.testing.isolation.child import Child, describe_end

WINDOWS = sys.platform == "win32"
RELU = ("--op", "relu", "--skip", "float64", "--json")
# Runs each request as Python, with `timed` at hand.
SERVER = """
import ctypes, faulthandler, os, sys, time
from convref.testing.isolation.child import Parent
parent = Parent()
timed = parent.timed
while True:
    parent.reply(exec(parent.next_request()))
"""
HOLD_THE_GIL = (
    "ctypes.PyDLL('kernel32').Sleep(100_000)" if WINDOWS else "ctypes.PyDLL(None).sleep(100)"
)


def ask(child, request, *limits):
    child.send(request)
    return child.receive(*limits)


@pytest.fixture(autouse=True)
def importable_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def child():
    Path("server.py").write_text(SERVER)
    child = Child("server")
    yield child
    child.stop()


def start_command(source, name="mine.py"):
    path = Path(name).absolute()  # with a drive letter, on Windows
    path.write_text("import ctypes, os, subprocess, sys\n" + dedent(source), encoding="utf-8")
    command = [sys.executable, "-P", "-m", "convref", "check", f"{path}:relu", *RELU]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_the_limit_is_for_each_block_and_blocks_cost_no_message(child, monkeypatch):
    received, recv = [], _ConnectionBase.recv
    monkeypatch.setattr(_ConnectionBase, "recv", lambda self: received.append(recv(self)))
    ask(child, "time.sleep(0.6)\nfor _ in range(12):\n with timed(): time.sleep(0.05)", 0.5, 60)
    assert received == [None]


def test_a_hang_with_the_gil_held_is_stopped(child):
    with pytest.raises(TimeoutError, match=r"no result after 0\.2 s"):
        ask(child, f"with timed(): os.write(1, b'last words'); {HOLD_THE_GIL}", 0.2, 60)
    assert child.output == b"last words"


@pytest.mark.parametrize(
    "loop", ["pass", "time.sleep(0.001)", "__import__('subprocess').run([sys.executable, '-V'])"]
)
@pytest.mark.slow
def test_an_endless_loop_is_stopped_whatever_it_does(child, loop):
    with pytest.raises(TimeoutError):
        ask(child, f"with timed():\n while True: {loop}", 0.2, 60)


@pytest.mark.skipif(WINDOWS, reason="the connection is not a descriptor")
def test_a_stray_byte_does_not_stop_the_clock(child):
    stray = "os.write(parent._connection.fileno(), b'!')"
    with pytest.raises(TimeoutError):
        ask(child, f"with timed(): {stray}; time.sleep(100)", 0.2, 60)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who waits for a core")
def test_waiting_for_a_core_does_not_count(child):
    """The child shares one core with eight other programs, for twice its limit."""
    core = {min(os.sched_getaffinity(0))}
    ask(child, f"os.sched_setaffinity(0, {core})", 60, 60)
    spin = ["sh", "-c", "while :; do :; done"]
    # Linux may share a core between sessions first, and the child has one of its own.
    others = [subprocess.Popen(spin, start_new_session=True) for _ in range(8)]
    try:
        for other in others:
            os.sched_setaffinity(other.pid, core)
        compute = "end = time.monotonic() + 1.6\nwith timed():\n while time.monotonic() < end: pass"
        assert ask(child, compute, 0.8, 60) is None
    finally:
        for other in others:
            other.kill()
            other.wait()


def test_a_hang_outside_the_blocks_has_its_own_limit(child):
    with pytest.raises(TimeoutError, match=r"no result after 0\.2 s"):
        ask(child, "time.sleep(100)", 60, 0.2)


def test_a_crash_is_named(child):
    # On Windows, ctypes would turn the fault into an exception.
    with pytest.raises(ChildProcessError, match="ACCESS_VIOLATION" if WINDOWS else "SIGSEGV"):
        ask(
            child,
            "import numpy as np; np.lib.stride_tricks.as_strided(np.ones(1), [2], [2**46]).sum()",
            60,
            60,
        )


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (0xC00000FD, "was killed by STATUS_STACK_OVERFLOW (0xC00000FD)"),
        (0xC0000374, "was killed by STATUS_HEAP_CORRUPTION (0xC0000374)"),
        (0xC0000135, "exited with status 0xC0000135"),
        (3, "exited with status 3"),
    ],
)
def test_windows_statuses_are_named(code, words):
    assert describe_end(code) == f"the process {words}"


def test_the_command_passes_code_that_reads_and_prints():
    source = """
        def relu(x):
            assert sys.stdin.read() == "" and sys.argv[1:] == []
            os.write(1, b"from C" * 20_000)  # more than a pipe holds
            print("\N{GREEK SMALL LETTER ALPHA}")
            return x.clip(0)
        """
    command = start_command(source, "my \N{GREEK SMALL LETTER BETA}.py")
    stdout, stderr = command.communicate()
    assert (command.returncode, stderr) == (0, b""), stdout
    assert json.loads(stdout)["output"].rstrip().endswith("from C\N{GREEK SMALL LETTER ALPHA}")


@pytest.mark.parametrize("killed", [False, True])
def test_no_process_outlives_the_command(killed):
    source = f"""
        sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
        os.mkdir(f"started {{os.getpid()}} {{sleeper.pid}}")

        def relu(x):
            {HOLD_THE_GIL if killed else "return x.clip(0)"}
        """
    with start_command(source) as command:
        while command.poll() is None and not list(Path().glob("started *")):
            time.sleep(0.02)
        if killed:
            command.kill()
        command.communicate()
    (started,) = Path().glob("started *")
    deadline = time.monotonic() + 30
    while any(psutil.pid_exists(int(pid)) for pid in started.name.split()[1:]):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(WINDOWS, reason="simulates macOS")
def test_the_command_needs_nothing_that_only_linux_has():
    """Each process lacks names that macOS lacks, and the supervisor takes itself to be there."""
    Path("as_on_macos.py").write_text(
        "import ctypes, runpy, subprocess, sys\n"
        "sys.platform, ctypes.CDLL = 'darwin', None\n"
        f"runpy.run_path({supervisor.__file__!r}, run_name='__main__')"
    )
    Path("sitecustomize.py").write_text(
        dedent(
            """
            import os, select
            for module, names in [
                (os, "sched_getaffinity sched_setaffinity memfd_create pidfd_open eventfd pipe2"),
                (select, "epoll"),
            ]:
                for name in names.split():
                    vars(module).pop(name, None)
            from convref.testing.isolation import supervisor
            supervisor.__file__ = "as_on_macos.py"
            """
        )
    )
    command = start_command(
        "def relu(x):\n    assert not hasattr(os, 'pipe2')\n    return x.clip(0)"
    )
    stdout, stderr = command.communicate()
    assert (command.returncode, stderr) == (0, b""), stdout
