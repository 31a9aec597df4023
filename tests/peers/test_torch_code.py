"""`check` on PyTorch's modules, its `autograd.Function`s and its own gradients."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional

import convref

check = partial(convref.check, max_terms=5_000)


@pytest.fixture(autouse=True)
def one_thread():
    """The cases are tiny, and idle threads would spin on the other worker's core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    "module",
    [
        nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
        nn.Conv1d(3, 2, 4, padding="same", dilation=2, bias=False),
        nn.Conv2d(2, 2, (3, 1), padding=(2, 1), padding_mode="reflect"),
        nn.Conv2d(2, 2, 3, padding=2, padding_mode="circular"),
        nn.Conv3d(2, 3, 2, padding="valid"),
        nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
    ],
    ids=str,
)
def test_a_module_is_checked_in_its_own_configuration_on_a_copy(module):
    weights = module.weight.clone()
    report = check(module, gradient="autograd", skip="strided_input")
    assert report.passed, report
    assert report.checks_passed > 500
    assert torch.equal(module.weight, weights)
    assert module.weight.grad is None


class Flipping(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight.flip(2, 3), self.bias)


def test_a_subclass_s_own_forward_is_what_is_checked():
    [failure] = check(Flipping(2, 3, 3)).failures
    assert failure.mistake == "flipped_kernel"
    with pytest.raises(AssertionError, match="expected"):
        exec(failure.reproduce, {})


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(2, 2), "Linear is a module, but not a Conv1d"),
        (nn.Sequential(nn.Conv2d(1, 1, 1)), "Sequential is a module"),
        (nn.Conv2d, "class of modules"),
        (nn.LazyConv2d(1, 1), "run a lazy module once"),
        (nn.utils.parametrizations.weight_norm(nn.Conv2d(1, 1, 1)), "parametrization"),
    ],
)
def test_any_other_module_is_bad_usage(module, message):
    with pytest.raises(TypeError, match=message):
        check(module)


class ForgetsTheStride(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias=None, stride=1):
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return functional.conv2d(x, weight, bias, stride)

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        dx = nn.grad.conv2d_input(x.shape, weight, dy, ctx.stride)
        dw = nn.grad.conv2d_weight(x, weight.shape, dy, ctx.stride)
        return dx, dw * (1 if ctx.stride == 1 else 2), dy.sum((0, 2, 3)), None


def test_a_function_s_backward_is_checked():
    [failure] = check(ForgetsTheStride.apply, gradient="autograd").failures
    assert failure.diagnosis == "Wrong only when stride > 1 and only dw."


class Pointwise(torch.autograd.Function):
    @staticmethod
    def forward(x, weight):
        return torch.einsum("nchw,oc->nohw", x, weight[..., 0, 0])

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass


def test_a_function_with_a_separate_context_keeps_its_first_parameter():
    assert check(Pointwise.apply, only={"kernel": 1}).passed


def test_a_tensor_is_given_as_out():
    assert convref.check(lambda x, out: torch.neg(x, out=out), op="negate", arrays="torch").passed


def test_forgetting_arrays_gets_a_hint():
    assert "--arrays torch" in check(functional.conv2d).hints[0]
