"""The printed calls are run, on layers with every kind of option."""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

import convref

be = convref.get_backend("numpy")


@pytest.mark.parametrize("seed", range(15))
def test_jax(explained_layer, seed):
    x, w, y, facts = explained_layer(seed)
    names = {"x": x, "w": w}
    exec(facts.calls["jax"].code, names)
    assert_array_equal(np.asarray(names["y"]), y, strict=True)


@pytest.mark.parametrize("seed", range(90))
def test_onnx(explained_layer, seed):
    x, w, y, facts = explained_layer(seed)
    call, names = facts.calls["onnx"], {}
    if call.missing:
        assert facts.padding_mode == "symmetric" or "this wide" in call.missing
        return
    exec(call.code, names)
    *inputs, output = map(helper.make_empty_tensor_value_info, "xwy")
    graph = helper.make_graph(names["nodes"], "layer", inputs, [output])
    (result,) = ReferenceEvaluator(graph, opsets={"": 19}).run(None, {"x": x, "w": w})
    assert_array_equal(result, y, strict=True)


@pytest.mark.parametrize(("size", "has_call"), [(1, False), (2, False), (3, True)])
def test_onnx_reflects_only_what_is_narrower_than_the_input(size, has_call):
    facts = convref.explain((1, 1, size), (1, 1, 1), padding=[(0, 2)], padding_mode="reflect")
    assert bool(facts.calls["onnx"].code) == has_call


def tensorflow_stand_in():
    """TensorFlow is no dependency. This has its axes, and the limits of 2.22 on a CPU."""

    def convolve(x, w, strides, padding, dilations, compiled=False, space_to_batch=False):
        spatial, groups = "DHW"[5 - x.ndim :], x.shape[-1] // w.shape[-2]
        if x.ndim == 5:
            assert padding == "VALID"
            assert groups == 1 or compiled
            assert max(strides if space_to_batch else dilations) == 1
        layouts = {"layout": f"N{spatial}C", "kernel_layout": f"{spatial}IO"}
        steps = {"stride": strides[1:-1], "dilation": dilations[1:-1]}
        return be.convolve(x, w, padding=padding, groups=groups, **steps, **layouts)

    convolution = partial(convolve, space_to_batch=True)
    return SimpleNamespace(
        transpose=np.transpose,
        pad=lambda x, widths, mode: np.pad(x, widths, mode.lower()),
        function=lambda function, jit_compile: partial(function, compiled=jit_compile),
        nn=SimpleNamespace(
            conv1d=convolve, conv2d=convolve, conv3d=convolve, convolution=convolution
        ),
    )


@pytest.mark.parametrize("seed", range(90))
def test_tensorflow_on_a_stand_in(explained_layer, seed, monkeypatch):
    x, w, y, facts = explained_layer(seed)
    call, names = facts.calls["tensorflow"], {"x": x, "w": w}
    if call.missing:
        assert facts.padding_mode in ("edge", "wrap") or "this wide" in call.missing
        return
    monkeypatch.setitem(sys.modules, "tensorflow", tensorflow_stand_in())
    exec(call.code, names)
    assert_array_equal(names["y"], y, strict=True)


def test_four_axes_have_a_call_only_in_jax_and_onnx():
    calls = convref.explain((1, 1, 3, 3, 3, 3), (1, 1, 2, 2, 2, 2)).calls
    assert [name for name, call in calls.items() if call.code] == ["jax", "onnx"]
    assert "No equivalent call: PyTorch convolves over at most three" in str(calls["pytorch"])


@pytest.mark.parametrize("option", ["stride", "dilation"])
@pytest.mark.parametrize(("step", "count"), [(2**31 - 1, 4), (2**31, 3), (2**63, 0)])
def test_a_step_that_overflows_has_no_call(option, step, count):
    calls = convref.explain((1, 1, 3), (1, 1, 1), **{option: step}).calls
    assert sum(bool(call.code) for call in calls.values()) == count
