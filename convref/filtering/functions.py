"""`apply_filter` and `gaussian_filter`."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backend import Backend
from ..dtypes import Array, DType, Operand, as_operand, compute_dtype, promote
from ..front.arrays import Arrays, check_size
from ..geometry import Shape
from . import arguments, lazy
from .blocks import Border
from .job import Job
from .kernels import Kernel
from .separable import passes

# With fewer terms in all the sums, looking for a kernel's factors costs more than it saves.
FEWEST_TERMS = 2**22


@np.errstate(all="ignore")
def apply_filter(
    data: ArrayLike,
    kernel: ArrayLike,
    *,
    axes: int | Sequence[int] | None = None,
    padding_mode: str = "symmetric",
    cval: complex = 0.0,
    extent: str = "same",
    flip: bool = False,
    nan_policy: str = "propagate",
    out: Array | None = None,
    backend: str | Backend | None = None,
) -> Array:
    """Slide a kernel over some axes of an array, as `scipy.ndimage.correlate` does.

    >>> apply_filter([1, 2, 3, 4], [1, 0, -1], backend="numpy")
    array([-1., -2., -2., -1.])

    Args:
        data: A signal, a photo such as `(height, width, 3)`, or any other array, real or complex.
        kernel: The weights. Along an axis with `k` of them, number `k // 2` is the centre.
        axes: The axis of `data` for each axis of `kernel`. The default is the leading ones.
        padding_mode: `"symmetric"`, `"reflect"`, `"edge"`, `"wrap"`, `"zeros"` or `"constant"`.
        cval: The value of a `"constant"` border.
        extent: `"same"` keeps the shape. `"valid"` keeps only the windows that lie inside the
            data, and `"full"` has every window that touches it.
        flip: Reverse the kernel about its centre, as `scipy.ndimage.convolve` does. A complex
            kernel is conjugated unless it is flipped.
        nan_policy: `"propagate"` gives NaN for a window that holds one. `"omit"` leaves NaNs and
            masked cells out, and scales the other weights up to the kernel's sum.
        out: An array of the result's shape and dtype to write into and return. It may be `data`.
        backend: A backend or its name. The default is that of `get_backend`.

    Returns:
        A new NumPy array, or a lazy Dask array for Dask data. Float data keeps its precision. Other
        data gives what `convolve` would: float64, unless the kernel is an array of narrower floats.
    """
    omit = arguments.omits(nan_policy)
    values = _data_operand(data, omit)
    weights = as_operand("kernel", kernel, allow_complex=True)
    shape = values.array.shape
    dtype = _result_dtype(values, weights)
    taps = _align(weights.array, arguments.kernel_axes(axes, shape, weights.array.shape), shape)
    pads = arguments.pads_for(extent, shape, taps.shape)
    if flip:
        taps = np.flip(taps)
        pads = tuple((after, before) for before, after in pads)
    elif taps.dtype.kind == "c":
        taps = taps.conj()
    border = arguments.border_for(pads, padding_mode, cval, values.array.dtype)
    _check_size(values.array, border, dtype)

    def factors(part: Array) -> list[Array]:
        copy = np.array(part, _real_compute_dtype(dtype), order="C")  # `out` may overlap the kernel
        return passes(copy) if prod(shape) * copy.size >= FEWEST_TERMS else [copy]

    imaginary = factors(taps.imag) if taps.dtype.kind == "c" else None
    parts = Kernel(factors(taps.real), imaginary)
    if omit:
        arguments.check_sum(taps)
    be = arguments.backend_for(backend, lazy.is_lazy(data))
    return _run(Job(be, parts, dtype, omit), values.array, border, out)


@np.errstate(all="ignore")
def gaussian_filter(
    data: ArrayLike,
    sigma: float | Sequence[float],
    *,
    axes: int | Sequence[int] | None = None,
    truncate: float = 4.0,
    padding_mode: str = "symmetric",
    cval: complex = 0.0,
    nan_policy: str = "propagate",
    out: Array | None = None,
    backend: str | Backend | None = None,
) -> Array:
    """Blur an array, as `scipy.ndimage.gaussian_filter` does.

    >>> gaussian_filter([0, 0, 100, 0, 0], sigma=1, backend="numpy").round(1)
    array([ 5.8, 24.2, 39.9, 24.2,  5.8])

    The keywords from `padding_mode` on are those of [`apply_filter`][convref.apply_filter].

    Args:
        data: Any array, real or complex.
        sigma: The Gaussian's standard deviation in cells: one for all of `axes`, or one for each.
            A sigma of 0 leaves its axis as it is.
        axes: The axes to blur. The default is all of them, so pass `(0, 1)` for a colour photo.
        truncate: The kernel ends this many sigmas from its centre.

    Returns:
        An array of the data's shape. Float data keeps its dtype, and other data gives float64.
    """
    omit = arguments.omits(nan_policy)
    values = _data_operand(data, omit)
    shape = values.array.shape
    dtype = promote(values.array.dtype)
    sigmas = arguments.sigmas_for(sigma, axes, shape)
    radii = arguments.radii_for(sigmas, truncate)
    pads = tuple((radius, radius) for radius in radii)
    border = arguments.border_for(pads, padding_mode, cval, values.array.dtype)
    _check_size(values.array, border, dtype)

    blurred_axes = [axis for axis, radius in enumerate(radii) if radius] or [0]
    factors = []
    for axis in blurred_axes:
        bell = _bell(sigmas[axis], radii[axis]).astype(_real_compute_dtype(dtype))
        factors.append(_align(bell, (axis,), shape))
    be = arguments.backend_for(backend, lazy.is_lazy(data))

    # A block of a volume would be mostly border. So a step blurs at most two axes, if the result
    # can hold what lies between steps. A constant border stays as it is, since each bell sums to 1.
    result = values.array
    has_steps = not omit and dtype == compute_dtype(dtype)
    while has_steps and len(factors) > 2:
        step = Kernel([factors.pop(0)])
        result = _run(Job(be, step, dtype, omit), result, _border_of(step, border), out)
        out = None if lazy.is_lazy(result) else result
    step = Kernel(factors)
    return _run(Job(be, step, dtype, omit), result, _border_of(step, border), out)


def _border_of(kernel: Kernel, border: Border) -> Border:
    return border.only_where([taps > 1 for taps in kernel.shape])


@lru_cache(maxsize=16)
def _bell(sigma: float, radius: int) -> Array:
    """Return a Gaussian at the whole numbers up to a radius, scaled to a sum of 1."""
    if not radius:
        return np.ones(1)
    heights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    bell: Array = heights / heights.sum()
    return bell


def _check_size(data: Any, border: Border, dtype: DType) -> None:
    """Refuse what no machine could hold. Of a Dask array, only a chunk is ever held."""
    shape = data.chunksize if lazy.is_lazy(data) else data.shape
    check_size("the padded data", border.padded(shape), compute_dtype(dtype))


def _run(job: Job, data: Any, border: Border, out: Array | None) -> Array:
    if lazy.is_lazy(data):
        if out is not None:
            raise TypeError("out= cannot take a lazy result; pass the result to dask.array.store")
        result: Array = lazy.filter_lazily(job, data, border)
        return result
    if out is not None:
        # A FITS file is big-endian, so `out` may have either byte order.
        is_swapped = isinstance(out, np.ndarray) and not out.dtype.isnative
        dtype = job.dtype.newbyteorder() if is_swapped else job.dtype
        Arrays().check_out("out", out, job.result_shape(data.shape, border), dtype)
    return job.run(data, border, out)


def _data_operand(data: Any, omit: bool) -> Operand:
    """Return the data as an array. A Dask array stays lazy, and a masked one keeps its mask."""
    if lazy.is_lazy(data):
        array = lazy.as_dask_array(data)
        _data_operand(lazy.empty_chunk(array), omit)  # refuse now what each chunk would be
        return Operand(array, weak=False)
    if hasattr(data, "__array__"):
        data = np.asanyarray(data)  # astropy's CCDData, for one, gives a masked array
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        arguments.check_unmasked(data, omit)
        as_operand("data", np.asarray(data), allow_complex=True)
        return Operand(data, weak=False)
    return as_operand("data", data, allow_complex=True)


def _result_dtype(data: Operand, kernel: Operand) -> DType:
    """Float data keeps its precision: a kernel such as `np.ones(5) / 5` is float64 by chance."""
    if data.array.dtype.kind in "fc" and not data.weak:
        dtype = promote(data.array.dtype)
    else:
        dtype = promote(*[each.array.dtype for each in (data, kernel) if not each.weak])
    is_complex = "c" in (data.array.dtype.kind, kernel.array.dtype.kind)
    return np.result_type(dtype, np.complex64) if is_complex else dtype


def _real_compute_dtype(dtype: DType) -> DType:
    return np.finfo(compute_dtype(dtype)).dtype


def _align(kernel: Array, axes: Shape, shape: Shape) -> Array:
    """Return the kernel with an axis for each of the data's. Unfiltered axes get one tap."""
    lengths = [1] * len(shape)
    for axis, length in zip(axes, kernel.shape):
        lengths[axis] = length
    in_order = sorted(range(kernel.ndim), key=lambda index: axes[index])
    return kernel.transpose(in_order).reshape(lengths)
