"""Expectations for the activations, their gradients and arithmetic. `naive` computes them all."""

from math import prod
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from ...dtypes import Array, compute_dtype
from ...front import elementwise
from ...geometry import slices
from .bounds import ELEMENTWISE_BOUNDS, Bound, allowed_error, is_significant
from .expectation import BLOCK, Expectation, NaiveWork
from .oracle import kernel_values, naive

ROW_OPERATIONS = ("softmax", "softmax_gradient")


def operand_names(operation: str) -> tuple[str, ...]:
    """Return the names of an elementwise operation's array arguments."""
    if operation not in ELEMENTWISE_BOUNDS:
        raise ValueError(f"operation={operation!r} is not one of {', '.join(ELEMENTWISE_BOUNDS)}")
    return elementwise.operand_names(operation)


@np.errstate(all="ignore")
def expect_elementwise(operation: str, *operands: ArrayLike, axis: int = -1) -> Expectation:
    """Work out what the `Backend` method named `operation` should return.

    >>> expect_elementwise("softmax_gradient", [0.25, 0.75], [1, 0]).values
    array([ 0.1875, -0.1875])

    Args:
        operation: `"relu"`, `"tanh"`, `"sigmoid"` or `"softmax"`, each also with `"_gradient"`;
            or `"add"`, `"multiply"` or `"negate"`.
        operands: The method's array arguments.
        axis: The axis of softmax and its gradient.
    """
    names = operand_names(operation)
    if len(operands) != len(names):
        raise TypeError(f"{operation} takes {' and '.join(names)}, not {len(operands)} arrays")
    arrays, dtype = kernel_values(**dict(zip(names, operands)))

    # A row is what naive can compute alone: softmax's axis, or else a single value.
    by_rows = operation in ROW_OPERATIONS
    arrays = list(np.broadcast_arrays(*arrays))
    arrays = [np.moveaxis(array, axis, -1) if by_rows else array[..., None] for array in arrays]
    shape = arrays[0].shape
    count, width = prod(shape[:-1]), shape[-1]
    rows = [array.reshape(count, width) for array in arrays]

    make_bound, compute = ELEMENTWISE_BOUNDS[operation], compute_dtype(dtype)
    values = np.empty((count, width), np.float64 if make_bound else dtype)
    allowed, is_zero, seconds = np.zeros((count, width), compute), True, 0.0
    for block in slices(count if width else 0, BLOCK // max(width, 1)):
        wide = [array[block].astype(np.float64) for array in rows]
        start = perf_counter()
        values[block] = getattr(naive(), operation)(*wide)
        seconds += perf_counter() - start
        right = values[block]
        if make_bound:
            bound = make_bound(right, *wide)
            error = allowed_error(bound, right, dtype, by_naive=True)
            allowed[block] = np.where(np.isfinite(right), error, 0)
        else:  # exact, but a subnormal result may be flushed to zero
            bound = Bound(0, np.zeros(1))
            allowed[block] = np.where(abs(right) < np.finfo(compute).tiny, abs(right), 0)
        is_zero = is_zero and not is_significant(bound, right, dtype).any()

    def restore(array: Array) -> Array:
        array = array.reshape(shape)
        return np.asarray(np.moveaxis(array, -1, axis) if by_rows else array[..., 0], order="C")

    name = "dx" if operation.endswith("_gradient") else "y"
    work = NaiveWork(values.size, seconds, 1.0)
    return Expectation(name, restore(values), restore(allowed), dtype, work, is_zero)
