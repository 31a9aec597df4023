"""A convolution whose weights are copied and packed once, for many calls."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import convolution
from .arrays import Arrays, check_size
from .convolution import GRADIENT_NAMES, Gradients, Kernel
from .dtypes import Array, DType, Operand
from .options import FrozenOptions
from .plan import Plan, plan_filters

if TYPE_CHECKING:
    from .backend import Backend


class PreparedConvolution:
    """What [`Backend.prepare`][convref.Backend.prepare] returns. Call it with any x.

    Later edits to the arrays that it was made from do not reach it, many threads may call it at
    once, and it can be pickled.
    """

    def __init__(
        self, backend: "Backend", w: ArrayLike, bias: ArrayLike | None, options: FrozenOptions
    ) -> None:
        arrays = backend._arrays(w, bias)
        weights = arrays.operand("w", w)
        self._filters = plan_filters(weights.array.shape, options)
        check_size("w", weights.array.shape, weights.array.dtype)
        self._backend, self._options = backend, options
        self._w = _copy(arrays, weights)
        self._bias = None if bias is None else _copy(arrays, arrays.operand("bias", bias))
        convolution.check_bias(self._bias, self._filters.w_shape[0])
        # The dtype depends on x too, so the weights are packed for each one that comes up.
        self._kernels: dict[DType, Kernel] = {}

    def __repr__(self) -> str:
        operands = {"w": self._w, "bias": self._bias}
        parts = [f"{name} {a.array.dtype}{a.array.shape}" for name, a in operands.items() if a]
        parts += [f"{name}={value!r}" for name, value in self._keywords().items()]
        return f"<convref convolution on {self._backend.name!r}: {', '.join(parts)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the call of `prepare`. Packed weights would suit only this processor."""
        values = [a and (a.array.tolist() if a.weak else a.array) for a in (self._w, self._bias)]
        return partial(self._backend.prepare, **self._keywords()), tuple(values)

    @np.errstate(all="ignore")
    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        """Return what `convolve` returns for this x."""
        arrays = self._backend._arrays(x, self._w.array, self._bias and self._bias.array)
        operand = arrays.operand("x", x)
        y: Array = convolution.forward(
            arrays, self._bind, operand, self._w, self._bias, self._options, out
        )
        return y

    @np.errstate(all="ignore")
    def gradient(
        self,
        x: ArrayLike,
        dy: ArrayLike,
        *,
        wrt: str | Iterable[str] = GRADIENT_NAMES,
        out: tuple[Array | None, Array | None, Array | None] | None = None,
    ) -> Gradients:
        """Return what `convolve_gradient` returns for this x and dy."""
        arrays = self._backend._arrays(x, self._w.array, dy)
        operands = arrays.operand("x", x), self._w, arrays.operand("dy", dy)
        return convolution.gradient(self._backend, arrays, *operands, self._options, wrt, out)

    def _keywords(self) -> dict[str, Any]:
        defaults = FrozenOptions._field_defaults
        return {
            name: each for name, each in self._options._asdict().items() if each != defaults[name]
        }

    def _bind(self, plan: Plan, dtype: DType) -> Kernel:
        kernel = self._kernels.get(dtype)
        if kernel is None:
            arrays = self._backend._arrays(self._w.array, self._bias and self._bias.array)
            w, bias = convolution.kernel_weights(arrays, self._w, self._bias, plan, dtype)
            kernel = self._backend._prepare(w, bias, self._filters.groups)
            if isinstance(w, np.ndarray):  # a JAX array may be a tracer, which dies with its trace
                self._kernels[dtype] = kernel
        return kernel


def _copy(arrays: Arrays, operand: Operand) -> Operand:
    return Operand(arrays.copy(operand.array), operand.weak)
