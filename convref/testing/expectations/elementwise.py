"""Expectations for the activations, their gradients and arithmetic, on operands of any size."""

from math import prod
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from ...dtypes import Array, DType, compute_dtype
from .bounds import ELEMENTWISE_BOUNDS, allowed_error
from .expectation import BLOCK, Expectation, NaiveWork, blocks
from .oracle import kernel_values, reference
from .sampling import DEFAULT_BUDGET, sample_indices

ROW_OPERATIONS = ("softmax", "softmax_gradient")
VALUE_COST = 4  # naive's work for one value, counted in terms


def operand_names(operation: str) -> tuple[str, ...]:
    """Return the names of an elementwise operation's array arguments."""
    if operation not in ELEMENTWISE_BOUNDS:
        raise ValueError(f"operation={operation!r} is not one of {', '.join(ELEMENTWISE_BOUNDS)}")
    if operation in ("add", "multiply"):
        return ("a", "b")
    return ("y", "dy") if operation.endswith("_gradient") else ("x",)


@np.errstate(all="ignore")
def expect_elementwise(
    operation: str,
    *operands: ArrayLike,
    axis: int = -1,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
) -> Expectation:
    """Work out what the `Backend` method named `operation` should return.

    >>> expect_elementwise("softmax_gradient", [0.25, 0.75], [1, 0]).values
    array([ 0.1875, -0.1875])

    Args:
        operation: `"relu"`, `"tanh"`, `"sigmoid"` or `"softmax"`, each also with `"_gradient"`;
            or `"add"`, `"multiply"` or `"negate"`.
        operands: The method's array arguments.
        axis: The axis of softmax and its gradient.
        budget: About how many terms `naive` may sum. A larger job is sampled, corners first.
        seed: Chooses the sample.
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
    count, width = prod(shape[:-1]), max(shape[-1], 1)
    rows = [array.reshape(count, shape[-1]) for array in arrays]

    indices = sample_indices(shape[:-1], max(budget // (VALUE_COST * width), 1), seed)
    by_naive = len(indices) == count
    sample = (
        np.arange(count) if by_naive else np.ravel_multi_index(tuple(zip(*indices)), shape[:-1])
    )
    start = perf_counter()
    naive = getattr(reference("naive"), operation)(*_wide(rows, sample))
    work = NaiveWork(naive.size, perf_counter() - start, 1.0 if by_naive else len(sample) / count)

    exact = ELEMENTWISE_BOUNDS[operation] is None
    values = np.empty(rows[0].shape, dtype if exact else np.float64)
    allowed = np.zeros(rows[0].shape, compute_dtype(dtype))
    for block in blocks(count if values.size else 0, max(BLOCK // width, 1)):
        wide = _wide(rows, block)
        values[block] = naive[block] if by_naive else getattr(reference("numpy"), operation)(*wide)
        allowed[block] = _allowed(operation, values[block], wide, dtype, by_naive)
    values[sample] = naive

    def restore(array: Array) -> Array:
        array = array.reshape(shape)
        return np.asarray(np.moveaxis(array, -1, axis) if by_rows else array[..., 0], order="C")

    name = "dx" if operation.endswith("_gradient") else "y"
    return Expectation(name, restore(values), restore(allowed), dtype, work)


def _wide(rows: list[Array], chosen: Array | slice) -> list[Array]:
    return [array[chosen].astype(np.float64) for array in rows]


def _allowed(
    operation: str, values: Array, operands: list[Array], dtype: DType, by_naive: bool
) -> Array:
    bound = ELEMENTWISE_BOUNDS[operation]
    if bound is None:  # exact, but a subnormal result may be flushed to zero
        size = np.abs(values)
        return np.where(size < np.finfo(compute_dtype(dtype)).tiny, size, 0)
    allowed = allowed_error(bound(values, *operands), values, dtype, by_naive=by_naive)
    return np.where(np.isfinite(values), allowed, 0)
