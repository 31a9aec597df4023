"""The Python that a reader sees runs: in the build, and when it is pasted into an interpreter."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
FENCE = re.compile(r"^( *)(`{3,}) ?py(?:thon)?\b([^\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r'--8<-- "[^"]+"\s*')
NOT_INSTALLED = re.compile(r"^(import|from) (torch|tensorflow|onnxruntime)\b", re.MULTILINE)

# `python -i` carries on after an error and exits with 0. This console stops at the first.
CONSOLE = """
import code, sys

def stop(*error):
    sys.__excepthook__(*error)
    sys.exit(1)

sys.excepthook = stop
console = code.InteractiveConsole({"__name__": "__main__"})
for line in sys.stdin.read().split("\\n"):
    wants_more = console.push(line)
sys.exit("the last statement is unfinished" if wants_more else 0)
"""

each_page = pytest.mark.parametrize(
    "page", sorted(DOCS.rglob("*.md")), ids=lambda page: page.relative_to(DOCS).as_posix()
)


def fences(page):
    """Return `(options, code)` for each Python fence."""
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [(options, textwrap.dedent(code)) for _, _, options, code in found]


def paste(snippets, folder):
    return subprocess.run(
        [sys.executable, "-X", "utf8", "-c", CONSOLE],
        input="\n".join(snippets) + "\n",
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
    )


def test_the_readme_runs_when_pasted(tmp_path):
    snippets = [code for _, code in fences(ROOT / "README.md")]
    assert snippets
    run = paste(snippets, tmp_path)
    assert run.returncode == 0, run.stderr


@pytest.mark.docs
@each_page
def test_a_page_runs_when_pasted(page, tmp_path):
    shown = [code for options, code in fences(page) if "exec=" in options and "source=" in options]
    run = paste(shown, tmp_path)
    assert run.returncode == 0, run.stderr


@pytest.mark.docs
@each_page
def test_no_snippet_is_left_unexecuted(page):
    idle = [code for options, code in fences(page) if 'exec="on"' not in options]
    assert not [
        code for code in idle if not (INCLUDE.fullmatch(code) or NOT_INSTALLED.search(code))
    ]


@pytest.mark.docs
@pytest.mark.parametrize(
    ("snippet", "message"),
    [
        ("1 / 0\n", "ZeroDivisionError"),
        ("def f():\n    a = 1\n\n    return a\n", "IndentationError"),
        ("for i in []:\n    pass\nprint()\n", "SyntaxError"),
        ("print(\n", "unfinished"),
    ],
)
def test_pasting_notices_a_fault(snippet, message, tmp_path):
    run = paste([snippet], tmp_path)
    assert run.returncode == 1
    assert message in run.stderr
