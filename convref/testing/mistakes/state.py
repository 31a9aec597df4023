"""State: the first call is right, and leaves something behind for the second."""

from typing import Any

import numpy as np

from ...dtypes import Array
from .correct import Triple, add_bias, convolve, crop, describe, gather, gradient, multiply, pad
from .mistake import mistake

# Each of these caches holds one entry.
_gradients: dict[Any, Array] = {}
_weights: dict[Any, tuple[Array, Array]] = {}
_plans: dict[Any, Any] = {}
_borders: dict[Any, Array] = {}


def remember(cache: dict[Any, Any], key: Any, value: Any) -> Any:
    """Return the value kept under `key`. On a miss, keep `value` in place of the old entry."""
    if key not in cache:
        cache.clear()
    return cache.setdefault(key, value)


@mistake("the filter gradient is not cleared", op="convolve_gradient", nameable=False)
def filter_gradient_not_cleared(x: Array, w: Array, dy: Array, **options: Any) -> Triple:
    """The accumulator is zero when it is made, and so the first call is right. The second adds to
    the first. Clear it at the start of every call.
    """
    dx, dw, db = gradient(x, w, dy, **options)
    total = remember(_gradients, (dw.shape, dw.dtype), np.zeros_like(dw))
    total += dw
    return dx, total.copy(), db


@mistake("packed weights are cached by the array's identity", nameable=False, widen=False)
def weights_cached_by_identity(
    x: Array, w: Array, bias: Array | None = None, **options: Any
) -> Array:
    """An optimiser updates the weights in place, so the array is the same and its values are not.
    Pack on every call, or make the caller ask for a prepared copy.
    """
    _, packed = remember(_weights, id(w), (w, w.copy()))
    return convolve(x, packed, bias, **options)


@mistake("the plan is cached by shape, without the options", nameable=False)
def plan_cached_by_shape(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Two layers with the same shapes and different strides share one plan. A cache's key must
    hold everything that its value was made from.
    """
    g = remember(_plans, (x.shape, w.shape), describe(x, w, options))
    return add_bias(multiply(gather(pad(x, g), g), w, g), bias)


@mistake("the padding buffer keeps cells from an earlier call", nameable=False)
def stale_border(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """The buffer is zeroed once, and each call writes only the inside. A call with less padding
    and the same padded size writes where the next call's border lies. Clear the border each time.
    """
    g = describe(x, w, options)
    shape = (*x.shape[:2], *g.padded_size)
    padded = remember(_borders, (shape, x.dtype), np.zeros(shape, x.dtype))
    crop(padded, g)[...] = x
    return add_bias(multiply(gather(padded, g), w, g), bias)
