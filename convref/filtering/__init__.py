"""`apply_filter`: one kernel over a photo or a signal, with no batch or channel axes to set up."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backend import Backend
from ..dtypes import Array, DType, Operand, as_operand, compute_dtype, promote
from ..front.arrays import check_size
from ..front.options import PADDING_MODES, freeze
from ..geometry import Pads, Shape
from ..registry import get_backend
from .blocks import bordered_shape, cut_into_blocks, read_block
from .separable import passes

# More trailing values than this fill SIMD vectors as an axis of their own, and need no dilation.
MAX_FOLDED = 64

FEWEST_TERMS = 2**22  # in all the sums, to repay looking for a kernel's factors

SCIPY_MODES = {"mirror": "reflect", "nearest": "edge", "constant": "zeros"}


@np.errstate(all="ignore")
def apply_filter(
    data: ArrayLike,
    kernel: ArrayLike,
    *,
    axes: int | Sequence[int] | None = None,
    padding_mode: str = "symmetric",
    extent: str = "same",
    flip: bool = False,
    backend: str | Backend | None = None,
) -> Array:
    """Slide a kernel over some axes of an array, as `scipy.ndimage.correlate` does.

    >>> apply_filter([1, 2, 3, 4], [1, 0, -1], backend="numpy")
    array([-1., -2., -2., -1.])

    Args:
        data: A signal, a photo such as `(height, width, 3)`, or any other array.
        kernel: The weights. Along an axis with `k` of them, number `k // 2` is the centre.
        axes: The axis of `data` for each axis of `kernel`. The default is the leading ones.
        padding_mode: `"symmetric"`, `"reflect"`, `"edge"`, `"wrap"` or `"zeros"`.
        extent: `"same"` keeps the shape. `"valid"` keeps only the windows that lie inside the
            data, and `"full"` has every window that touches it.
        flip: Reverse the kernel about its centre, as `scipy.ndimage.convolve` does.
        backend: A backend or its name. The default is that of `get_backend`.

    Returns:
        A new NumPy array. Float data keeps its dtype. Other data gives what `convolve` would:
        float64, unless the kernel is an array of narrower floats.
    """
    values, weights = as_operand("data", data), as_operand("kernel", kernel)
    shape, dtype = values.array.shape, _result_dtype(values, weights)
    compute = compute_dtype(dtype)
    taps = _align(weights.array, _check_axes(axes, shape, weights.array.shape), len(shape))
    _check_mode(padding_mode)
    be = _choose_backend(backend)

    border = _border(extent, shape, taps.shape)
    if flip:
        taps, border = np.flip(taps), tuple(pair[::-1] for pair in border)
    check_size("the padded data", bordered_shape(shape, border), compute)
    taps = np.ascontiguousarray(taps, compute)
    sizes = [size - count + 1 for size, count in zip(bordered_shape(shape, border), taps.shape)]
    result = np.empty(sizes, dtype)
    kernels = passes(taps) if result.size * taps.size >= FEWEST_TERMS else [taps]
    if not values.array.size:
        result.fill(0)
    elif not be.filter_into(result, values.array, kernels, border, padding_mode):
        for block in cut_into_blocks(result.shape, taps.shape):
            # The border comes before the fold, so that it repeats whole pixels.
            cells = read_block(values.array, block, taps.shape, border, padding_mode, compute)
            for each in kernels if be.accuracy == "componentwise" else [taps]:
                cells = _correlate(be, cells, each)
            result[block] = cells
    return result


def _border(extent: Any, shape: Shape, kernel_shape: Shape) -> Pads:
    if extent == "same":
        return tuple((size // 2, (size - 1) // 2) for size in kernel_shape)
    if extent == "full":
        return tuple((size - 1, size - 1) for size in kernel_shape)
    if extent != "valid":
        raise ValueError(f"extent={extent!r} is not one of same, valid, full")
    if any(taps > max(size, 1) for taps, size in zip(kernel_shape, shape)):
        raise ValueError(f"extent='valid' leaves no window: {kernel_shape} taps on data {shape}")
    return ((0, 0),) * len(shape)


def _correlate(be: Backend, block: Array, taps: Array) -> Array:
    """Correlate two arrays of one rank, without padding and without a transpose.

    Axes before the first filtered one become the batch. Those after the last are folded into it:
    in a row of pixels `r g b r g b`, a kernel dilated by 3 meets one colour at a time.
    """
    filtered = [axis for axis, size in enumerate(taps.shape) if size > 1] or [taps.ndim - 1]
    first, last = filtered[0], filtered[-1]
    size, kernel_size = block.shape[first : last + 1], taps.shape[first : last + 1]
    channels = prod(block.shape[last + 1 :])
    dilation = [1] * len(size)
    if channels <= MAX_FOLDED:
        size, dilation[-1] = (*size[:-1], size[-1] * channels), channels
    else:
        size, kernel_size, dilation = (*size, channels), (*kernel_size, 1), [*dilation, 1]
    x, w = block.reshape(-1, 1, *size), taps.reshape(1, 1, *kernel_size)
    sizes = [size - count + 1 for size, count in zip(block.shape, taps.shape)]
    return np.asarray(be.convolve(x, w, dilation=dilation)).reshape(sizes)


def _result_dtype(data: Operand, kernel: Operand) -> DType:
    """Kernels are float64 by accident, as in `np.ones(5) / 5`: that must not widen a photo."""
    if data.array.dtype.kind == "f" and not data.weak:
        return promote(data.array.dtype)
    return promote(*[each.array.dtype for each in (data, kernel) if not each.weak])


def _align(kernel: Array, axes: Shape, ndim: int) -> Array:
    """Return the kernel with the data's axes, in the data's order: one tap on unfiltered ones."""
    padded = kernel.reshape(*kernel.shape, *[1] * (ndim - kernel.ndim))
    return np.moveaxis(padded, range(kernel.ndim), axes)


def _check_axes(axes: Any, shape: Shape, kernel_shape: Shape) -> Shape:
    """Return the data's axis, counted from 0, for each of the kernel's."""
    shapes = f"data has shape {shape} and kernel {kernel_shape}"
    if not kernel_shape or 0 in kernel_shape:
        raise ValueError(f"kernel needs at least one axis and one weight ({shapes})")
    if len(kernel_shape) > len(shape):
        raise ValueError(f"kernel has more axes than data ({shapes})")
    frozen = freeze("axes", range(len(kernel_shape)) if axes is None else axes)
    chosen = frozen if isinstance(frozen, tuple) else (frozen,)
    if not all(isinstance(axis, int) for axis in chosen):
        raise TypeError(f"axes={axes!r} must be an integer or a sequence of integers")
    if len(chosen) != len(kernel_shape):
        raise ValueError(f"axes={axes!r} needs one entry for each axis of kernel ({shapes})")
    if not all(-len(shape) <= axis < len(shape) for axis in chosen):
        raise ValueError(f"axes={axes!r} is out of range ({shapes})")
    counted = tuple(axis % len(shape) for axis in chosen)
    if len(set(counted)) < len(counted):
        raise ValueError(f"axes={axes!r} names an axis twice ({shapes})")
    return counted


def _check_mode(mode: Any) -> None:
    if not isinstance(mode, str):
        raise TypeError(f"padding_mode={mode!r} must be a string, which holds for every axis")
    if mode not in PADDING_MODES:
        hint = f"; SciPy's {mode!r} is {SCIPY_MODES[mode]!r} here" if mode in SCIPY_MODES else ""
        raise ValueError(f"padding_mode={mode!r} is not one of {', '.join(PADDING_MODES)}{hint}")


def _choose_backend(backend: Any) -> Backend:
    if isinstance(backend, Backend):
        return backend
    if backend is None or isinstance(backend, str):
        return get_backend(backend)
    raise TypeError(f"backend={backend!r} must be a name or an instance of convref.Backend")
