from pathlib import Path

import pytest

import convref


@pytest.mark.parametrize("view", ["forward", "input_gradient", "transposed"])
def test_it_writes_the_librarys_picture(run, view):
    layer = ("explain", "1,1,5,5", "1,1,3,3", "--stride", "2")
    result = run(*layer, "--svg", "layer.svg", "--view", view, "--animate")
    picture = convref.draw((5, 5), (3, 3), stride=2, view=view, animate=True)
    assert result.exit_code == 0
    assert Path("layer.svg").read_text(encoding="utf-8") == picture
    assert result.stdout == ("" if view == "transposed" else run(*layer).stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("1,1,5 1,1,3 --animate", "need --svg"),
        ("1,1,5 1,1,3 --svg layer.svg --view sideways", "not one of"),
        ("1,1,5 1,1,3 --svg layer.svg --view transposed --json", "no --json"),
        ("1,1,5 1,1,3 --svg absent/layer.svg", "No such file"),
        ("8,3,224,224 64,3,7,7 --svg layer.svg", "the limits are"),
    ],
)
def test_a_refusal_leaves_the_file_alone(run, arguments, message):
    Path("layer.svg").write_text("earlier")
    result = run("explain", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert Path("layer.svg").read_text() == "earlier"
