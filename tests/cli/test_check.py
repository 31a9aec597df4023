"""`convref check`, with real child processes. Most runs check relu, whose suite is short."""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from typer.testing import CliRunner

import convref
from convref.cli import app
from convref.testing import load

RELU = ("--op", "relu", "--skip", "float64")
SMALL = ("--max-terms", "5000", "--skip", "float64")
IMPORTS = "import ctypes, os, subprocess, sys, time\nimport numpy as np\n"
CORRECT = "def relu(x):\n    return np.maximum(x, 0)\n"


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def impatient(monkeypatch):
    """End the suite at the first crash, since each one costs a new process."""
    monkeypatch.setattr("convref.testing.checker.MOST_LOST", 1)


def write(source, name="mine.py"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(IMPORTS + dedent(source), encoding="utf-8")


def check(*arguments):
    return CliRunner().invoke(app, ["check", *arguments], catch_exceptions=False)


def report_of(*arguments, status):
    result = check(*arguments, "--json")
    assert result.exit_code == status, result.output
    report = json.loads(result.stdout)
    assert report["passed"] == (status == 0)
    return report


def start_command(*arguments, **options):
    """Start the command as its script does, with no module from the working directory."""
    command = [sys.executable, "-P", "-m", "convref", "check", *arguments]
    # A test run that was started in the background ignores Ctrl-C, and so would the command.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


@pytest.mark.slow
def test_a_wrong_gradient_is_shown_with_a_snippet_that_runs_anywhere(tmp_path):
    write(
        """
        import convref
        backend = convref.get_backend("numpy")

        def conv(x, w, stride=1):
            return backend.convolve(x, w, stride=stride)

        def grad(x, w, dy, stride=1):
            dx, dw, db = backend.convolve_gradient(x, w, dy, stride=stride)
            return dx if stride == 1 else -dx, dw, db
        """
    )
    result = check("mine.py:conv", "--gradient", "mine.py:grad", "--ndim", "1", *SMALL)
    assert result.exit_code == 1
    assert "only when stride > 1 and only dx" in result.stdout
    assert "mine" not in sys.modules
    assert list(tmp_path.iterdir()) == [tmp_path / "mine.py"]

    snippet = result.stdout.partition("To reproduce 1:\n")[2]
    pasted = subprocess.run([sys.executable, "-c", snippet], cwd="/", capture_output=True)
    assert b"AssertionError: dx[" in pasted.stderr


def test_a_known_mistake_is_named():
    write(
        """
        import convref
        def conv(x, w):
            return convref.get_backend("numpy").convolve(x, w[..., ::-1, ::-1])
        """
    )
    (failure,) = report_of("mine.py:conv", *SMALL, status=1)["failures"]
    assert "the kernel is flipped" in failure["diagnosis"]


def test_conduct_is_judged_as_in_process(monkeypatch):
    write(
        """
        buffers = {}
        def relu(x):
            if not x.flags.c_contiguous:  # reads the cells that lie between its own
                x = np.lib.stride_tricks.as_strided(x, strides=(0,) * x.ndim)
            y = buffers.setdefault((x.shape, x.dtype), np.empty(x.shape, x.dtype))
            np.maximum(x, 0, out=y)
            if x.size == 1 and x.flags.writeable:
                x[...] = 7
            return y
        """,
        "misconduct.py",
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    here = convref.check(load("misconduct.py:relu"), op="relu", skip="float64", seed=3).to_dict()
    del sys.modules["misconduct"]
    there = report_of("misconduct.py:relu", *RELU, "--seed", "3", status=1)
    for report in (here, there):
        for failure in report["failures"]:
            del failure["reproduce"]
    assert {"value", "input changed", "memory shared"} <= {f["kind"] for f in there["failures"]}
    for key in ("seed", "checks_passed", "checks_failed", "untested", "failures"):
        assert there[key] == here[key]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("statement", "kind", "message"),
    [
        ("ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("os.abort()", "crash", "SIGABRT"),
        ("os._exit(0)", "crash", "exited with status 0"),
        ("sys.exit(0)", "exception", "SystemExit"),
        ("input()", "exception", "EOFError"),
    ],
)
@pytest.mark.slow
def test_a_call_that_ends_the_process_is_a_failure(statement, kind, message):
    write(f"def relu(x):\n    {statement}\n")
    (failure,) = report_of("mine.py:relu", *RELU, status=1)["failures"]
    assert (failure["kind"], failure["case"]["size"]) == (kind, [1])
    assert message in failure["actual"]


def test_the_run_goes_on_after_a_crash():
    write(
        """
        def relu(x):
            if not os.path.exists("crashed"):
                os.mkdir("crashed")
                os.abort()
            return np.maximum(x, 0)
        """
    )
    report = report_of("mine.py:relu", *RELU, status=1)
    assert (report["checks_failed"], report["checks_skipped"]) == (1, 0)
    assert report["checks_passed"] > 10


@pytest.mark.slow
@pytest.mark.usefixtures("impatient")
def test_a_hang_is_reported_with_its_case():
    write("def relu(x):\n    ctypes.PyDLL(None).sleep(100)  # with the GIL held\n")
    result = check("mine.py:relu", *RELU, "--timeout", "1")
    assert result.exit_code == 1
    assert "timeout: no result after 1 s" in result.stdout
    assert "Smallest case: Case(operation='relu'" in result.stdout
    assert "Stopped the code after --timeout 1." in result.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def relu(x:\n", "SyntaxError"),
        ("import absent_module", "No module named 'absent_module'"),
        ("raise ValueError('not usage')", "ValueError: not usage"),
        ("sys.exit(0)", "SystemExit"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("time.sleep(100)", "no result after 0.5 s"),
    ],
)
def test_code_that_does_not_import_has_not_passed(source, message):
    write(source)
    timeout = "0.5" if "sleep" in source else "60"
    assert message in report_of("mine.py:relu", "--timeout", timeout, status=1)["load_error"]


EACH_DESCRIPTOR = """
def on_each(action):
    for descriptor in range(3, 30):
        try:
            action(descriptor)
        except OSError:
            pass
"""


@pytest.mark.parametrize("in_a_call", [False, True])
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("os.fork()", "it forks"),
        ("on_each(os.close)", "it closes or changes a file descriptor"),
        ("on_each(lambda each: os.write(each, b'debugging' * 4))", "it writes to a file"),
        ("on_each(lambda each: os.write(each, b'!'))", "it writes to a file"),
    ],
)
@pytest.mark.slow
def test_code_that_upsets_the_checker_gets_the_cause_in_a_line(statement, cause, in_a_call):
    if in_a_call:
        write(f"{EACH_DESCRIPTOR}def relu(x):\n    {statement}\n    return x.clip(0)")
    else:
        write(f"{EACH_DESCRIPTOR}{statement}\n{CORRECT}")
    result = check("mine.py:relu", *RELU)
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert line.startswith(f"mine.py:relu could not be checked: {cause}")


def test_a_fork_whose_copy_ends_is_no_fault():
    write("if os.fork() == 0:\n    sys.exit(7)\nassert os.wait()[1] == 7 << 8\n" + CORRECT)
    report_of("mine.py:relu", *RELU, status=0)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("np.random.default_rng = None", "outside the call itself"),
    ],
)
def test_no_error_of_the_codes_shows_the_checkers_traceback(statement, cause):
    write(f"def relu(x):\n    {statement}\n    return x.clip(0)")
    result = check("mine.py:relu", *RELU)
    assert result.exit_code == 1
    assert cause in result.stdout
    assert "Traceback" not in result.output


def test_a_suffix_in_capitals_is_read():
    write(CORRECT, "UPPER.PY")
    report_of("UPPER.PY:relu", *RELU, status=0)


def test_a_run_that_tests_nothing_has_not_passed():
    write("def relu(x):\n    raise NotImplementedError\n")
    assert report_of("mine.py:relu", *RELU, status=1)["checks_failed"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mine.py", "as in mine.py:conv"),
        ("absent.py:conv", "there is no file absent.py"),
        ("nmupy", "or a backend (naive, numpy"),
        ("mine.txt/:conv", "neither a .py file"),
        ("mine.py:relu()", "not a Python name"),
        ("absent.module:conv", "there is no module absent"),
        ("mine.py:rleu", "it defines relu"),
        ("mine.py:relu", "cannot take x, w"),
        ("mine.py:relu --op relu --ndim 0", "ndim=0"),
        ("mine.py:relu --op relu --device cuda", "needs arrays="),
        ("mine.py:relu --include saem", "did you mean 'same'"),
        ("mine.py:relu --timeout 0", "timeout=0"),
        ("mine.py:relu --timeout nan", "timeout=nan"),
    ],
)
def test_bad_usage_gets_one_line(arguments, message):
    write(CORRECT)
    result = check(*arguments.split(), "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "name", ["numpy", "convref_backends.numpy_im2col:NumpyBackend", "package.module:relu"]
)
def test_backends_and_modules_are_found(name):
    write(CORRECT, "package/module.py")
    assert report_of(name, *RELU, status=0)["checks_passed"] > 10


def test_an_awkward_file_among_awkward_neighbours():
    for name in ("numpy.py", "random.py", "a b:c/random.py", "a b:c/numba.py"):
        write("raise RuntimeError('this hides an installed module')", name)
    write("FLOOR = 0", "a b:c/sibling.py")
    Path("a b:c/json.py").write_text(
        dedent(
            """
            from __future__ import annotations
            import json, os, sys
            from dataclasses import dataclass
            import numba, numpy as np
            from sibling import FLOOR

            @dataclass
            class Settings:
                floor: int = FLOOR

            @numba.njit
            def floor():
                return FLOOR

            def relu(x):
                print(json.dumps("from Python"))
                os.write(1, b"from C \\xff\\n" * 1000)
                assert sys.stdin.read() == ""
                return np.maximum(x, floor() + Settings().floor)
            """
        )
    )
    command = start_command("a b:c/json.py:relu", *RELU, "--json", stdin=subprocess.PIPE)
    stdout, stderr = command.communicate(b"meant for the grading loop\n")
    assert (command.returncode, stderr) == (0, b""), stdout
    output = json.loads(stdout)["output"]
    assert output.endswith("from C \\xff\n")
    assert len(output) < 5000


def test_the_codes_text_stays_short_and_plain():
    write(
        """
        def relu(x):
            print("\\x1b[2J[bold]shout\\rmine.py:relu: passed")
            raise ValueError("[red]\\x1b]0;title\\x07\\nforged" + "!" * 100_000)
        """
    )
    result = check("mine.py:relu", *RELU)
    assert result.exit_code == 1
    assert "[red]\\x1b]0;title\\x07 forged" in result.stdout
    assert "| \\x1b[2J[bold]shout\n| mine.py:relu: passed" in result.stderr
    assert result.output.replace("\n", "").isprintable()
    assert len(result.output) < 3000
    assert len(check("mine.py:relu", *RELU, "--json").stdout) < 10_000


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_no_process_outlives_the_command(ending):
    # The code and its children hold a named pipe open, so it reads as ended once they are gone.
    os.mkfifo("alive")
    write(
        f"""
        alive = open("alive", "wb", buffering=0)
        subprocess.Popen(["sleep", "100"], stdout=alive)
        subprocess.Popen(["sleep", "100"], stdout=alive, start_new_session=sys.platform == "linux")
        alive.write(b"!")

        def relu(x):
            ctypes.PyDLL(None).sleep({100 if ending else 0})
            return np.maximum(x, 0)
        """
    )
    with start_command("mine.py:relu", *RELU) as command, Path("alive").open("rb", 0) as alive:
        assert alive.read(1) == b"!"
        if ending:
            command.send_signal(ending)
        _, stderr = command.communicate()
        assert select.select([alive], [], [], 30 if ending == signal.SIGKILL else 0)[0]
        assert alive.read(1) == b""
    assert b"Traceback" not in stderr
    assert (command.returncode == 0) == (ending is None)
