"""One checked call of a filter.

Backends filter only real numbers, with a border of zeros or of repeated cells. A constant border,
complex numbers and missing cells are brought to that here, a block at a time.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ..backend import Backend
from ..dtypes import Array, DType
from ..geometry import Shape, valid_shape
from . import in_place
from .blocks import Block, Border, border_for_later, cut_axes, read_block, read_part
from .passes import convolve_pass, filter_in_passes
from .separable import joint_shape

NOISE_ROUNDINGS = 512  # that a normwise backend may leave where the true sum is zero


class Kernel(NamedTuple):
    """A kernel's two parts. Each is a list: the part itself, or its factors if it is separable."""

    real: list[Array]
    imaginary: list[Array] | None


@dataclass(frozen=True)
class Job:
    """What to do to the data.

    Attributes:
        dtype: That of the result.
        omit: Whether NaNs and masked cells are left out of their windows.
    """

    backend: Backend
    kernel: Kernel
    dtype: DType
    omit: bool

    @property
    def kernel_shape(self) -> Shape:
        return joint_shape(self.kernel.real)

    def result_shape(self, shape: Shape, border: Border) -> Shape:
        """Return the shape of the result for data of this shape."""
        return valid_shape(border.padded(shape), self.kernel_shape)

    @np.errstate(all="ignore")
    def run(self, data: Array, border: Border, out: Array | None = None) -> Array:
        """Return the filtered data, in `out` if that is given."""
        overwrites = False
        if out is None:
            out = np.empty(self.result_shape(data.shape, border), self.dtype)
        elif in_place.is_same_array(out, data):
            overwrites = True
        elif in_place.may_overlap(out, data):
            data = data.copy()
        if not data.size:
            out[...] = border.value * self._kernel_sum if border.value else 0
            return out

        is_plain = not (self.omit or overwrites or self.dtype.kind == "c")
        if is_plain and out.flags.c_contiguous and out.flags.aligned:
            self._filter_real(np.asarray(out), np.asarray(data), self.kernel.real, border)
            return out

        cuts = cut_axes(out.shape, self.kernel_shape)
        # A border of zeros is present, not missing, so it must be there before the mask is made.
        is_counted = self.omit and border.mode == "zeros"
        later = Border.none(data.ndim) if is_counted else border_for_later(border, cuts)
        filter_block = partial(self._filter_block, data, border, later)
        if overwrites:
            in_place.overwrite(out, cuts, filter_block, self.kernel_shape, border.mode)
            return out
        for block in product(*cuts):
            out[block] = filter_block(block)
        return out

    def _filter_block(self, data: Array, border: Border, later: Border, block: Block) -> Array:
        dtype = self._real_dtype
        if data.dtype.kind == "c":
            dtype = np.result_type(dtype, np.complex64)
        cells = read_part(np.asarray(data), block, self.kernel_shape, border, later, dtype)
        if not self.omit:
            return self._filter_complex(cells, later)

        is_missing = np.isnan(cells)
        mask = np.asarray(getattr(data, "mask", False))
        if mask.ndim:
            unmasked = border._replace(value=False)
            is_missing |= read_part(mask, block, self.kernel_shape, unmasked, later, mask.dtype)
        if not is_missing.any():
            return self._filter_complex(cells, later)
        return self._filter_present(cells, is_missing, later)

    def _filter_present(self, cells: Array, is_missing: Array, border: Border) -> Array:
        """Sum the cells that are present, and divide by their share of the kernel's sum."""
        np.copyto(cells, 0, where=is_missing)
        sums = self._filter_complex(cells, border)
        is_present = np.logical_not(is_missing).view(np.uint8)
        shares = self._filter_complex(is_present, border)
        shares /= self._kernel_sum
        sums /= shares
        is_empty = np.abs(shares) <= self._least_share if self._least_share else shares == 0
        if is_empty.any():
            sums[is_empty] = np.nan
        return sums

    def _filter_complex(self, cells: Array, border: Border) -> Array:
        """(a + bi) ⋆ (c + di) = (a ⋆ c - b ⋆ d) + (a ⋆ d + b ⋆ c)i, without the absent parts."""

        def filtered(part: Array, kernels: list[Array]) -> Array:
            result = np.empty(self.result_shape(part.shape, border), self._real_dtype)
            self._filter_real(result, np.ascontiguousarray(part), kernels, border)
            return result

        c, d = self.kernel
        has_b = cells.dtype.kind == "c"
        real = filtered(cells.real, c)
        if d is None and not has_b:
            return real
        result = real.astype(np.result_type(real, np.complex64))
        if has_b:
            result.imag += filtered(cells.imag, c)
        if d is not None:
            result.imag += filtered(cells.real, d)
        if d is not None and has_b:
            result.real -= filtered(cells.imag, d)
        return result

    def _filter_real(
        self, result: Array, data: Array, kernels: list[Array], border: Border
    ) -> None:
        """Fill a contiguous result, by the backend's own filter or else by its `convolve`."""
        if border.value != 0:
            for block in product(*cut_axes(result.shape, self.kernel_shape)):
                cells = read_block(data, block, self.kernel_shape, border, kernels[0].dtype)
                filtered = np.empty(result[block].shape, cells.dtype)
                self._filter_real(filtered, cells, kernels, Border.none(cells.ndim))
                result[block] = filtered
        elif not self.backend.filter_into(result, data, kernels, border.pads, border.mode):
            filter_in_passes(result, data, kernels, border, partial(convolve_pass, self.backend))

    @property
    def _real_dtype(self) -> DType:
        """The dtype in which the backend computes."""
        return self.kernel.real[0].dtype

    @property
    def _least_share(self) -> float:
        """The share of the kernel's sum that cannot be told from none. A transform blurs zeros."""
        if self.backend.accuracy == "componentwise":
            return 0
        return NOISE_ROUNDINGS * float(np.finfo(self._real_dtype).epsneg)

    @cached_property
    def _kernel_sum(self) -> complex:
        def total(factors: list[Array]) -> float:
            return prod(float(factor.sum(dtype=np.float64)) for factor in factors)

        real, imaginary = self.kernel
        return total(real) if imaginary is None else complex(total(real), total(imaginary))
