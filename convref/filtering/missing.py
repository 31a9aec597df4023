"""`nan_policy="omit"`: sum the cells that are present, and divide by their share of the kernel.

A window's *share* is the sum of the weights on its present cells, over the sum of all the weights.
"""

import numpy as np

from ..backend import Backend
from ..dtypes import Array
from .blocks import Border
from .kernels import Kernel

NOISE_ROUNDINGS = 512  # that a transform, or weights that cancel, may leave of a sum of zero
SMALL_SHARE = 2.0**-10  # dividing by a smaller one would magnify an underflow
SMALLEST_SAFE_SUM = 2.0**-100  # of float32; a smaller one may have lost terms to underflow


def filter_present(
    be: Backend, kernel: Kernel, cells: Array, is_missing: Array, border: Border
) -> Array:
    """Filter one block. Its missing cells are overwritten with zeros."""
    is_border_missing = np.isnan(border.value)
    if not is_border_missing and not is_missing.any():
        return kernel.filter(be, cells, border)

    np.copyto(cells, 0, where=is_missing)
    sums_border = border._replace(value=0.0) if is_border_missing else border
    sums = kernel.filter(be, cells, sums_border)
    is_present = np.logical_not(is_missing).view(np.uint8)
    has_present_constant = border.mode == "zeros" and not is_border_missing and border.has_cells
    shares_border = border._replace(value=1.0 if has_present_constant else 0.0)
    shares = kernel.filter(be, is_present, shares_border)
    shares /= kernel.total

    least_share = _least_share(be, kernel)
    small = np.flatnonzero(np.abs(shares) <= max(SMALL_SHARE, least_share))
    is_empty = np.abs(shares.flat[small]) <= least_share
    has_underflowed = ~is_empty & (np.abs(sums.flat[small]) < SMALLEST_SAFE_SUM)
    if kernel.dtype == np.float32 and has_underflowed.any():
        wide_cells = cells.astype(np.result_type(cells, np.float64))
        return filter_present(be, kernel.in_float64(), wide_cells, is_missing, border)

    sums /= shares
    sums.flat[small[is_empty]] = np.nan
    return sums


def _least_share(be: Backend, kernel: Kernel) -> float:
    """Return the largest share that rounding could have made out of none."""
    cancellation = kernel.magnitude / abs(kernel.total)
    if be.accuracy == "componentwise" and cancellation == 1:
        return 0
    noise = NOISE_ROUNDINGS * float(np.finfo(kernel.dtype).epsneg) * cancellation
    return min(noise, 0.5)  # a window with nothing missing always counts
