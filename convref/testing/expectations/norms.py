"""The normwise bound of each result: the largest of one operand times the sum of the other.

Each has one value for each channel, in the caller's layout. Only non-zero terms count, so a
precision probe is as sharp on a long sum as on a short one.
"""

import numpy as np

from ...dtypes import Array
from ...layouts import AxisOrder
from ...plan import Plan
from .bounds import Bound, norm_bound


def of_output(plan: Plan, x: Array, w: Array, bias: Array | None = None) -> Bound:
    """max|x| · Σ|w| + |bias|, summed over each filter."""
    filters = plan.w_order.to_kernel(w)
    return _bound(x, filters.reshape(len(filters), -1), 1, bias, plan.x_order, axis=1)


def of_input_gradient(
    plan: Plan, copies: int, dy: Array, w: Array, bias: Array | None = None
) -> Bound:
    """max|dy| · Σ|w| + |bias|, summed over the weights that read each channel of x."""
    g = plan.geometry
    grouped = plan.w_order.to_kernel(w).reshape(g.groups, g.group_out_channels, *g.w_shape[1:])
    by_channel = grouped.swapaxes(1, 2).reshape(g.in_channels, -1)
    return _bound(dy, by_channel, copies, bias, plan.x_order, axis=1)


def of_weight_gradient(plan: Plan, x: Array, dy: Array) -> Bound:
    """max|x| · Σ|dy|, summed over each channel of dy."""
    by_channel = plan.x_order.to_kernel(dy).swapaxes(0, 1)
    return _bound(x, by_channel.reshape(len(by_channel), -1), 1, None, plan.w_order, axis=0)


def _bound(
    mixed: Array, rows: Array, copies: int, bias: Array | None, order: AxisOrder, axis: int
) -> Bound:
    largest = max(float(mixed.max(initial=0)), -float(mixed.min(initial=0)))
    scale = copies * largest * np.abs(rows).sum(axis=1, dtype=np.float64)
    scale += 0 if bias is None else np.abs(bias)
    shape = [1] * (len(order.axes) + order.lacks_batch)
    shape[axis] = len(rows)
    terms = copies * int(np.count_nonzero(rows, axis=1).max())
    return norm_bound(terms, order.to_caller(scale.reshape(shape)))
