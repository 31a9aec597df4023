"""`check` passes the convolutions that the world relies on."""

import json
import os
import subprocess
import sys
from functools import cache, partial

import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from torch.nn import functional

import convref
from convref.testing import Case, Check, Checker, assert_convolution
from convref.testing.mistakes.correct import describe


@pytest.fixture
def without_onednn():
    """The search finds real bugs in oneDNN, and NNPACK, which would stand in, uses Winograd."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.backends.nnpack.flags(enabled=False),
    ):
        yield
    torch.set_num_threads(threads)


def pytorch(ndim, **keywords):
    convolve = getattr(functional, f"conv{ndim}d")

    def contiguous_weights(x, w, **options):  # or PyTorch's backward pass may raise
        return convolve(x, w.contiguous(), **options)

    return Checker(
        contiguous_weights,
        gradient="autograd",
        ndim=ndim,
        include="same",
        arrays="torch",
        **keywords,
    )


@pytest.mark.usefixtures("without_onednn")
@pytest.mark.parametrize(("ndim", "max_terms"), [(1, 20_000), (2, None), (3, 20_000)])
def test_pytorch_s_own_kernels_pass(ndim, max_terms):
    report = pytorch(ndim, max_terms=max_terms).report()
    assert report.passed, report
    assert not {"bias", "stride", "groups", "nan", "strided_input"} & set(report.untested)


@pytest.mark.usefixtures("without_onednn")
def test_every_alarm_on_pytorch_with_onednn_is_true():
    command = "check torch.nn.functional:conv2d --arrays torch --gradient autograd --json"
    run = subprocess.run(
        [sys.executable, "-m", "convref", *command.split()],
        capture_output=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    report = json.loads(run.stdout)
    assert report["checks_passed"] > 200 * max(report["checks_failed"], 5)
    for failure in report["failures"]:
        # The sums are exact, and PyTorch's other kernels give the values that were expected.
        case = eval(failure["reproduce"].rpartition("case=")[2].strip()[:-1], {"Case": Case})
        assert case.data in ("integers", "zeros", "wide", "wide_swapped")
        assert pytorch(2).run(Check("alarm", case)).passed


@pytest.mark.usefixtures("without_onednn")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_pytorch_s_narrow_floats_sum_in_float32_but_for_dx(dtype):
    narrow = partial(pytorch, 2, dtype=dtype, max_terms=5_000)
    [failure] = narrow().report().failures
    assert (failure.mismatch.name, failure.mistake) == ("dx", "narrow_accumulator")
    narrow(skip=["gradient", "dilation"]).report().raise_if_failed()
    narrow(accumulate=dtype).report().raise_if_failed()


def test_assert_convolution_takes_bfloat16_tensors():
    x, w = torch.randn(2, 3, 6, 6).bfloat16(), torch.randn(4, 3, 3, 3).bfloat16().requires_grad_()
    assert_convolution(functional.conv2d(x.float(), w.float()).bfloat16(), x, w)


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


@pytest.mark.usefixtures("without_onednn")
def test_pytorch_s_transposed_gradient_passes():
    def gradient(x, w, dy, stride, padding, dilation, groups, output_padding):
        x, w = (each.contiguous().clone().requires_grad_() for each in (x, w))
        arguments = stride, padding, output_padding, groups, dilation
        y = torch.nn.functional.conv_transpose2d(x, w, None, *arguments)
        return *torch.autograd.grad(y, (x, w), dy), dy.sum((0, 2, 3))

    convref.check(gradient, op="convolve_transpose_gradient", arrays="torch").raise_if_failed()
