"""The front and the oracle against PyTorch. Whole numbers make every comparison exact."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

import convref

naive = convref.get_backend("naive")
TORCH_MODES = {"zeros": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def draw(random, *shape):
    return random.choice([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0], shape)


def draw_layer(random, ndim):
    """Return the options, and the channels of one group at either end."""
    groups, first, second = random.integers(1, 4 if ndim < 3 else 3, 3).tolist()
    stride, dilation = random.integers(1, 4, (2, ndim)).tolist()
    return {"stride": stride, "dilation": dilation, "groups": groups}, first, second


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("mode", TORCH_MODES)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_convolution_and_autograd(ndim, mode, seed):
    random = np.random.default_rng([ndim, len(mode), seed])
    options, inputs, outputs = draw_layer(random, ndim)
    taps = random.integers(1, 4 if ndim < 3 else 3, ndim)
    size = (taps - 1) * options["dilation"] + random.integers(1, 4, ndim)
    pads = random.integers(0, np.minimum(size, 4)[:, None], (ndim, 2))  # PyTorch's limit on reflect
    x = draw(random, 2, inputs * options["groups"], *size)
    w = draw(random, outputs * options["groups"], inputs, *taps)
    bias = draw(random, len(w))

    tensors = [torch.tensor(array, requires_grad=True) for array in (x, w, bias)]
    padded = functional.pad(tensors[0], pads[::-1].ravel().tolist(), TORCH_MODES[mode])
    y = getattr(functional, f"conv{ndim}d")(padded, *tensors[1:], **options)
    dy = draw(random, *y.shape)
    y.backward(torch.tensor(dy))

    options |= {"padding": pads, "padding_mode": mode}
    assert_array_equal(naive.convolve(x, w, bias, **options), y.detach().numpy(), strict=True)
    assert convref.output_shape(x.shape, w.shape, **options) == y.shape
    for gradient, tensor in zip(naive.convolve_gradient(x, w, dy, **options), tensors):
        assert_array_equal(gradient, tensor.grad.numpy(), strict=True)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_transposed_convolution(ndim, seed):
    random = np.random.default_rng([ndim, seed])
    options, inputs, outputs = draw_layer(random, ndim)
    size, taps = random.integers(1, 4, (2, ndim))
    cells = (size - 1) * options["stride"] + (taps - 1) * options["dilation"] + 1
    steps = np.maximum(options["stride"], options["dilation"])
    options["padding"] = random.integers(0, (cells + 1) // 2).tolist()
    options["output_padding"] = random.integers(0, steps).tolist()
    x = draw(random, *[2] * (seed % 2), inputs * options["groups"], *size)  # half have no batch
    w = draw(random, inputs * options["groups"], outputs, *taps)
    bias = draw(random, outputs * options["groups"])

    transpose = getattr(functional, f"conv_transpose{ndim}d")
    y = transpose(*map(torch.tensor, (x, w, bias)), **options).numpy()
    assert_array_equal(naive.convolve_transpose(x, w, bias, **options), y, strict=True)
    assert convref.output_shape(x.shape, w.shape, transposed=True, **options) == y.shape


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_padding_names(padding):
    random = np.random.default_rng(0)
    x, w = draw(random, 1, 2, 6, 8), draw(random, 2, 2, 4, 2)
    y = functional.conv2d(torch.tensor(x), torch.tensor(w), padding=padding, dilation=(1, 3))
    assert_array_equal(naive.convolve(x, w, padding=padding, dilation=(1, 3)), y.numpy())


@pytest.mark.parametrize(
    ("name", "axis"),
    [("relu", ()), ("tanh", ()), ("sigmoid", ()), ("softmax", (0,)), ("softmax", (-1,))],
)
def test_activations_and_autograd(name, axis):
    x, dy = np.random.default_rng(0).normal(0, 4, (2, 5, 7))
    x[0, :4] = 0, -800, 800, -np.inf
    tensor = torch.tensor(x, requires_grad=True)
    expected = getattr(torch, name)(tensor, *axis)
    expected.backward(torch.tensor(dy))
    y = getattr(naive, name)(x, *axis)
    assert_allclose(y, expected.detach().numpy(), rtol=1e-14)
    dx = getattr(naive, f"{name}_gradient")(y, dy, *axis)
    assert_allclose(dx, tensor.grad.numpy(), rtol=0, atol=1e-14)
