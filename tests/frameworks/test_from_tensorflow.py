"""from_tensorflow against XLA's convolution, which has TensorFlow's layouts and padding names."""

import subprocess
import sys

import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

import convref
from convref.frameworks import from_tensorflow

be = convref.get_backend("numpy")


@pytest.mark.parametrize("padding", ["SAME", "VALID", "EXPLICIT"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "NDHWC", "NCDHW"])
def test_against_xla(layout, padding):
    spatial = layout.replace("N", "").replace("C", "")
    size = {"N": 2, "C": 4, "D": 5, "H": 8, "W": 7}
    stride, dilation = {"D": 3, "H": 2, "W": 1}, {"D": 2, "H": 1, "W": 3}
    pads = {"D": (1, 0), "H": (0, 2), "W": (3, 1)}
    random = np.random.default_rng(0)
    x = random.integers(1, 9, [size[axis] for axis in layout]).astype(np.float32)
    w = random.integers(1, 9, (2, 3, 2, 2, 6)[-len(layout) :]).astype(np.float32)
    explicit = [count for axis in layout for count in pads.get(axis, (0, 0))]
    options = from_tensorflow(
        [stride.get(axis, 1) for axis in layout],
        padding.encode(),
        data_format=None if layout.endswith("C") else layout.encode(),
        dilations=np.array([dilation.get(axis, 1) for axis in layout]),
        explicit_paddings=explicit if padding == "EXPLICIT" else [],
        groups=2,
    )
    expected = lax.conv_general_dilated(
        x,
        w,
        [stride[axis] for axis in spatial],
        [pads[axis] for axis in spatial] if padding == "EXPLICIT" else padding,
        rhs_dilation=[dilation[axis] for axis in spatial],
        dimension_numbers=(layout, spatial + "IO", layout),
        feature_group_count=2,
    )
    assert_array_equal(be.convolve(x, w, **options), np.asarray(expected), strict=True)


DEPTHWISE = {"op": "DepthwiseConv2dNative"}
ONE_TAP = {"strides": [1, 1, 1, 1], "padding": "VALID"}


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_depthwise_node_keeps_its_channels_apart(layout):
    x = np.array([1, 2, 3, 4]).reshape([4 if axis == "C" else 1 for axis in layout])
    w = np.array([1, 10, 100, 1000]).reshape(1, 1, 4, 1)
    options = from_tensorflow(**ONE_TAP, **DEPTHWISE, data_format=layout, w_shape=w.shape)
    assert_array_equal(be.convolve(x, w, **options), x * w.reshape(x.shape))


def test_the_advice_for_a_multiplier_gives_tensorflows_order_of_channels():
    x, w = np.array([[[[1, 10]]]]), np.array([[[[1, 2], [3, 4]]]])
    with pytest.raises(ValueError, match=r"reshape\(1, 1, 1, 4\), and pass op='Conv2D', groups=2"):
        from_tensorflow(**ONE_TAP, **DEPTHWISE, w_shape=w.shape)
    options = from_tensorflow(**ONE_TAP, op="Conv2D", groups=2)
    assert be.convolve(x, w.reshape(1, 1, 1, 4), **options).tolist() == [[[[1, 2, 30, 40]]]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strides": [2, 2]}, "needs 4 entries"),
        ({"strides": [1, 2, 1]}, "needs 4 entries"),
        ({"strides": 2}, "must be a list"),
        ({"strides": [1, 2.0, 2, 1]}, "float"),
        ({"strides": [1, 0, 2, 1]}, "below 1"),
        ({"strides": [2, 1, 1, 1]}, "batch and channel"),
        ({"data_format": "NCHW"}, "batch and channel"),
        ({"data_format": "NDHWC"}, "needs 5 entries"),
        ({"data_format": "NCHW_VECT_C"}, "not one of"),
        ({"dilations": [1, 1, 1, 2]}, "batch and channel"),
        ({"dilations": [2, 2]}, "needs 4 entries"),
        ({"padding": "FULL"}, "not one of"),
        ({"padding": "EXPLICIT"}, "needs 8 entries"),
        ({"padding": "EXPLICIT", "explicit_paddings": [1] * 8}, "batch and channel"),
        ({"explicit_paddings": [0] * 8}, "needs padding='EXPLICIT'"),
        ({"w_shape": (3, 3, 4, 1)}, "needs op"),
        ({"op": "Conv2DBackpropInput", "groups": 2}, "is not Conv2D or Depthwise"),
        ({"op": "Conv3D"}, "is not Conv2D or Depthwise"),
        (DEPTHWISE, "needs w_shape"),
        ({**DEPTHWISE, "w_shape": (3, 3, 4, 1), "groups": 2}, "does not fit"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_tensorflow(**{"strides": [1, 2, 2, 1], "padding": "SAME"} | changes)


def test_the_tools_load_on_first_use_and_bring_no_framework():
    script = (
        "import sys, convref\n"
        "assert not {'convref.frameworks', 'convref.explanation'} & set(sys.modules)\n"
        "convref.frameworks.from_tensorflow([1] * 5, 'SAME')\n"
        "convref.explain((1, 3), (1, 1, 2)), convref.explain((1, 3), (1, 1, 2))\n"
        "assert not {'torch', 'onnx', 'tensorflow', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
