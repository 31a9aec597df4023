"""from_torch, and the PyTorch call that explain prints, against PyTorch itself."""

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import convref
from convref.frameworks import from_torch

be = convref.get_backend("numpy")


def assert_reproduced(module, *size):
    options = from_torch(module)  # before the first call, when a lazy module has no weights
    torch.manual_seed(0)
    x = torch.randn(2, 4, *size, dtype=torch.float64)
    with torch.no_grad():
        expected = module.double()(x).numpy()
        convolve = be.convolve_transpose if module.transposed else be.convolve
        y = convolve(x, module.weight.detach(), module.bias.detach(), **options)
    assert ("output_padding" in options) == module.transposed
    assert_allclose(y, expected, rtol=0, atol=1e-12, strict=True)


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize("padding", ["same", "valid", (2, 0, 1)])
@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_convolutions(ndim, mode, padding):
    named = isinstance(padding, str)
    module = getattr(nn, f"Conv{ndim}d")(
        *(4, 6, (4, 2, 3)[:ndim]),
        stride=1 if named else (2, 1, 3)[:ndim],
        padding=padding if named else padding[:ndim],
        dilation=(1, 3, 2)[:ndim],
        groups=2,
        padding_mode=mode,
    )
    assert_reproduced(module, *(7, 6, 5)[:ndim])


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_transposes(ndim):
    steps = {"stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (1, 2, 1)}
    steps["output_padding"] = (1, 0, 2)
    keywords = {name: values[:ndim] for name, values in steps.items()}
    module = getattr(nn, f"ConvTranspose{ndim}d")(4, 6, 3, groups=2, **keywords)
    assert_reproduced(module, *(4, 3, 5)[:ndim])


class Renamed(nn.Conv2d):
    pass


@pytest.mark.parametrize(
    "module",
    [
        nn.LazyConv2d(6, 3, stride=2, padding=1, padding_mode="circular"),
        nn.LazyConvTranspose2d(6, 3, stride=2),
        Renamed(4, 6, 3, stride=(2,), padding=(1,)),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 6, 3)),
    ],
    ids=lambda module: type(module).__name__,
)
def test_relatives(module):
    assert_reproduced(module, 6, 5)


@pytest.mark.parametrize("method", ["forward", "_conv_forward"])
def test_a_replaced_forward_pass_is_refused(method):
    subclass = type("Padded", (nn.Conv2d,), {method: lambda self, *arguments: None})
    with pytest.raises(TypeError, match=f"Padded replaces {method}"):
        from_torch(subclass(1, 1, 3))


@pytest.mark.parametrize("other", [nn.MaxPool2d(2), nn.Sequential(), nn.Conv2d, None])
def test_other_objects_are_refused(other):
    with pytest.raises(TypeError, match="takes a Conv1d"):
        from_torch(other)


@pytest.mark.parametrize("seed", range(240))
def test_the_explained_call(explained_layer, seed):
    x, w, y, facts = explained_layer(seed)
    call, names = facts.calls["pytorch"], {"x": torch.tensor(x), "w": torch.tensor(w)}
    if call.missing:
        assert facts.padding_mode == "symmetric" or "this wide" in call.missing
        return
    exec(call.code, names)
    assert_array_equal(names["y"].numpy(), y, strict=True)
