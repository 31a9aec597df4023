"""The hooks of the small operations."""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

import numpy as np

from convref import Backend, Description
from convref.dtypes import Array, DType
from convref.geometry import Shape

from ..simd import host, peak
from . import elementwise, reductions
from .arrays import CompiledArrays


class NumbaOperations(Backend):
    """All of a backend but its convolution, which a subclass adds."""

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._copies = CompiledArrays(self.threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.threads,), {"name": self.name}  # a pickle names no internals

    def describe(self) -> Description:
        return Description(vector_bits=host.VECTOR_BITS, threads=self.threads)

    def run_at_peak(self) -> int:
        return peak.run_at_peak(self.threads)

    def _arrays(self, *values: object) -> CompiledArrays:
        return self._copies

    def _bias_gradient(self, dy: Array) -> Array:
        return reductions.bias_gradient(dy, self.threads)

    def _elementwise(
        self, operation: str, shapes: tuple[Shape, ...], dtypes: tuple[DType, ...], axis: int
    ) -> Callable[..., None] | None:
        if np.float16 in dtypes and not host.CONVERTS_FLOAT16:
            return None
        return elementwise.plan(operation, shapes, dtypes, axis, self.threads)

    def _by_formula(self, operation: str, *operands: Array) -> Array:
        """Run an abstract kernel as `_elementwise` does. A broadcast view is not copied."""
        stored = [_without_repeats(array) for array in operands]
        result = np.empty(operands[0].shape, operands[0].dtype)
        shapes = tuple(array.shape for array in stored)
        dtypes = (result.dtype,) * (1 + len(stored))
        run = elementwise.plan(operation, shapes, dtypes, -1, self.threads)
        run(result, *stored)
        return result

    _relu = partialmethod(_by_formula, "relu")
    _tanh = partialmethod(_by_formula, "tanh")
    _sigmoid = partialmethod(_by_formula, "sigmoid")
    _softmax = partialmethod(_by_formula, "softmax")
    _relu_gradient = partialmethod(_by_formula, "relu_gradient")
    _tanh_gradient = partialmethod(_by_formula, "tanh_gradient")
    _sigmoid_gradient = partialmethod(_by_formula, "sigmoid_gradient")
    _softmax_gradient = partialmethod(_by_formula, "softmax_gradient")
    _add = partialmethod(_by_formula, "add")
    _multiply = partialmethod(_by_formula, "multiply")
    _negate = partialmethod(_by_formula, "negate")


def _without_repeats(array: Array) -> Array:
    """Undo broadcasting: an axis with a stride of 0 gets a length of 1."""
    box = tuple(slice(1) if stride == 0 else slice(None) for stride in array.strides)
    return array[box]
