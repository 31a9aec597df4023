"""`convref grade` gives each submission a row, whatever is in it."""

import codecs
import csv
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from convref.cli.grade import as_text

RIGHT = "import numpy as np\ndef f(x):\n    return np.maximum(x, 0)\n"
RELU = ("--function", "f", "--op", "relu", "--exercise", "--max-terms", "50")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def hand_in(files):
    for name, text in files.items():
        path = Path("class", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def grades():
    with Path("grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["who"]: row for row in csv.DictReader(file)}


def test_every_submission_gets_a_row(run):
    hand_in(
        {
            "Zoë 李 [1]/week 1/relu.py": "print('noise' * 10**5)\n" + RIGHT,
            "Zoë 李 [1]/.ipynb_checkpoints/relu.py": "",
            "=1+1.py": "def f(x):\n    raise ValueError('\\a')\n",
            "crash.py": "import os\nos._exit(3)\n",
            "nameless.py": "",
            "signature.py": "def f(): pass\n",
            "essay.pdf": "",
            "none/notes.txt": "",
            "two/a.py": RIGHT,
            "two/b.py": RIGHT,
        }
    )
    result = run("grade", "class/*", "class/Zoë 李 [1]", *RELU, "--jobs", "2")
    assert result.exit_code == 0
    assert result.stdout.startswith("Wrote grades.csv: 6 not loaded, ")
    assert "[8/8]" in result.stderr
    assert Path("grades.csv").read_bytes().count(codecs.BOM_UTF8) == 1
    rows = grades()
    assert rows["Zoë 李 [1]"]["state"] == "passed"
    assert "raised ValueError: \\x07" in rows["'=1+1.py"]["first_failure"]
    assert "status 3" in rows["crash.py"]["load_error"]
    assert rows["nameless.py"]["load_error"] == "nameless.py has no 'f'"
    assert rows["signature.py"]["state"] == "not loaded"
    assert "not a .py file" in rows["essay.pdf"]["load_error"]
    assert "has no *.py" in rows["none"]["load_error"]
    assert "a.py, b.py" in rows["two"]["load_error"]


def test_a_hang_is_a_row(run):
    hand_in({"a.py": "import time\ntime.sleep(600)\n"})
    assert run("grade", "class/a.py", *RELU, "--timeout", "0.2").exit_code == 0
    assert "timeout" in grades()["a.py"]["load_error"]


def test_the_gradient_is_checked_in_the_chosen_file(run):
    hand_in({"a/relu.py": RIGHT + "def g(y, dy):\n    return dy\n", "a/other.py": ""})
    run("grade", "class/a", *RELU, "--file", "relu.py", "--gradient", "g")
    assert grades()["a"]["first_failure"].startswith("dx")


@pytest.mark.parametrize(
    "options",
    [
        "--skip grups",
        "--timeout 0",
        "--jobs 0",
        "--require dx",
        "--gradient a.py:g",
        "--op convolve_gradient --gradient g",
        "--only kernel=5 --only size=2 --only padding=0",
        "--file /a.py",
        "--csv nowhere/grades.csv",
        "--csv class",
        "absent/*",
    ],
)
def test_a_bad_option_stops_the_run_before_it_starts(options, run):
    hand_in({"a.py": "open('ran', 'w').close()"})
    assert run("grade", "class/*", "--function", "f", *options.split()).exit_code == 2
    assert not Path("ran").exists()
    assert not Path("grades.csv").exists()


@pytest.mark.parametrize("options", ["--only stride=1,2", "--activation relu", "--gradient g"])
def test_a_good_option_is_not_refused(options, run):
    hand_in({"a.txt": ""})
    assert run("grade", "class/*", "--function", "f", *options.split()).exit_code == 0


def test_only_a_file_of_grades_is_replaced(run):
    hand_in({"a.txt": ""})
    for _ in range(2):
        assert run("grade", "class/*", *RELU).exit_code == 0
    marked = Path("grades.csv").read_bytes().replace(b",file", b",file,mark", 1)
    Path("grades.csv").write_bytes(marked)
    assert run("grade", "class/*", *RELU).exit_code == 2
    assert Path("grades.csv").read_bytes() == marked


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\t=", "\r=", "\n=", "a;=", 'a;"='])
def test_no_cell_starts_a_formula(start):
    text = as_text(f"{start}1")
    assert text.isprintable()
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in text.split(";"))


@posix_only
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_keeps_the_rows_so_far(jobs, run):
    hand_in({"a\x1b[2J.txt": "", "b.py": "import time\ntime.sleep(600)\n"})
    command = [sys.executable, "-m", "convref", "grade", "class/*", *RELU, "--jobs", jobs]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        assert process.stderr.readline() == "[1/2] not loaded: a\\x1b[2J.txt\n"
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Stopped. grades.csv has 1 of 2 rows.\n"
    assert process.returncode == 130
    assert list(grades()) == ["a\\x1b[2J.txt"]
