"""A picture lights the cells that naive really reads, and shows naive's numbers."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import convref

VIEWS = {
    "forward": ("x", "w", "y"),
    "im2col": ("x", "w", "y"),
    "transposed": ("x", "w", "y"),
    "input_gradient": ("dy", "w", "dx"),
    "weight_gradient": ("x", "dy", "dw"),
}
SHARED = [
    ((1, 1, 7), (1, 1, 3), {"stride": 2, "padding": [(2, 1)], "dilation": 2}),
    ((1, 1, 6), (1, 1, 2), {"stride": 3}),
    ((1, 1, 4, 5), (1, 1, 2, 3), {"stride": (2, 1), "padding": "same"}),
    ((1, 1, 4, 3), (1, 1, 2, 2), {"dilation": (2, 1), "padding": [(0, 1), (1, 0)]}),
]
PLAIN = [
    ((2, 4, 3), (4, 2, 2), {"groups": 2, "padding": "causal"}),
    ((1, 1, 3, 4), (1, 1, 3, 2), {"padding": 2, "stride": 2, "padding_mode": "reflect"}),
    ((1, 1, 4), (1, 1, 3), {"padding": "full", "padding_mode": "wrap"}),
]
TRANSPOSED = [
    ((2, 4, 3), (4, 1, 2), {"groups": 2, "stride": 2, "output_padding": 1}),
    ((1, 1, 3), (1, 1, 2), {"dilation": 3, "output_padding": 2}),
]
CASES = [
    (view, *case)
    for view in VIEWS
    for case in SHARED + (TRANSPOSED if view == "transposed" else PLAIN)
]


def compute(view, arrays, options):
    naive = convref.get_backend("naive")
    if view.endswith("gradient"):
        return getattr(naive.convolve_gradient(**arrays, **options), VIEWS[view][2])
    return (naive.convolve_transpose if view == "transposed" else naive.convolve)(
        **arrays, **options
    )


def lit(step, name):
    squares = step.find(f"*[@data-lit='{name}']")
    return {tuple(map(int, square.get("data-index").split(","))) for square in squares}


def numbers(root, name):
    _heading, *cells = root.find(f"*[@data-values='{name}']")
    return [float(cell.text.replace("−", "-")) for cell in cells]


@pytest.mark.parametrize(("view", "x_shape", "w_shape", "options"), CASES)
def test_lit_cells_and_numbers_are_naives(view, x_shape, w_shape, options):
    shapes = {"x": x_shape, "w": w_shape}
    if view.endswith("gradient"):
        shapes["dy"] = convref.output_shape(x_shape, w_shape, **options)
    generator = np.random.default_rng(0)
    arrays = {name: generator.integers(-9, 9, shape) * 1.0 for name, shape in shapes.items()}
    picture = convref.draw(x_shape, w_shape, view=view, animate=True, **arrays, **options)
    root, (*factors, result) = ElementTree.fromstring(picture), VIEWS[view]
    expected = compute(view, arrays, options)
    assert numbers(root, result) == expected.ravel().tolist()

    steps = {lit(step, result).pop(): step for step in root.findall("*[@data-step]")}
    assert set(steps) == set(np.ndindex(expected.shape))
    ones = {name: np.ones(shape) for name, shape in shapes.items()}
    for name in factors:
        # A factor that meets padding is lit too, and shows only if the padding is not zero.
        meets_padding = name == factors[1] and view not in ("transposed", "input_gradient")
        probing = {"padding_mode": "edge"} | options if meets_padding else options
        for index in np.ndindex(shapes[name]):
            impulse = np.zeros(shapes[name])
            impulse[index] = 1
            reached = np.argwhere(compute(view, ones | {name: impulse}, probing))
            lighting = {target for target, step in steps.items() if index in lit(step, name)}
            assert lighting == set(map(tuple, reached)), (name, index)


def test_columns_are_the_backends():
    from convref_backends.numpy_im2col import im2col

    x = np.arange(48.0).reshape(2, 2, 3, 4)
    picture = convref.draw(x.shape, (1, 2, 2, 2), view="im2col", x=x, position=(0, 1))
    root, columns = ElementTree.fromstring(picture), im2col(x, 2)
    _heading, *cells = root.find("*[@data-values='columns']")
    cells.sort(key=lambda cell: (int(cell.get("y")), int(cell.get("x"))))
    assert [float(cell.text) for cell in cells] == columns.ravel().tolist()
    assert lit(root.find("*[@data-step]"), "columns") == {(0, 0, row, 1) for row in range(8)}


def test_a_layout_changes_nothing_in_the_picture():
    x, w = np.arange(8).reshape(1, 2, 4), np.arange(12).reshape(3, 2, 2)
    last = {"x": x.transpose(0, 2, 1), "w": w.T, "layout": "NWC", "kernel_layout": "WIO"}
    assert convref.draw((1, 4, 2), (2, 2, 3), **last) == convref.draw(x.shape, w.shape, x=x, w=w)


def test_a_picture_is_self_contained_and_titled():
    picture = convref.draw((3,), (2,), x=[np.nan, -np.inf, 12345], w=[-0.0, 1 / 3], animate=True)
    root = ElementTree.fromstring(picture._repr_svg_())
    assert root[0].tag.endswith("title")
    assert root[0].text.startswith("A convolution: x (3), w (2), y (2).")
    assert not [node for node in root.iter() if node.get("id") or node.tag.endswith("script")]
    assert numbers(root, "x")[1:] == [-np.inf, 12345]


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "arguments", "message"),
    [
        ((10**9, 10**9), (3, 3), {}, "the limits are 2,000"),
        ((5,), (3,), {"padding": 10**9, "stride": 10**10}, "the limits are"),
        ((30, 30), (9, 9), {}, "39,204 products"),
        ((1, 1, 3, 3, 3), (1, 1, 2, 2, 2), {}, "one or two spatial axes"),
        ((0, 1, 3), (1, 1, 2), {}, "empty"),
        ((2,), (3,), {}, "spans"),
        ((5,), (3,), {"view": "backward"}, "not one of forward"),
        ((5,), (3,), {"position": 3}, "not an index into y"),
        ((5,), (3,), {"x": [1, 2]}, r"x has shape \(2,\)"),
        ((1,), (1,), {"x": ["<b>"]}, "real numbers"),
        ((5,), (3,), {"dy": [1, 2, 3]}, "shows no dy"),
        ((5,), (3,), {"output_padding": 1}, "needs view='transposed'"),
        (5, 3, {}, "sequences of integers"),
    ],
)
def test_refusals(x_shape, w_shape, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        convref.draw(x_shape, w_shape, **arguments)


def test_importing_convref_does_not_load_the_drawing_code():
    code = "import sys, convref; assert 'convref.drawing' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
