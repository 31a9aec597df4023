"""Which dtypes are accepted, which one comes back, and which one the kernels compute in."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array of any dtype."""
DType = np.dtype[Any]
"""A NumPy dtype."""

COMPLEX_CODES = "FD"  # NumPy's letters for complex64 and complex128


class Operand(NamedTuple):
    """An argument as an array. A Python number or list is `weak`: it takes the others' dtype."""

    array: Any
    weak: bool


def as_operand(name: str, value: Any, *, allow_complex: bool = False) -> Operand:
    """Return an argument as a NumPy array of numbers, without a copy where possible."""
    if type(value) is np.ndarray:
        array = value
        weak = False
    elif isinstance(value, Operand):
        return value
    else:
        _refuse_mask(name, value)
        weak = isinstance(value, (int, float, list, tuple)) and not isinstance(value, np.generic)
        try:
            converted = np.asanyarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
        _refuse_mask(name, converted)  # an object such as astropy's CCDData shows its mask only now
        array = np.asarray(converted)
    if not (allow_complex and array.dtype.char in COMPLEX_CODES):
        check_dtype(name, array.dtype)
    return Operand(array, weak)


def _refuse_mask(name: str, value: Any) -> None:
    if _has_mask(value):
        raise TypeError(f"{name} holds a masked array; choose its hidden values with .filled()")


def _has_mask(value: Any) -> bool:
    """Look inside lists of arrays too, since `numpy.asarray` would drop their masks silently."""
    if isinstance(value, (list, tuple)) and value and not np.isscalar(value[0]):
        return any(map(_has_mask, value))
    return isinstance(value, np.ndarray) and hasattr(value, "mask")


def check_dtype(name: str, dtype: DType) -> None:
    """Refuse all but bool, integers, float16, float32 and float64."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TypeError(
            f"{name} has dtype {dtype}; convref takes bool, integers, float16, float32 and float64"
        )


@lru_cache(maxsize=256)
def promote(*dtypes: DType) -> DType:
    """Return NumPy's common dtype if that is inexact, else float64, so integers never wrap."""
    common = np.result_type(*dtypes, np.bool_)
    return common if common.kind in "fc" else np.dtype(np.float64)


def compute_dtype(dtype: DType) -> DType:
    """Return the dtype that kernels use for a result: float16 is computed in float32."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)
