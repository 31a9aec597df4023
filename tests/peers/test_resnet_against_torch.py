"""The ResNet example against PyTorch and its autograd, with batch norm left unfolded there."""

from functools import cache

import numpy as np
import pytest
import skimage.data
import torch
from max_pool import max_pool, max_pool_gradient
from numpy.testing import assert_array_equal
from PIL import Image
from resnet_model import ResNet18
from resnet_photo import network_input
from resnet_torch import torch_resnet18
from resnet_weights import load_weights

import convref

EGYPTIAN_CAT = 285


@cache
def reference():
    """Return the weights, the cat, and PyTorch's float64 logits and saliency."""
    weights, x = load_weights(), network_input(Image.fromarray(skimage.data.chelsea()))
    tensors = {name: torch.from_numpy(array).double() for name, array in weights.items()}
    image = torch.from_numpy(x).double().requires_grad_()
    logits = torch_resnet18(tensors, image)
    logits[0, EGYPTIAN_CAT].backward()
    return weights, x, logits.detach().numpy(), image.grad.numpy()


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


# A gradient jumps where rounding moves a cell across a relu or changes a window's maximum.
# That happens in float32, so float64 is the strict test of the saliency.
@pytest.mark.weights
@pytest.mark.parametrize(
    ("dtype", "logit_bound", "saliency_bound"), [("float64", 1e-12, 1e-11), ("float32", 1e-5, 1e-2)]
)
@pytest.mark.parametrize("name", [name for name in convref.backend_names() if name != "naive"])
def test_logits_and_saliency(name, dtype, logit_bound, saliency_bound):
    weights, x, expected_logits, expected_saliency = reference()
    model = ResNet18(convref.get_backend(name), {k: w.astype(dtype) for k, w in weights.items()})
    logits, backward = model(x.astype(dtype))
    saliency = backward(np.eye(1, 1000, EGYPTIAN_CAT, dtype))
    assert logits.dtype == saliency.dtype == dtype
    assert logits.argmax() == EGYPTIAN_CAT
    assert relative_error(logits, expected_logits) < logit_bound
    assert relative_error(saliency, expected_saliency) < saliency_bound


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (7, 8), (12, 9)])
def test_max_pool_and_its_ties(size):
    random = np.random.default_rng(size)
    x = random.integers(-3, 1, (2, 3, *size)).astype(float)
    tensor = torch.tensor(x, requires_grad=True)
    y = torch.nn.functional.max_pool2d(tensor, 3, stride=2, padding=1)
    dy = random.integers(1, 9, tuple(y.shape)).astype(float)
    y.backward(torch.from_numpy(dy))
    assert_array_equal(max_pool(x), y.detach().numpy())
    assert_array_equal(max_pool_gradient(x, dy), tensor.grad.numpy())
