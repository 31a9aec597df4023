"""Memory: whose array it is, and how it lies."""

from typing import Any

import numpy as np

from ...dtypes import Array
from .correct import Triple, convolve, gradient, spatial_axes
from .mistake import mistake
from .state import remember

_results: dict[Any, Array] = {}


@mistake("the input's memory is read as if it were in C order")
def strides_ignored(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """A pointer and a shape do not describe an array: a transposed view has the same bytes in
    another order. Honour the strides, or call `numpy.ascontiguousarray` first.
    """
    return convolve(x.ravel(order="K").reshape(x.shape), w, bias, **options)


@mistake("the caller's weights are overwritten", nameable=False, widen=False)
def weights_packed_in_place(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Packing the weights into the kernel's order, in their own buffer, saves a copy. The result
    is right, and the caller's weights are scrambled for the next call. Pack into scratch memory.
    """
    w[...] = np.moveaxis(w, 0, -1).reshape(w.shape)
    packed = w.reshape(*w.shape[1:], len(w))
    return convolve(x, np.moveaxis(packed, -1, 0), bias, **options)


@mistake("each call returns the same buffer", nameable=False, widen=False)
def result_buffer_reused(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """A test that compares at once sees the right values. A caller who keeps the result sees it
    change at the next call. Return fresh memory, or let the caller pass `out=`.
    """
    y = convolve(x, w, bias, **options)
    buffer: Array = remember(_results, (y.shape, y.dtype), y)
    buffer[...] = y
    return buffer


@mistake(
    "the upstream gradient is used as scratch", op="convolve_gradient", nameable=False, widen=False
)
def upstream_gradient_overwritten(x: Array, w: Array, dy: Array, **options: Any) -> Triple:
    """Summing dy in place looks harmless, since this layer is done with it. But a skip connection
    hands the same dy to two layers. Treat every input as read-only.
    """
    dx, dw, _ = gradient(x, w, dy, **options)
    for sample in dy[1:]:
        dy[0] += sample
    return dx, dw, dy[:1].sum(axis=(0, *spatial_axes(dy)))
