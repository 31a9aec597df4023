"""ResNet-18 for inference. Each layer returns its output, and a function from dy to dx."""

from collections.abc import Callable

import numpy as np
from max_pool import max_pool, max_pool_gradient

import convref
from convref.dtypes import Array
from convref.shapes import linear_to_convolution

Weights = dict[str, Array]
Backward = Callable[[Array], Array]

CLASSES = 1000
STAGE_CHANNELS = (64, 128, 256, 512)
BATCH_NORM = ("weight", "bias", "running_mean", "running_var")
BATCH_NORM_EPSILON = 1e-5


class Convolution:
    def __init__(self, be: convref.Backend, w: Array, bias: Array, stride: int = 1) -> None:
        self.prepared = be.prepare(w, bias, stride=stride, padding=w.shape[-1] // 2)

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        return self.prepared(x), lambda dy: np.asarray(self.prepared.gradient(x, dy, wrt="x").dx)


def fold(weights: Weights, convolution: str, norm: str) -> tuple[Array, Array]:
    """Return the filters and bias of one convolution that also does the batch norm after it."""
    gain, shift, mean, variance = (weights[f"{norm}.{name}"] for name in BATCH_NORM)
    scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
    return weights[f"{convolution}.weight"] * scale[:, None, None, None], shift - mean * scale


class ResidualBlock:
    def __init__(self, be: convref.Backend, weights: Weights, name: str, stride: int) -> None:
        self.be = be
        self.first = Convolution(be, *fold(weights, f"{name}.conv1", f"{name}.bn1"), stride)
        self.second = Convolution(be, *fold(weights, f"{name}.conv2", f"{name}.bn2"))
        self.shortcut: Callable[[Array], tuple[Array, Backward]] = lambda x: (x, lambda dy: dy)
        if stride > 1:
            w, bias = fold(weights, f"{name}.downsample.0", f"{name}.downsample.1")
            self.shortcut = Convolution(be, w, bias, stride)

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        be = self.be
        hidden, first_backward = self.first(x)
        hidden = be.relu(hidden)
        residual, second_backward = self.second(hidden)
        skipped, shortcut_backward = self.shortcut(x)
        y = be.relu(be.add(residual, skipped))

        def backward(dy: Array) -> Array:
            d_sum = be.relu_gradient(y, dy)
            d_hidden = be.relu_gradient(hidden, second_backward(d_sum))
            return be.add(first_backward(d_hidden), shortcut_backward(d_sum))

        return y, backward


class ResNet18:
    def __init__(self, be: convref.Backend, weights: Weights) -> None:
        self.be = be
        self.layers: list[Callable[[Array], tuple[Array, Backward]]] = [
            Convolution(be, *fold(weights, "conv1", "bn1"), stride=2),
            self.pool_and_relu,
        ]
        for stage in (1, 2, 3, 4):
            stride = 1 if stage == 1 else 2
            self.layers.append(ResidualBlock(be, weights, f"layer{stage}.0", stride))
            self.layers.append(ResidualBlock(be, weights, f"layer{stage}.1", stride=1))
        classifier = linear_to_convolution(weights["fc.weight"])
        self.layers += [average_pool, Convolution(be, classifier, weights["fc.bias"])]

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        """x (N, 3, H, W) -> logits (N, 1000), and a function from their gradient to that of x."""
        steps_back = []
        for layer in self.layers:
            x, step_back = layer(x)
            steps_back.append(step_back)

        def backward(d_logits: Array) -> Array:
            gradient = d_logits[:, :, None, None]
            for step_back in reversed(steps_back):
                gradient = step_back(gradient)
            return gradient

        return x[:, :, 0, 0], backward

    def pool_and_relu(self, x: Array) -> tuple[Array, Backward]:
        y = self.be.relu(max_pool(x))  # the two commute, and this order leaves relu less to do
        return y, lambda dy: max_pool_gradient(x, self.be.relu_gradient(y, dy))


def average_pool(x: Array) -> tuple[Array, Backward]:
    cells = x.shape[2] * x.shape[3]
    return x.mean(axis=(2, 3), keepdims=True), lambda dy: np.broadcast_to(dy / cells, x.shape)


def weight_shapes() -> dict[str, tuple[int, ...]]:
    """Return the name and shape of every array that the model reads."""
    shapes: dict[str, tuple[int, ...]] = {}

    def add(convolution: str, norm: str, outputs: int, inputs: int, size: int) -> None:
        shapes[f"{convolution}.weight"] = outputs, inputs, size, size
        shapes.update({f"{norm}.{name}": (outputs,) for name in BATCH_NORM})

    inputs = STAGE_CHANNELS[0]
    add("conv1", "bn1", inputs, 3, 7)
    for stage, outputs in enumerate(STAGE_CHANNELS, start=1):
        for name in (f"layer{stage}.0", f"layer{stage}.1"):
            add(f"{name}.conv1", f"{name}.bn1", outputs, inputs, 3)
            add(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3)
            if inputs != outputs:
                add(f"{name}.downsample.0", f"{name}.downsample.1", outputs, inputs, 1)
            inputs = outputs
    return shapes | {"fc.weight": (CLASSES, inputs), "fc.bias": (CLASSES,)}
