"""from_torch, and the PyTorch call that explain prints, against PyTorch itself."""

from functools import wraps

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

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
        parametrizations.weight_norm(nn.Conv2d(4, 6, 3)),
        parametrizations.orthogonal(nn.Conv2d(4, 6, 3)),
        parametrizations.spectral_norm(nn.Conv2d(4, 6, 3)).eval(),
    ],
    ids=lambda module: type(module).__name__,
)
def test_relatives(module):
    assert_reproduced(module, 6, 5)
    assert_reproduced(module, 6, 5)  # a lazy module now has another class


def test_a_backward_hook_and_compilation_change_nothing():
    module = nn.Conv2d(4, 6, 3)
    module.compile(backend="eager")
    assert_reproduced(module, 6, 5)
    module = nn.Conv2d(4, 6, 3)
    module.register_full_backward_hook(lambda *arguments: None)
    assert_reproduced(module, 6, 5)


@pytest.mark.parametrize("where", ["subclass", "instance", "next class"])
@pytest.mark.parametrize(
    ("base", "method"),
    [
        *((nn.Conv2d, name) for name in ("__call__", "_call_impl", "forward", "_conv_forward")),
        (nn.ConvTranspose2d, "_output_padding"),
        (nn.LazyConv2d, "initialize_parameters"),
    ],
)
def test_a_replaced_method_is_refused(base, method, where):
    disguised = wraps(getattr(base, method))(lambda *arguments: None)
    subclass = type("Padded", (base,), {method: disguised})
    module = {"subclass": subclass, "instance": base, "next class": nn.LazyConv2d}[where](1, 1, 3)
    if where == "instance":
        setattr(module, method, disguised)
    if where == "next class":
        module.cls_to_become = subclass
    with pytest.raises(TypeError, match=f"replaces {method}"):
        from_torch(module)


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize(
    ("add", "remove"),
    [
        (nn.utils.weight_norm, nn.utils.remove_weight_norm),
        (nn.utils.spectral_norm, nn.utils.remove_spectral_norm),
        (lambda m: prune.l1_unstructured(m, "bias", 0.5), lambda m: prune.remove(m, "bias")),
    ],
)
def test_a_hook_that_makes_weights_is_refused_until_it_is_removed(add, remove):
    module = add(nn.Conv2d(4, 6, 3))
    with pytest.raises(ValueError, match=r"has the forward hook (WeightNorm|SpectralNorm|L1)"):
        from_torch(module)
    remove(module)
    assert_reproduced(module, 6, 5)


@pytest.mark.parametrize("make", [nn.Conv2d, nn.LazyConv2d])
@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook"])
@pytest.mark.parametrize("is_global", [False, True])
def test_any_forward_hook_is_refused(make, kind, is_global):
    module = make(1, 1, 3)
    owner, prefix = (nn.modules.module, "register_module_") if is_global else (module, "register_")
    handle = getattr(owner, prefix + kind)(lambda *arguments: 0)
    with handle, pytest.raises(ValueError, match="has the forward hook <lambda>"):
        from_torch(module)


@pytest.mark.parametrize(
    "module",
    [
        parametrizations.spectral_norm(nn.Conv2d(4, 6, 3)),
        parametrize.register_parametrization(nn.Conv2d(4, 6, 3), "weight", nn.Dropout()),
    ],
)
def test_weights_that_change_at_each_reading_are_refused(module):
    with pytest.raises(ValueError, match=r"call module\.eval"):
        from_torch(module)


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
