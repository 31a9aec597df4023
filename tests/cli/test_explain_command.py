import json

import pytest

import convref

SHAPES = ("8,3,224,224", "64x3x3x3")


@pytest.mark.parametrize("shapes", [SHAPES, ("--x", SHAPES[0], "--w", SHAPES[1])])
def test_it_prints_the_explanation(run, shapes):
    result = run("explain", *shapes, "--stride", "2", "--padding", "same")
    expected = convref.explain((8, 3, 224, 224), (64, 3, 3, 3), stride=2, padding="same")
    assert (result.exit_code, result.stdout) == (0, f"{expected}\n")


def test_json_with_every_option(run):
    options = "--padding 0:1,2 --dilation 1,2 --groups 2 --padding-mode symmetric"
    layouts = "--layout HWC --kernel-layout HWIO"
    result = run("explain", "8,9,4", "3,3,2,6", *options.split(), *layouts.split(), "--json")
    document = json.loads(result.stdout)
    assert document["output_shape"] == [7, 9, 6]
    assert document["axes"][1]["arithmetic"] == "(2 + 9 + 2 - 5) // 1 + 1 = 9"
    assert document["calls"]["pytorch"]["code"] is None
    assert "symmetric" in document["calls"]["jax"]["code"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give two shapes"),
        (SHAPES[:1], "give two shapes"),
        ((*SHAPES, "--x", "1,1"), "give two shapes"),
        (("--x", "big", "--w", "1,1,1"), "must be a shape"),
        (("1,2,5", "1,3,3"), "2 channels"),
    ],
)
def test_bad_input_is_one_line(run, arguments, message):
    result = run("explain", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line
