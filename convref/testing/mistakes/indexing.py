"""Indexing: a tap meets the wrong cell."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...dtypes import Array
from .correct import add_bias, convolve, describe, gather, multiply, pad, spatial_axes
from .mistake import mistake


@mistake("the kernel is flipped")
def flipped_kernel(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Signal processing flips the kernel, and so does `scipy.signal.convolve`. Deep learning does
    not: tap `t` meets the cell `t` after the window's start. A symmetric kernel hides the
    difference, and so does training. Use a correlation, or flip the kernel back.
    """
    return convolve(x, np.flip(w, spatial_axes(w)), bias, **options)


@mistake("the kernel's taps are read in column-major order")
def transposed_kernel(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """The tap at row `i` and column `j` is at offset `i * width + j`. Here it is looked up at
    `j * height + i`. A kernel with one row or one column cannot show that. Number the taps in the
    same order in the columns and in the filters.
    """
    by_tap = w.reshape(*w.shape[:2], -1)
    return convolve(x, by_tap.reshape(w.shape, order="F"), bias, **options)


@mistake("the dilation is left out of the taps' offsets")
def dilation_ignored(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """The output has the right shape, because its formula knows the dilation. The loop that reads
    the input does not. Tap `t` at position `p` reads the cell `p * stride + t * dilation`.
    """
    g = describe(x, w, options)
    reader = replace(g, dilation=(1,) * g.ndim)
    y = multiply(gather(pad(x, g), reader), w, reader)
    return add_bias(y[:, :, *map(slice, g.output_size)], bias)


@mistake("the strides are applied to the wrong axes")
def strides_swapped(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """One side means `(height, width)` and the other `(x, y)`. Nothing shows while both strides
    are equal. Keep every per-axis option in the order of the array's axes.
    """
    g = describe(x, w, options)
    return convolve(x, w, bias, **options | {"stride": g.stride[::-1]})


@mistake("strided windows are aligned with the input's end")
def windows_start_late(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """A stride that does not divide the input leaves some cells unread. They belong at the end,
    and the first window starts at cell zero. Counting back from the last window leaves them at the
    start. Subsample with `[::stride]`.
    """
    g = describe(x, w, options)
    dense = convolve(x, w, bias, **options | {"stride": 1, "padding": g.padding})
    kept = [slice((size - 1) % step, None, step) for size, step in zip(dense.shape[2:], g.stride)]
    return dense[:, :, *kept]


@mistake("the output size is rounded up")
def output_size_rounded_up(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Only whole windows count: there are `(padded - window) // stride + 1`. Rounding up, as some
    pooling layers do, adds a window that hangs over the end. Round down.
    """
    g = describe(x, w, options)
    padding = [(before, after + step - 1) for (before, after), step in zip(g.padding, g.stride)]
    return convolve(x, w, bias, **options | {"padding": padding})


@mistake("the shortcut for a 1×1 kernel ignores the stride")
def pointwise_ignores_stride(
    x: Array, w: Array, bias: Array | None = None, **options: Any
) -> Array:
    """A 1×1 convolution is a plain matrix product with x only if it has no padding and a stride of
    one. This shortcut tests the first and forgets the second. Guard a fast path with every
    condition that it assumes.
    """
    g = describe(x, w, options)
    if max(g.kernel_size) == 1 and g.padded_size == g.input_size:
        return add_bias(multiply(x[:, :, *map(slice, g.output_size)], w, g), bias)
    return convolve(x, w, bias, **options)
