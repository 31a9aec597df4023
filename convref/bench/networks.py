"""The convolutions of three whole networks, one after the other, on one 224×224 image.

A layer timed alone finds its weights in cache. In a network it does not.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np

from ..backend import Backend
from ..compare.measuring import trial_of
from ..dtypes import Array
from ..geometry import Shape
from ..registry import get_backend
from .contenders import TUNED_BACKEND, WINOGRAD, BackendContender, Contender
from .layers import Layer
from .measure import measure, stand_in
from .peers import Ncnn, OnnxRuntime, Step
from .results import NETWORK, Record
from .timing import Call

CHANNELS_LAST = f"{TUNED_BACKEND}-nhwc"
SHARE_OF_LARGEST = 1e-4  # allowed after some fifty layers, for which no bound is derived


def _layer(size: int, inputs: int, outputs: int, k: int, stride: int = 1, groups: int = 1) -> Layer:
    shapes = (1, inputs, size, size), (outputs, inputs // groups, k, k)
    return Layer("", *shapes, stride, k // 2, groups=groups)


def _resnet(blocks: Shape, bottleneck: bool) -> Iterator[Layer]:
    yield _layer(224, 3, 64, 7, 2)
    size, inputs = 56, 64
    for width, count in zip((64, 128, 256, 512), blocks):
        for block in range(count):
            stride, outputs = (
                2 if block == 0 and width > 64 else 1,
                width * (4 if bottleneck else 1),
            )
            if inputs != outputs:
                yield _layer(size, inputs, outputs, 1, stride)
            if bottleneck:
                yield _layer(size, inputs, width, 1)
            yield _layer(size, width if bottleneck else inputs, width, 3, stride)
            size, inputs = size // stride, outputs
            yield _layer(size, width, outputs, 1 if bottleneck else 3)


def _mobilenet_v2() -> Iterator[Layer]:
    yield from (_layer(224, 3, 32, 3, 2), _layer(112, 32, 32, 3, 1, 32), _layer(112, 32, 16, 1))
    size, inputs = 112, 16
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            wide = 6 * inputs
            yield from (_layer(size, inputs, wide, 1), _layer(size, wide, wide, 3, stride, wide))
            size, inputs = size // stride, outputs
            yield _layer(size, wide, outputs, 1)
    yield _layer(7, 320, 1280, 1)


NETWORKS: dict[str, Callable[[], Iterator[Layer]]] = {
    "ResNet-18": partial(_resnet, (2, 2, 2, 2), bottleneck=False),
    "ResNet-50": partial(_resnet, (3, 4, 6, 3), bottleneck=True),
    "MobileNetV2": _mobilenet_v2,
}


def measure_network(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time the peers and backends that pack their weights. The last result is verified."""
    rng, steps, inputs, made = np.random.default_rng(0), [], {}, set()
    for layer in NETWORKS[name]():
        w = rng.standard_normal(layer.w_shape, np.float32) / sqrt(prod(layer.w_shape[1:]))
        steps.append((layer, w, rng.standard_normal(len(w), np.float32)))
        if layer.x_shape not in made:  # the image, and what pooling would give
            inputs[layer.x_shape] = rng.standard_normal(layer.x_shape, np.float32)
        made |= {layer.x_shape, layer.geometry.y_shape}

    calls: dict[str, Call] = {}
    for each in contenders:
        if isinstance(each, (OnnxRuntime, Ncnn)):
            calls[each.name] = each.network_call(steps, inputs)
        elif isinstance(each, BackendContender) and each.name in (TUNED_BACKEND, WINOGRAD):
            calls[each.name] = _network_call(each.backend, steps, inputs, "NCHW")
            if each.name == TUNED_BACKEND:
                calls[CHANNELS_LAST] = _network_call(each.backend, steps, inputs, "NHWC")
    wide_inputs = {shape: x.astype(np.float64) for shape, x in inputs.items()}
    wide = _network_call(get_backend("numpy"), steps, wide_inputs, "NCHW")()
    expectation = stand_in(wide, SHARE_OF_LARGEST * np.abs(wide).max())
    trials = {
        Record(name, NETWORK, who): trial_of(call, expectation) for who, call in calls.items()
    }
    return measure(trials, rounds)


def _network_call(
    backend: Backend, steps: list[Step], inputs: dict[Shape, Array], layout: str
) -> Call:
    """Each layer takes the latest array of its input's shape."""
    order = ["NCHW".index(axis) for axis in layout]
    layouts: Any = {"layout": layout, "kernel_layout": "OIHW"}
    inputs = {shape: x.transpose(order).copy() for shape, x in inputs.items()}
    chain: list[Any] = [
        (backend.prepare(w, bias, **layouts | layer.options), layer.x_shape, layer.geometry.y_shape)
        for layer, w, bias in steps
    ]

    def run() -> Array:
        latest = inputs.copy()
        for convolve, x_shape, y_shape in chain:
            y = latest[y_shape] = convolve(latest[x_shape])
        return np.transpose(y, [layout.index(axis) for axis in "NCHW"])

    return run
