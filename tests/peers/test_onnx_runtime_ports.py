"""from_onnx, and the ONNX nodes that explain prints, against ONNX Runtime and the reference."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import convref
from convref.frameworks import from_onnx

be = convref.get_backend("numpy")


def model_of(nodes):
    *inputs, output = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "xwy")
    graph = helper.make_graph(nodes, "layer", inputs, [output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def runtime(nodes, x, w):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model_of(nodes).SerializeToString(), settings)
    return session.run(None, {"x": x, "w": w})[0]


def reference(nodes, x, w):
    return ReferenceEvaluator(model_of(nodes)).run(None, {"x": x, "w": w})[0]


def ported(nodes, x, w, with_shapes=True):
    (node,) = nodes
    shapes = {"x_shape": x.shape, "w_shape": w.shape} if with_shapes else {}
    convolve = be.convolve if node.op_type == "Conv" else be.convolve_transpose
    return convolve(x, w, **from_onnx(node, **shapes))


def answer(function, *arguments):
    """Return the result as lists, or None for a refusal."""
    try:
        return function(*arguments).tolist()
    except (ValueError, Fail, InvalidArgument):
        return None


def draw_node(seed):
    random = np.random.default_rng(seed)
    ndim, transposed = int(random.choice([1, 1, 2, 3])), seed % 4 > 0
    stride, dilation, taps, size = random.integers(1, [[6], [3], [4], [5]], (4, ndim))
    window = (taps - 1) * dilation + 1
    auto_pad = str(random.choice(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    attributes = {"strides": stride, "dilations": dilation}
    if transposed and random.random() < 0.5:
        attributes["output_padding"] = random.integers(0, stride)
    if transposed and random.random() < 0.5:
        reach = (size - 1) * stride + window
        attributes["output_shape"] = np.maximum(reach + random.integers(-2, stride + 1), 1)
    elif auto_pad == "NOTSET":
        attributes["pads"] = random.integers(0, 2, 2 * ndim)
        size += 2
    if random.random() < 0.3:
        attributes["kernel_shape"] = taps
    groups = int(random.integers(1, 3))
    x = random.integers(1, 9, (1, 2 * groups, *(size if transposed else size + window - 1)))
    w = random.integers(1, 9, (2 * groups, 2, *taps))
    lists = {name: values.tolist() for name, values in attributes.items()}
    operator = "ConvTranspose" if transposed else "Conv"
    node = helper.make_node(operator, ["x", "w"], ["y"], auto_pad=auto_pad, group=groups, **lists)
    return [node], x.astype(np.float32), w.astype(np.float32)


@pytest.mark.parametrize("seed", range(400))
def test_a_node_is_right_or_refused(seed):
    case = draw_node(seed)
    first, second, ours = (answer(function, *case) for function in (runtime, reference, ported))
    if first is not None and first == second:
        assert ours == first
    elif first is not None:
        assert ours in (first, second, None)
    assert answer(ported, *case, False) in (ours, None)


@pytest.mark.parametrize(
    ("operator", "attributes", "size", "taps", "of_runtime", "of_reference", "ours"),
    [
        ("Conv", {"auto_pad": "SAME_UPPER", "strides": [4]}, 4, 1, [2], [1], [1]),
        ("Conv", {"auto_pad": "SAME_LOWER", "strides": [5]}, 5, 1, [2], [1], [1]),
        ("Conv", {"auto_pad": "SAME_UPPER", "dilations": [2]}, 3, 2, None, [2, 4, 2], [2, 4, 2]),
        ("ConvTranspose", {"auto_pad": "SAME_LOWER", "strides": [2]}, 2, 1,
         [1, 0, 2], [1, 0, 2, 0], [1, 0, 2, 0]),
        ("ConvTranspose", {"auto_pad": "SAME_UPPER", "strides": [2]}, 2, 1,
         [1, 0, 2], [0, 1, 0, 2], None),
        ("ConvTranspose", {"output_shape": [3], "strides": [2]}, 2, 2, [1, 2, 2], None, [1, 2, 2]),
    ],
)  # fmt: skip
def test_the_manuals_disagreements(
    operator, attributes, size, taps, of_runtime, of_reference, ours
):
    nodes = [helper.make_node(operator, ["x", "w"], ["y"], **attributes)]
    x, w = np.arange(1, size + 1, dtype=np.float32)[None, None], np.ones((1, 1, taps), np.float32)
    for function, cells in [(runtime, of_runtime), (reference, of_reference), (ported, ours)]:
        assert answer(function, nodes, x, w) == (cells and [[cells]])


@pytest.mark.parametrize("seed", range(240))
def test_the_explained_call(explained_layer, seed):
    x, w, y, facts = explained_layer(seed)
    call, names = facts.calls["onnx"], {}
    if call.missing:
        assert facts.padding_mode == "symmetric" or "this wide" in call.missing
        return
    exec(call.code, names)
    assert_array_equal(runtime(names["nodes"], x, w), y, strict=True)
