"""What all expectations share: the two reference backends, and operands as kernels see them."""

from functools import cache
from typing import Any

from ...arrays import Arrays
from ...dtypes import Array, DType, compute_dtype
from ...registry import get_backend

ARRAYS = Arrays()


@cache
def reference(name: str) -> Any:
    """Return `naive` or `numpy`. The type is open because naive has `*_entry` methods."""
    return get_backend(name)


def kernel_values(**values: Any) -> tuple[list[Array], DType]:
    """Return the operands that are not None, rounded as kernels get them; and the result dtype."""
    operands = [ARRAYS.operand(name, value) for name, value in values.items() if value is not None]
    dtype = ARRAYS.result_dtype(*operands)
    return [ARRAYS.contiguous(each.array, compute_dtype(dtype)) for each in operands], dtype
