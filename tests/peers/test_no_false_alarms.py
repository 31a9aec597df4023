"""`check` passes the convolutions that the world relies on."""

from functools import cache

import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from torch.nn import functional

import convref
from convref.testing import assert_convolution
from convref.testing.mistakes.correct import describe


def torch_gradient(x, w, dy, **options):
    x, w = (each.requires_grad_() for each in (x, w))
    bias = torch.zeros(len(w), dtype=w.dtype, requires_grad=True)
    y = getattr(functional, f"conv{w.ndim - 2}d")(x, w, bias, **options)
    return torch.autograd.grad(y, (x, w, bias), dy)


@pytest.mark.parametrize(("ndim", "max_terms"), [(1, 100_000), (2, None), (3, 100_000)])
def test_pytorch(ndim, max_terms):
    report = convref.check(
        getattr(functional, f"conv{ndim}d"),
        gradient=torch_gradient,
        ndim=ndim,
        include="same",
        arrays="torch",
        device="cpu",
        max_terms=max_terms,
    )
    assert report.passed, report
    assert not {"bias", "stride", "groups", "nan", "strided_input"} & set(report.untested)


@pytest.mark.parametrize("op", ["relu", "tanh", "sigmoid", "softmax"])
def test_pytorch_activations(op):
    report = convref.check(getattr(torch, op), op=op, arrays="torch")
    assert report.passed, report


def test_a_tensor_changed_in_place_is_seen():
    [failure] = convref.check(lambda x: x.neg_().clone(), op="negate", arrays="torch").failures
    assert failure.mismatch.kind == "input changed"


@cache
def onnx_session(names, stride, padding, dilation, groups):
    before, after = zip(*padding)
    node = helper.make_node(
        "Conv", names, ["y"], strides=stride, pads=before + after, dilations=dilation, group=groups
    )
    *inputs, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (*names, "y"))
    graph = helper.make_graph([node], "conv", inputs, [y])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), settings)


def onnx_convolve(x, w, bias=None, **options):
    g = describe(x, w, options)
    inputs = {"x": x, "w": w} | ({} if bias is None else {"bias": bias})
    session = onnx_session(tuple(inputs), g.stride, g.padding, g.dilation, g.groups)
    return session.run(None, inputs)[0]


def test_onnx_runtime():
    # Its Conv has no float64 kernel.
    optional = ("asymmetric", "same", "same_strided")
    report = convref.check(onnx_convolve, skip="float64", include=optional)
    assert report.passed, report
    assert report.untested == ("gradient", "float64")


def test_assert_convolution_takes_tensors_that_require_a_gradient():
    layer, x = torch.nn.Conv2d(3, 4, 3), torch.randn(2, 3, 6, 6, requires_grad=True)
    assert_convolution(layer(x), x, layer.weight, layer.bias)
    with pytest.raises(AssertionError, match="entries are wrong"):
        assert_convolution(layer(x), x, layer.weight)


def test_pytorch_s_transposed_gradient_passes():
    def gradient(x, w, dy, stride, padding, dilation, groups, output_padding):
        x, w = (each.contiguous().clone().requires_grad_() for each in (x, w))
        arguments = stride, padding, output_padding, groups, dilation
        y = torch.nn.functional.conv_transpose2d(x, w, None, *arguments)
        return *torch.autograd.grad(y, (x, w), dy), dy.sum((0, 2, 3))

    convref.check(gradient, op="convolve_transpose_gradient", arrays="torch").raise_if_failed()
