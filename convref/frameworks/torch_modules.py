"""PyTorch's convolution modules, read through their attributes."""

from typing import Any

from ..geometry import Shape
from ..options import freeze, per_axis

CONVOLUTIONS = "torch.nn.modules.conv"
PADDING_MODES = {"zeros": "zeros", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def from_torch(module: Any) -> dict[str, Any]:
    """Return the options for a `Conv1d` to `Conv3d` or a `ConvTranspose1d` to `ConvTranspose3d`.

    Lazy modules and subclasses are read too. A subclass that replaces the forward pass is
    refused, since its attributes no longer say what it computes. Hooks are not looked at.
    """
    _check_plain_convolution(module)
    options = {
        "stride": _per_axis(module, "stride", minimum=1),
        "padding": _padding(module),
        "dilation": _per_axis(module, "dilation", minimum=1),
        "groups": module.groups,
    }
    if module.padding_mode not in PADDING_MODES:
        raise ValueError(f"padding_mode={module.padding_mode!r} is not one of PyTorch's")
    options["padding_mode"] = PADDING_MODES[module.padding_mode]
    if module.transposed:
        options["output_padding"] = _per_axis(module, "output_padding", minimum=0)
    return options


def _check_plain_convolution(module: Any) -> None:
    name = type(module).__name__
    if not any(base.__module__ == CONVOLUTIONS for base in type(module).__mro__):
        raise TypeError(
            f"from_torch takes a Conv1d to Conv3d of torch.nn, or a transpose of one, not a {name}"
        )
    for method in ("forward", "_output_padding" if module.transposed else "_conv_forward"):
        if getattr(getattr(module, method), "__module__", None) != CONVOLUTIONS:
            raise TypeError(
                f"{name} replaces {method}, so its attributes may not say what it computes; "
                "read that method and write the options out"
            )


def _per_axis(module: Any, name: str, minimum: int) -> Shape:
    value = freeze(name, getattr(module, name))
    if isinstance(value, tuple) and len(value) == 1:
        (value,) = value  # PyTorch repeats a lone entry for every axis
    return per_axis(name, value, len(module.kernel_size), minimum)


def _padding(module: Any) -> Any:
    if module.padding_mode != "zeros":
        # What the forward pass hands to `pad`: before and after, from the last axis to the first.
        counts = module._reversed_padding_repeated_twice
        return tuple(zip(counts[::2], counts[1::2]))[::-1]
    if isinstance(module.padding, str):
        return module.padding  # PyTorch's "same" is ours at stride 1, the only stride it allows
    return _per_axis(module, "padding", minimum=0)
