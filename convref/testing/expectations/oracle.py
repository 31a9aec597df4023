"""What all expectations share: the `naive` backend, and operands as kernels see them."""

from functools import cache
from typing import Any

from ...arrays import Arrays
from ...dtypes import Array, DType, compute_dtype
from ...registry import get_backend

ARRAYS = Arrays()


@cache
def naive() -> Any:
    """Return the `naive` backend. The type is open because it has `*_entry` methods."""
    return get_backend("naive", threads=1)


def untracked(value: Any) -> Any:
    """Return a PyTorch tensor's values, wherever it lies and whether or not it needs a gradient."""
    return value.numpy(force=True) if hasattr(value, "requires_grad") else value


def kernel_values(**values: Any) -> tuple[list[Array], DType]:
    """Return the operands that are not None, rounded as kernels get them; and the result dtype."""
    given = {name: untracked(value) for name, value in values.items() if value is not None}
    operands = [ARRAYS.operand(name, value) for name, value in given.items()]
    dtype = ARRAYS.result_dtype(*operands)
    return [ARRAYS.contiguous(each.array, compute_dtype(dtype)) for each in operands], dtype
