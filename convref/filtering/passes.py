"""A filter of real numbers in blocks, with one pass for each factor of the kernel."""

from collections.abc import Callable
from itertools import product
from math import prod

import numpy as np

from ..backend import Backend
from ..dtypes import Array
from ..geometry import valid_shape
from .blocks import Border, Copy, border_for_later, cut_axes, read_block, read_part
from .separable import joint_shape

# Up to this many values after the last filtered axis are folded into that axis: see
# `convolve_pass`. More of them fill SIMD vectors as an axis of their own.
MAX_FOLDED = 64


def filter_in_passes(
    result: Array,
    data: Array,
    kernels: list[Array],
    border: Border,
    one_pass: Callable[[Array, Array, Border], Array],
    copy: Copy = np.copyto,
) -> None:
    """Fill the result a block at a time, with `one_pass(cells, kernel, border)` for each kernel.

    The cells are contiguous, and have the kernels' dtype.
    """
    kernel_shape = joint_shape(kernels)
    cuts = cut_axes(result.shape, kernel_shape)
    later = border_for_later(border, cuts)
    for block in product(*cuts):
        cells = read_part(data, block, kernel_shape, border, later, kernels[0].dtype, copy)
        rest = later
        for kernel in kernels:
            cells = one_pass(cells, kernel, rest.only_where([taps > 1 for taps in kernel.shape]))
            if rest.value != 0:  # the border that is still to come would have been filtered too
                rest = rest._replace(value=(kernel * rest.value).sum().item())
        result[block] = cells


def convolve_pass(be: Backend, cells: Array, kernel: Array, border: Border) -> Array:
    """Correlate two arrays of one rank by `be.convolve`, without a transpose.

    Axes before the first filtered one become the batch. Those after the last are folded into it:
    in a row of pixels `r g b r g b`, a kernel dilated by 3 meets one colour at a time.
    """
    positions = valid_shape(border.padded(cells.shape), kernel.shape)
    if border.has_cells:
        # Add the border before the channels are folded, so that it repeats whole pixels.
        everything = tuple(slice(0, count) for count in positions)
        cells = read_block(cells, everything, kernel.shape, border, cells.dtype)

    filtered = [axis for axis, size in enumerate(kernel.shape) if size > 1] or [kernel.ndim - 1]
    first = filtered[0]
    last = filtered[-1]
    size = list(cells.shape[first : last + 1])
    kernel_size = list(kernel.shape[first : last + 1])
    dilation = [1] * len(size)
    channels = prod(cells.shape[last + 1 :])
    if channels <= MAX_FOLDED:
        size[-1] *= channels
        dilation[-1] = channels
    else:
        size.append(channels)
        kernel_size.append(1)
        dilation.append(1)
    x = cells.reshape(-1, 1, *size)
    w = kernel.reshape(1, 1, *kernel_size)
    return np.asarray(be.convolve(x, w, dilation=dilation)).reshape(positions)
