"""What stops the strict build, and what the hooks write, on a site of one page."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.docs


def build(markdown, folder):
    (folder / "docs").mkdir()
    (folder / "docs" / "index.md").write_text(markdown, encoding="utf-8")
    settings = {
        "INHERIT": str(ROOT / "mkdocs.yml"),
        "nav": ["index.md"],
        "hooks": [str(ROOT / "docs" / "hooks" / name) for name in ("source.py", "maths.py")],
    }
    config = folder / "mkdocs.yml"
    config.write_text(json.dumps(settings))
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--config-file", config]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_a_sound_page_shows_output_source_and_maths(tmp_path):
    parts = [
        '```python exec="on"\nprint("answer", 6 * 7)\n```',
        "<!-- source: convref_backends.naive:NaiveBackend.output_entry -->",
        "<!-- source: backends/cython_im2col/convolution.pyx:gather -->",
        r"$a < b$",
        r"$$\frac{1}{2}$$",
    ]
    run = build("\n\n".join(parts), tmp_path)
    assert run.returncode == 0, run.stderr
    page = (tmp_path / "site" / "index.html").read_text(encoding="utf-8")
    for shown in ("answer 42", ">output_entry<", ">gather<", "<mi>b</mi>", "<mfrac>"):
        assert shown in page
    for neighbour in (">input_gradient_entry<", ">scatter<"):
        assert neighbour not in page


@pytest.mark.parametrize(
    ("markdown", "message"),
    [
        ('```python exec="on" source="above"\n1 / 0\n```', "ZeroDivisionError"),
        ("<!-- source: convref_backends.naive:gone -->", "does not define"),
        ("<!-- source: backends/cython_im2col/convolution.pyx:gone -->", "does not define"),
        ("<!-- source: backends/gone.pyx:gather -->", "neither a file nor a module"),
    ],
    ids=["snippet", "python-name", "cython-name", "file"],
)
def test_rot_fails_the_strict_build(markdown, message, tmp_path):
    run = build(markdown, tmp_path)
    assert run.returncode == 1
    assert message in run.stderr
