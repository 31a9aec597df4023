"""The front of every convolution: check and normalise once, call a kernel, restore the layout."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .arrays import Arrays, check_size
from .borders import add_border, fold_border
from .dtypes import DType, Operand, compute_dtype
from .geometry import Geometry, Shape
from .options import FrozenOptions, PerAxis
from .plan import Plan, plan_convolution, plan_transpose

if TYPE_CHECKING:
    from .backend import Backend

GRADIENT_NAMES = ("x", "w", "bias")

# The forward pass with its weights and bias bound: (x, geometry) -> y.
Kernel = Callable[[Any, Geometry], Any]


class Gradients(NamedTuple):
    """The gradients of a convolution. One that was not asked for is `None`."""

    dx: Any
    dw: Any
    db: Any


def forward(
    arrays: Arrays,
    bind: Callable[[Plan, DType], Kernel],
    x: Operand,
    w: Operand,
    bias: Operand | None,
    options: FrozenOptions,
    out: Any,
) -> Any:
    """Convolve x, with a kernel that `bind` makes for the plan and the compute dtype."""
    plan = plan_convolution(x.array.shape, w.array.shape, options)
    geometry = plan.geometry
    check_bias(bias, geometry.out_channels)
    dtype = arrays.result_dtype(x, w, bias)
    compute = compute_dtype(dtype)
    check_size(*plan.largest, compute)
    if out is not None:
        arrays.check_out("out", out, plan.y_shape, dtype)

    if geometry.is_empty:
        y = _add_bias(arrays, arrays.xp.zeros(geometry.y_shape, compute), bias)
    else:
        y = bind(plan, compute)(_kernel_input(arrays, x, plan, compute), geometry)
    return arrays.deliver(plan.x_order.to_caller(y), dtype, out)


def gradient(
    backend: "Backend",
    arrays: Arrays,
    x: Operand,
    w: Operand,
    dy: Operand,
    options: FrozenOptions,
    wrt: str | Iterable[str],
    out: Any,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Gradients:
    """Compute the gradients that `wrt` names. If `transposed`, those of `transpose`."""
    if transposed:
        plan = plan_transpose(x.array.shape, w.array.shape, options, output_padding)
    else:
        plan = plan_convolution(x.array.shape, w.array.shape, options)
    geometry = plan.geometry
    y_shape = geometry.x_shape if transposed else geometry.y_shape
    check_dy(dy.array.shape, plan.x_order.caller_shape(y_shape), x.array.shape, w.array.shape)
    dtype = arrays.result_dtype(x, w, dy)
    compute = compute_dtype(dtype)
    check_size(*plan.largest, compute)
    shapes = {"x": x.array.shape, "w": w.array.shape, "bias": (y_shape[1],)}
    outs = _gradient_outs(
        arrays, out, {name: shapes[name] for name in wanted_gradients(wrt)}, dtype
    )

    upstream = arrays.contiguous(plan.x_order.to_kernel(dy.array), compute)
    results = {}
    if "w" in outs and not geometry.is_empty:
        if transposed:  # x and dy change places
            dw = backend._weight_gradient(upstream, _as_dy(arrays, x, plan, compute), geometry)
        else:
            inputs = _kernel_input(arrays, x, plan, compute)
            dw = backend._weight_gradient(inputs, upstream, geometry)
        results["w"] = plan.w_order.to_caller(dw)
    if "x" in outs and not geometry.is_empty:
        weights = arrays.contiguous(plan.w_order.to_kernel(w.array), compute)
        if transposed:  # the transpose of a transpose is the convolution itself
            dx = backend._convolve(upstream, weights, None, geometry)
            dx = dx[tuple(map(slice, plan.x_order.kernel_shape(x.array.shape)))]
        else:
            dx = backend._input_gradient(upstream, weights, geometry)
        if plan.border:
            dx = arrays.apply_border(fold_border, dx, plan.border, plan.padding_mode)
        results["x"] = plan.x_order.to_caller(dx)
    if "bias" in outs and upstream.size:
        results["bias"] = backend._bias_gradient(upstream)

    delivered = {}
    for name, target in outs.items():
        # No kernel ran where there were no terms to sum.
        result = results.pop(name) if name in results else arrays.xp.zeros(shapes[name], compute)
        result = arrays.total_gradient(result, x if name == "x" else w)
        delivered[name] = arrays.deliver(result, dtype, target)
    return Gradients(*map(delivered.get, GRADIENT_NAMES))


def transpose(
    backend: "Backend",
    arrays: Arrays,
    x: Operand,
    w: Operand,
    bias: Operand | None,
    options: FrozenOptions,
    output_padding: PerAxis,
    out: Any,
) -> Any:
    """Compute a transposed convolution as the input gradient of the plain one, with x as dy."""
    plan = plan_transpose(x.array.shape, w.array.shape, options, output_padding)
    geometry = plan.geometry
    check_bias(bias, geometry.in_channels)
    dtype = arrays.result_dtype(x, w, bias)
    compute = compute_dtype(dtype)
    check_size("the output", geometry.x_shape, compute)
    check_size(*plan.largest, compute)
    if out is not None:
        arrays.check_out("out", out, plan.x_order.caller_shape(geometry.x_shape), dtype)

    if geometry.is_empty:
        y = arrays.xp.zeros(geometry.x_shape, compute)
    else:
        weights = arrays.contiguous(plan.w_order.to_kernel(w.array), compute)
        y = backend._input_gradient(_as_dy(arrays, x, plan, compute), weights, geometry)
    return arrays.deliver(plan.x_order.to_caller(_add_bias(arrays, y, bias)), dtype, out)


def check_bias(bias: Operand | None, channels: int) -> None:
    """Refuse a bias that is not one value per output channel."""
    if bias is not None and bias.array.shape != (channels,):
        raise ValueError(
            f"bias has shape {bias.array.shape} but needs shape {(channels,)}: "
            "one value per output channel"
        )


def check_dy(dy_shape: Shape, y_shape: Shape, x_shape: Shape, w_shape: Shape) -> None:
    """Refuse a dy that does not have the output's shape."""
    if dy_shape != y_shape:
        raise ValueError(
            f"dy has shape {dy_shape} but the output has shape {y_shape} "
            f"(x has shape {x_shape} and w {w_shape}); pass the forward call's options"
        )


def kernel_weights(
    arrays: Arrays, w: Operand, bias: Operand | None, plan: Plan, dtype: DType
) -> tuple[Any, Any]:
    """Return w and the bias, or None, in the form that kernels take."""
    weights = arrays.contiguous(plan.w_order.to_kernel(w.array), dtype)
    return weights, bias and arrays.contiguous(bias.array, dtype)


def _kernel_input(arrays: Arrays, x: Operand, plan: Plan, dtype: DType) -> Any:
    array = arrays.contiguous(plan.x_order.to_kernel(x.array), dtype)
    if not plan.border:
        return array
    bordered = arrays.apply_border(add_border, array, plan.border, plan.padding_mode)
    return arrays.contiguous(bordered, dtype)


def _as_dy(arrays: Arrays, x: Operand, plan: Plan, dtype: DType) -> Any:
    """Return a transposed convolution's x as the dy of the plain one."""
    dy, shape = _kernel_input(arrays, x, plan, dtype), plan.geometry.y_shape
    if dy.shape != shape:
        # An output_padding of a stride or more makes room for windows that x has no value for.
        dy = arrays.xp.pad(dy, [(0, n - m) for n, m in zip(shape, dy.shape)])
    return arrays.contiguous(dy, dtype)


def _add_bias(arrays: Arrays, y: Any, bias: Operand | None) -> Any:
    if bias is not None:
        # y is fresh, so NumPy may add in place; JAX arrays rebind.
        y += arrays.contiguous(bias.array, y.dtype).reshape(1, y.shape[1], *[1] * (y.ndim - 2))
    return y


def wanted_gradients(wrt: str | Iterable[str]) -> list[Any]:
    """Return the names in `wrt`, or refuse it."""
    names = list(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, str) else [wrt]
    if not all(isinstance(name, str) and name in GRADIENT_NAMES for name in names):
        raise ValueError(f"wrt={wrt!r} must be one or more of {GRADIENT_NAMES}")
    return names


def _gradient_outs(
    arrays: Arrays, out: Any, wanted: dict[str, Shape], dtype: DType
) -> dict[str, Any]:
    """Check a triple of `out` arrays, and return the array or None for each wanted gradient."""
    outs = dict.fromkeys(wanted)
    if out is None:
        return outs
    if not isinstance(out, (tuple, list)) or len(out) != 3:
        raise TypeError("out must be a triple (dx, dw, db) of arrays, with None for any to omit")
    given = {}
    for name, field, target in zip(GRADIENT_NAMES, Gradients._fields, out):
        if target is None:
            continue
        if name not in wanted:
            raise ValueError(f"out has an array for {field}, but wrt does not name {name!r}")
        arrays.check_out(f"out's {field}", target, wanted[name], dtype)
        outs[name] = given[field] = target
    for first, second in combinations(given, 2):
        if np.shares_memory(given[first], given[second]):
            raise ValueError(f"out's {first} and {second} overlap, so one would be lost")
    return outs
