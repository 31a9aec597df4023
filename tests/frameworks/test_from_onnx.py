"""from_onnx against ONNX's reference evaluator. Whole numbers make every comparison exact."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

import convref
from convref.frameworks import from_onnx

be = convref.get_backend("numpy")


def draw(*shape):
    return np.random.default_rng(shape).choice([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0], shape)


def node_of(operator, **attributes):
    return make_node(operator, ["x", "w"], ["y"], **attributes)


def evaluate(node, x, w):
    return ReferenceEvaluator(node).run(None, {"x": x, "w": w})[0]


@pytest.mark.parametrize("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_conv_as_node_and_as_dict(ndim, auto_pad):
    attributes = {"strides": [2, 1, 3][:ndim], "dilations": [1, 3, 2][:ndim], "group": 2}
    attributes["auto_pad"] = auto_pad
    if auto_pad == "NOTSET":
        attributes["pads"] = list(range(2 * ndim))
    x, w = draw(2, 4, *[8, 7, 5][:ndim]), draw(6, 2, *[3, 2, 2][:ndim])
    node = node_of("Conv", **attributes)
    assert from_onnx(node) == from_onnx(attributes)
    assert_array_equal(be.convolve(x, w, **from_onnx(node)), evaluate(node, x, w), strict=True)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("target", [None, -2, -1, 0, 1, 2])
def test_generated_transpose_pads_are_right_or_refused(auto_pad, target):
    compared = 0
    for taps, stride, dilation, extra in product([1, 2, 3, 4], [1, 2, 3], [1, 2], [0, 1]):
        if extra >= stride or (target and 4 * stride + target < 1):
            continue
        attributes = {"strides": [stride], "dilations": [dilation], "output_padding": [extra]}
        if target is not None:
            attributes["output_shape"] = [4 * stride + target]
        node = node_of("ConvTranspose", auto_pad=auto_pad, **attributes)
        x, w = draw(1, 2, 4), draw(2, 3, taps)
        surplus = dilation * (taps - 1) + 1 - stride - (target or 0)
        try:
            options = from_onnx(node, x_shape=x.shape, w_shape=w.shape)
        except ValueError:
            assert surplus < 0  # cropping can always be expressed
            continue
        assert_array_equal(be.convolve_transpose(x, w, **options), evaluate(node, x, w))
        compared += 1
    assert compared >= 15


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    "steps", [{"dilations": [1, 3]}, {"strides": [2, 3], "kernel_shape": [3, 4]}]
)
def test_same_transpose_needs_no_shapes_at_stride_one_or_with_kernel_shape(auto_pad, steps):
    node = node_of("ConvTranspose", auto_pad=auto_pad, **steps)
    x, w = draw(1, 2, 4, 3), draw(2, 3, 3, 4)
    assert_array_equal(be.convolve_transpose(x, w, **from_onnx(node)), evaluate(node, x, w))


def test_output_shape_overrides_pads_and_crops_the_odd_cell_first():
    attributes = {"output_shape": [4], "strides": [2], "pads": [0, 1]}
    options = from_onnx(attributes, x_shape=(1, 1, 2), w_shape=(1, 1, 3))
    y = be.convolve_transpose([[1, 2]], [[[1, 10, 100]]], **options)
    assert y.tolist() == [[10, 102, 20, 200]]


def test_output_shape_adds_its_cells_at_the_end():
    node = node_of("ConvTranspose", strides=[3], output_shape=[9])
    x, w = np.array([[[1.0, 2.0, 3.0]]]), np.ones((1, 1, 1))
    y = be.convolve_transpose(x, w, **from_onnx(node, x_shape=x.shape, w_shape=w.shape))
    assert y.tolist() == evaluate(node, x, w).tolist() == [[[1, 0, 0, 2, 0, 0, 3, 0, 0]]]


def test_convolve_rejects_a_transposed_layer():
    with pytest.raises(TypeError, match="convolve_transpose"):
        be.convolve(draw(1, 1, 3), draw(1, 1, 2), **from_onnx(node_of("ConvTranspose")))


SAME = {"auto_pad": "SAME_UPPER", "strides": [3]}


@pytest.mark.parametrize(
    ("attributes", "shapes", "message"),
    [
        (node_of("Relu"), {}, "is a Relu"),
        (node_of("Conv", domain="other"), {}, "is a other.Conv"),
        (node_of("Conv", output_padding=[1]), {}, "unexpected attribute 'output_padding'"),
        ({"stride": [2]}, {}, "unexpected attribute 'stride'"),
        ({"auto_pad": "SAME"}, {}, "not one of"),
        ({"pads": [1, 1, 1]}, {}, "two entries per spatial axis"),
        ({"pads": [1, 1], "strides": [2, 2]}, {}, "two entries per spatial axis"),
        ({"pads": [-1, 0]}, {}, "below 0"),
        ({"group": 0}, {}, "positive"),
        ({**SAME, "pads": [1, 1]}, {}, "cannot both"),
        ({"kernel_shape": [3]}, {"w_shape": (1, 1, 2)}, "does not fit"),
        ({"output_shape": [5]}, {}, "needs x_shape and w_shape"),
        ({**SAME, "output_padding": [1]}, {}, "needs w_shape"),
        (node_of("ConvTranspose", **SAME, kernel_shape=[1]), {}, r"pads of \(-1, -1\)"),
        (node_of("ConvTranspose", **SAME), {}, "needs w_shape"),
        ({**SAME, "output_padding": [0]}, {"x_shape": (1, 1, 3)}, "needs w_shape"),
        ({"output_shape": [4]}, {"x_shape": (1, 1, 3), "w_shape": (1, 1, 1)}, "past the last"),
        (node_of("Conv", strides=[2.0]), {}, "must hold integers"),
    ],
)
def test_refusals(attributes, shapes, message):
    with pytest.raises(ValueError, match=message):
        from_onnx(attributes, **shapes)


def test_a_lone_integer_is_not_read_as_an_empty_list():
    with pytest.raises(TypeError, match="must be a list"):
        from_onnx(node_of("Conv", strides=2))
