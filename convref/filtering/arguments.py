"""What the filters accept, and the error for each thing that they do not."""

from math import isfinite
from numbers import Complex, Real
from typing import Any

import numpy as np

from ..backend import Backend
from ..dtypes import Array, DType
from ..front.options import PADDING_MODES, freeze
from ..geometry import Pads, Shape
from ..registry import get_backend
from .blocks import Border

FILTER_MODES = (*PADDING_MODES, "constant")
SCIPY_MODES = {"mirror": "reflect", "nearest": "edge"}

# A sum below this share of Σ|w| is what rounding leaves of zero, as in `w - w.mean()` in float32.
ZERO_SUM = 2.0**-20


def omits(nan_policy: Any) -> bool:
    """Return whether missing cells are left out of their windows."""
    if nan_policy not in ("propagate", "omit"):
        raise ValueError(f"nan_policy={nan_policy!r} is not one of propagate, omit")
    return bool(nan_policy == "omit")


def check_unmasked(data: Array, omit: bool) -> None:
    """Refuse a masked array unless its mask is heeded."""
    if hasattr(data, "mask") and not omit:
        cures = "pass nan_policy='omit', or choose its hidden values with .filled()"
        raise TypeError(f"data holds a masked array; {cures}")


def check_sum(kernel: Array) -> None:
    """Refuse a kernel whose remaining weights cannot be scaled up to its sum."""
    wide = kernel.astype(np.complex128 if kernel.dtype.kind == "c" else np.float64)
    total = wide.sum()
    if not np.isfinite(total):
        raise ValueError(f"nan_policy='omit' needs finite weights, but the kernel sums to {total}")
    if abs(total) <= ZERO_SUM * np.abs(wide).sum():
        raise ValueError(
            "nan_policy='omit' scales each window to the kernel's sum, but the kernel sums to "
            "zero; fill the missing cells first"
        )


def kernel_axes(axes: Any, shape: Shape, kernel_shape: Shape) -> Shape:
    """Return the data's axis, counted from 0, for each of the kernel's."""
    shapes = f"data has shape {shape} and kernel {kernel_shape}"
    if not kernel_shape or 0 in kernel_shape:
        raise ValueError(f"kernel needs at least one axis and one weight ({shapes})")
    if len(kernel_shape) > len(shape):
        raise ValueError(f"kernel has more axes than data ({shapes})")
    if axes is None:
        return tuple(range(len(kernel_shape)))
    counted = _counted_axes(axes, len(shape), shapes)
    if len(counted) != len(kernel_shape):
        raise ValueError(f"axes={axes!r} needs one entry for each axis of kernel ({shapes})")
    return counted


def _counted_axes(axes: Any, ndim: int, shapes: str) -> Shape:
    frozen = freeze("axes", axes)
    chosen = frozen if isinstance(frozen, tuple) else (frozen,)
    if not all(isinstance(axis, int) for axis in chosen):
        raise TypeError(f"axes={axes!r} must be an integer or a sequence of integers")
    if not all(-ndim <= axis < ndim for axis in chosen):
        raise ValueError(f"axes={axes!r} is out of range ({shapes})")
    counted = tuple(axis % ndim for axis in chosen)
    if len(set(counted)) < len(counted):
        raise ValueError(f"axes={axes!r} names an axis twice ({shapes})")
    return counted


def sigmas_for(sigma: Any, axes: Any, shape: Shape) -> list[float]:
    """Return a sigma for each of the data's axes. An axis that is not blurred gets 0."""
    if not shape:
        raise ValueError("data needs at least one axis, but it is a single number")
    shapes = f"data has shape {shape}"
    chosen = range(len(shape)) if axes is None else _counted_axes(axes, len(shape), shapes)
    given = list(sigma) if np.iterable(sigma) else [np.asarray(sigma)[()]] * len(chosen)
    if not all(isinstance(each, Real) for each in given):
        raise TypeError(f"sigma={sigma!r} must be a number, or one number for each axis")
    if len(given) != len(chosen):
        raise ValueError(
            f"sigma={sigma!r} needs one entry for each of {len(chosen)} axes ({shapes})"
        )
    if not all(isfinite(each) and each >= 0 for each in given):
        raise ValueError(f"sigma={sigma!r} must be finite and not negative")
    by_axis = dict(zip(chosen, given))
    return [float(by_axis.get(axis, 0)) for axis in range(len(shape))]


def radii_for(sigmas: list[float], truncate: Any) -> Shape:
    """Return the cells from each Gaussian's centre to its end, rounded as in SciPy."""
    if not isinstance(truncate, Real):
        raise TypeError(f"truncate={truncate!r} must be a number of sigmas")
    reaches = [float(truncate) * sigma for sigma in sigmas]
    if truncate < 0 or not all(map(isfinite, reaches)):
        raise ValueError(f"truncate={truncate!r} times sigma must be finite and not negative")
    return tuple(int(reach + 0.5) for reach in reaches)


def pads_for(extent: Any, shape: Shape, kernel_shape: Shape) -> Pads:
    """Return the cells to add before and after each axis."""
    if extent == "same":
        return tuple((size // 2, (size - 1) // 2) for size in kernel_shape)
    if extent == "full":
        return tuple((size - 1, size - 1) for size in kernel_shape)
    if extent != "valid":
        raise ValueError(f"extent={extent!r} is not one of same, valid, full")
    if any(taps > max(size, 1) for taps, size in zip(kernel_shape, shape)):
        raise ValueError(f"extent='valid' leaves no window: {kernel_shape} taps on data {shape}")
    return ((0, 0),) * len(shape)


def border_for(pads: Pads, mode: Any, cval: Any, data_dtype: DType) -> Border:
    """Return the border that a padding mode and its value describe."""
    if not isinstance(mode, str):
        raise TypeError(f"padding_mode={mode!r} must be a string, which holds for every axis")
    if mode not in FILTER_MODES:
        hint = f"; SciPy's {mode!r} is {SCIPY_MODES[mode]!r} here" if mode in SCIPY_MODES else ""
        raise ValueError(f"padding_mode={mode!r} is not one of {', '.join(FILTER_MODES)}{hint}")
    if not isinstance(np.asarray(cval)[()], Complex):
        raise TypeError(f"cval={cval!r} must be a number")
    value = complex(cval)
    if value != 0 and mode != "constant":
        raise ValueError(f"cval={cval!r} needs padding_mode='constant', not {mode!r}")
    if value.imag and data_dtype.kind != "c":
        raise TypeError(f"cval={cval!r} is complex, but data has dtype {data_dtype}")
    if mode != "constant":
        return Border(pads, mode)
    return Border(pads, "zeros", value if value.imag else value.real)


def backend_for(backend: Any, is_lazy: bool) -> Backend:
    """Return the backend that a name, an instance or `None` stands for."""
    if isinstance(backend, Backend):
        return backend
    if backend is None or isinstance(backend, str):
        return get_backend(backend, threads=1 if is_lazy else None)  # Dask has its own threads
    raise TypeError(f"backend={backend!r} must be a name or an instance of convref.Backend")
