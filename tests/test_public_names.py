"""The API page, the exports and the README's figures stay in step with the code."""

import ast
import re
from pathlib import Path

import pytest
from goals import headline, load

import convref
import convref.testing

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
ENTRY = r"::: (\S+)(?:\n +options:\n(?: +heading.*\n)?(?: +members: \[(.*)\])?)?"
DOCUMENTED = {
    name
    for path, members in re.findall(ENTRY, API)
    for name in (path, *[f"{path}.{member}" for member in members.split(", ")])
}


@pytest.mark.parametrize("package", [convref, convref.quantized, convref.testing])
def test_every_export_is_documented(package):
    for name in package.__all__:
        assert DOCUMENTED & {f"{package.__name__}.{name}", f"convref.{name}"}, name


def test_backends_import_only_documented_names():
    imported = {
        f"{node.module}.{alias.name}"
        for path in (ROOT / "backends").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("convref")
        for alias in node.names
    }
    assert "convref.Backend" in imported
    assert imported <= DOCUMENTED


def test_the_readme_s_figures_are_those_of_the_saved_run():
    assert headline(load()) in (ROOT / "README.md").read_text(encoding="utf-8")
