"""What all expectations share: the `naive` backend, and operands as kernels see them."""

from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, cast

from ...dtypes import Array, DType, compute_dtype
from ...front.arrays import Arrays
from ...front.convolution import CheckedCall
from ...front.options import FrozenOptions
from ...registry import get_backend

ORACLE = "naive"
ARRAYS = Arrays()


class Oracle(Protocol):
    """What the checker needs of `naive` beyond a `Backend`: one entry of each result, in float64.

    Each takes the arguments of the kernel for that result, and then the entry's index.
    """

    output_entry: Callable[..., float]
    input_gradient_entry: Callable[..., float]
    weight_gradient_entry: Callable[..., float]
    bias_gradient_entry: Callable[..., float]


@cache
def naive() -> Oracle:
    """Return the `naive` backend."""
    return cast(Oracle, get_backend(ORACLE, threads=1))


def untracked(value: Any) -> Any:
    """Return a PyTorch tensor's values, wherever it lies and whether or not it needs a gradient."""
    return value.numpy(force=True) if hasattr(value, "requires_grad") else value


def checked_call(options: FrozenOptions, **values: Any) -> CheckedCall:
    """Check a convolution's arguments as a backend would."""
    return CheckedCall(
        ARRAYS, False, options, **{name: untracked(each) for name, each in values.items()}
    )


def kernel_values(**values: Any) -> tuple[list[Array], DType]:
    """Return elementwise operands, rounded as kernels get them; and the result's dtype."""
    operands = [ARRAYS.operand(name, untracked(value)) for name, value in values.items()]
    dtype = ARRAYS.result_dtype(*operands)
    return [ARRAYS.contiguous(each.array, compute_dtype(dtype)) for each in operands], dtype
