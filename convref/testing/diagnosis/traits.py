"""The words in which a diagnosis describes a case: traits that it has, and sizes that it measures.

Both are listed with the most informative first, since a diagnosis takes the first that fits.
"""

from math import prod

from ...front.options import parse_padding, per_axis, resolve_padding
from ...geometry import Pads, window_size
from ..cases.case import INTEGER_DATA, PROBE_DATA, Case
from ..cases.features import NON_FINITE_DATA, ODD_BYTES, READ_ONLY
from ..running.suite import Check

MEMORY_WORDS = {
    "fortran": "in Fortran order",
    "channels_last": "channels last in memory",
    "cropped": "crops of larger arrays",
    "broadcast": "broadcast views",
    "strided": "slices with gaps",
    "reversed": "reversed views",
    "unaligned": "unaligned",
    "byte_swapped": "byte-swapped",
}
CONTIGUOUS = ("contiguous", "read_only", *ODD_BYTES)
PRODUCTS = ("input entries", "weights", "output entries", "multiplications")
AXIS_NAMES = ("width", "height", "depth")


def causes(check: Check) -> list[str]:
    """Return the traits that set a check apart from the plainest call. Sizes are not among them."""
    case = check.case
    traits = _convolution_causes(case) if case.is_convolution else _elementwise_causes(case)
    traits |= {
        "the call is prepared": case.prepared,
        f"the dtype is {case.dtype}": case.dtype != "float32",
        "the inputs are not C-contiguous": case.memory not in CONTIGUOUS,
        "the inputs are read-only": case.memory in READ_ONLY,
        f"the inputs are {MEMORY_WORDS.get(case.memory)}": case.memory in MEMORY_WORDS,
        "an input holds NaN or infinity": case.data in NON_FINITE_DATA,
        "the weights hold NaN": case.data == "nan_weights",
        "an input holds infinity": case.data == "infinity",
        "the values are not small integers": case.data not in INTEGER_DATA,
        "the values are tiny": case.data == "small",
        "the values are huge": case.data == "large",
        "the values are of extreme sizes": case.data in ("small", "large", "range"),
        "an input holds zeros": case.data == "zeros",
    }
    return [words for words, holds in traits.items() if holds]


def traits(check: Check) -> list[str]:
    """Return all that is true of a check: its causes, and the defaults that a fault may need."""
    case = check.case
    found = {
        "the dtype is float32": case.dtype == "float32",
        "the values are huge or not finite": case.data in ("large", "range", *NON_FINITE_DATA),
        "an input holds zeros": case.data in ("zeros", "range", *NON_FINITE_DATA, *PROBE_DATA),
    }
    if case.is_convolution:
        shared = [f"{name} = 1" for name in ("stride", "dilation", "groups")]
        found |= {words: words.split()[0] not in case.options for words in shared}
        found |= {
            "padding = 0": not any(map(any, pads_of(case))),
            "there is no bias": case.takes_bias and not case.bias,
            "batch = 1": case.batch == 1,
            "the kernel has one tap": prod(case.kernel) == 1,
        }
    return [*causes(check), *[words for words, holds in found.items() if holds]]


def measures(case: Case) -> dict[str, int]:
    """Return a case's sizes by name."""
    if not case.is_convolution:
        return {
            "row length": case.size[case.axis],
            "rows": prod(case.size) // case.size[case.axis],
            "axes": len(case.size),
            "entries": prod(case.size),
        }
    ndim, output = len(case.size), case.y_shape[2:]
    sizes = {
        "stride": max(per_axis("stride", case.stride, ndim)),
        "dilation": max(per_axis("dilation", case.dilation, ndim)),
        "padding": max(map(max, pads_of(case))),
        "groups": case.groups,
        "batch": case.batch,
        "input channels": case.groups * case.channels,
        "output channels": case.groups * case.filters,
        "input channels per group": case.channels,
        "output channels per group": case.filters,
    }
    for prefix, shape in (("kernel ", case.kernel), ("", case.size), ("output ", output)):
        sizes |= {prefix + name: length for name, length in zip(AXIS_NAMES, reversed(shape))}
    return sizes | {
        "kernel taps": prod(case.kernel),
        "input cells per channel": prod(case.size),
        "output positions": prod(output),
        "terms per sum": case.channels * prod(case.kernel),
        "batch × output positions": case.batch * prod(output),
        "input entries": prod(case.shapes["x"]),
        "weights": prod(case.shapes["w"]),
        "output entries": prod(case.y_shape),
        "multiplications": case.work,
    }


def pads_of(case: Case) -> Pads:
    """Return the cells `(before, after)` each axis, for a named padding too."""
    ndim = len(case.size)
    window = window_size(case.kernel, per_axis("dilation", case.dilation, ndim))
    size = case.y_shape[2:] if case.is_transposed else case.size
    stride = per_axis("stride", case.stride, ndim)
    return resolve_padding(parse_padding(case.padding, ndim), size, window, stride)


def _convolution_causes(case: Case) -> dict[str, bool]:
    options, pads = case.options, pads_of(case)
    return {
        "there is a bias": case.bias,
        "stride > 1": "stride" in options,
        "dilation > 1": "dilation" in options,
        "groups > 1": "groups" in options,
        "output_padding > 0": "output_padding" in options,
        f"padding is {case.padding!r}": isinstance(case.padding, str),
        "padding > 0": any(map(any, pads)),
        "the padding before and after differs": any(before != after for before, after in pads),
        "the stride differs between axes": isinstance(options.get("stride"), tuple),
        "the dilation differs between axes": isinstance(options.get("dilation"), tuple),
        "the padding differs between axes": isinstance(case.padding, tuple) and len(set(pads)) > 1,
        "the border is not zeros": case.padding_mode != "zeros",
        "a layout is given": case.layout is not None,
    }


def _elementwise_causes(case: Case) -> dict[str, bool]:
    return {
        "the axis is not the last": case.axis not in (-1, len(case.size) - 1),
        "an operand is broadcast": any(case.broadcast),
    }
