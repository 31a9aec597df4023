"""The printed calls are run, on layers with every kind of option."""

import sys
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
        assert facts.padding_mode == "symmetric"
        return
    exec(call.code, names)
    *inputs, output = map(helper.make_empty_tensor_value_info, "xwy")
    graph = helper.make_graph(names["nodes"], "layer", inputs, [output])
    (result,) = ReferenceEvaluator(graph, opsets={"": 19}).run(None, {"x": x, "w": w})
    assert_array_equal(result, y, strict=True)


def tensorflow_stand_in():
    """TensorFlow is no dependency, so this checks the axes and numbers but not the API."""

    def convolve(x, w, strides, padding, dilations):
        if x.ndim == 3:  # as tf.nn.conv1d does, add a height of one
            y = convolve(x[:, None], w[None], [1, *strides], padding, [1, *dilations])
            return y[:, 0]
        groups = x.shape[-1] // w.shape[-2]
        options = convref.frameworks.from_tensorflow(
            strides, padding, dilations=dilations, groups=groups
        )
        return be.convolve(x, w, **options)

    return SimpleNamespace(
        transpose=np.transpose,
        pad=lambda x, widths, mode: np.pad(x, widths, mode.lower()),
        nn=SimpleNamespace(conv1d=convolve, conv2d=convolve, conv3d=convolve),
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
