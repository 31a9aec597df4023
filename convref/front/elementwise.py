"""The front end of the operations that keep their operands' shape: activations and arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..dtypes import compute_dtype
from ..geometry import Shape
from .arrays import Arrays, check_size
from .options import freeze

EVERY_ENTRY = object()  # in place of an axis, for operations that have none


@np.errstate(all="ignore")
def apply(
    arrays: Arrays,
    kernel: Callable[..., Any],
    values: dict[str, Any],
    out: Any,
    *,
    broadcast: bool = False,
    axis: Any = EVERY_ENTRY,
) -> Any:
    """Call a kernel on arrays of one shape and dtype, with `axis`, if any, moved last."""
    xp = arrays.xp
    operands = [arrays.operand(name, value) for name, value in values.items()]
    inputs = [operand.array for operand in operands]
    shape = _common_shape(dict(zip(values, (array.shape for array in inputs))), broadcast)
    dtype = arrays.result_dtype(*operands)
    compute = compute_dtype(dtype)
    check_size("the result", shape, compute)
    axis = None if axis is EVERY_ENTRY else _check_axis(axis, shape)
    if out is not None:
        arrays.check_out("out", out, shape, dtype)

    if 0 in shape:
        result = xp.zeros(shape, compute)
    elif axis is not None:
        rows = [arrays.contiguous(array.swapaxes(axis, -1), compute) for array in inputs]
        result = kernel(*rows).swapaxes(axis, -1)
    else:
        kernel_shape = shape or (1,)
        inputs = [arrays.contiguous(array, compute) for array in inputs]
        inputs = [
            a if a.shape == kernel_shape else xp.broadcast_to(a, kernel_shape) for a in inputs
        ]
        result = kernel(*inputs).reshape(shape)
    return arrays.deliver(result, dtype, out)


def _common_shape(shapes: dict[str, Shape], broadcast: bool) -> Shape:
    first, *others = shapes.values()
    if all(shape == first for shape in others):
        return first
    found = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
    if not broadcast:
        raise ValueError(f"{found}, but they must be equal")
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise ValueError(f"{found}, which do not broadcast") from None


def _check_axis(axis: Any, shape: Shape) -> int:
    index = freeze("axis", axis)
    if not isinstance(index, int):
        raise TypeError(f"axis={axis!r} must be one integer")
    if not -len(shape) <= index < len(shape):
        raise ValueError(f"axis={axis!r} is out of range for shape {shape}")
    return index
