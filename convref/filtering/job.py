"""One checked call of a filter. Backends filter only real numbers, with borders of zeros or repeats.

A constant border, complex numbers and missing cells are brought to that, a block at a time.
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
from .blocks import Block, Border, cut_axes, read_part
from .passes import convolve_pass, filter_in_passes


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

    @cached_property
    def kernel_shape(self) -> Shape:
        return np.broadcast_shapes(*[each.shape for each in self.kernel.real])

    def result_shape(self, shape: Shape, border: Border) -> Shape:
        """Return the shape of the result for data of this shape."""
        return valid_shape(border.padded(shape), self.kernel_shape)

    @np.errstate(all="ignore")
    def run(self, data: Array, border: Border, out: Array | None = None) -> Array:
        """Return the filtered data, in `out` if that is given."""
        if out is None:
            out = np.empty(self.result_shape(data.shape, border), self.dtype)
        if not data.size:
            out[...] = border.value * self._kernel_sum if border.value else 0
            return out

        overwrites = in_place.is_same_array(out, data)
        if not overwrites and in_place.may_overlap(out, data):
            data = data.copy()
        is_plain = not (self.omit or overwrites or self.dtype.kind == "c")
        if is_plain and out.flags.c_contiguous and out.flags.aligned:
            self._filter_real(np.asarray(out), np.asarray(data), self.kernel.real, border)
            return out

        cuts = cut_axes(out.shape, self.kernel_shape)
        filter_block = partial(self._filter_block, data, border)
        if overwrites:
            in_place.overwrite(out, cuts, filter_block, self.kernel_shape, border.mode)
            return out
        for block in product(*cuts):
            out[block] = filter_block(block)
        return out

    def _filter_block(self, data: Array, border: Border, block: Block) -> Array:
        dtype = self.kernel.real[0].dtype
        if data.dtype.kind == "c":
            dtype = np.result_type(dtype, np.complex64)
        cells, rest = read_part(np.asarray(data), block, self.kernel_shape, border, dtype)
        if not self.omit:
            return self._filter_complex(cells, rest)

        is_missing = np.isnan(cells)
        if np.ndim(getattr(data, "mask", False)):
            # A constant border is not masked. It must be read as it was for the cells, though.
            mask_border = border._replace(value=border.value and -1)
            masks, _ = read_part(data.mask, block, self.kernel_shape, mask_border, np.dtype("i1"))
            is_missing |= masks > 0
        if not is_missing.any():
            return self._filter_complex(cells, rest)
        return self._filter_present(cells, is_missing, rest)

    def _filter_present(self, cells: Array, is_missing: Array, border: Border) -> Array:
        """Sum the cells that are present, and divide by their share of the kernel's sum."""
        sums = self._filter_complex(np.where(is_missing, 0, cells), border)
        is_present = np.logical_not(is_missing).astype(self.kernel.real[0].dtype)
        weights = self._filter_complex(is_present, border._replace(value=border.mode == "zeros"))
        weights /= self._kernel_sum
        np.copyto(weights, np.nan, where=weights == 0)
        sums /= weights
        return sums

    def _filter_complex(self, cells: Array, border: Border) -> Array:
        """(a + bi) ⋆ (c + di) = (a ⋆ c - b ⋆ d) + (a ⋆ d + b ⋆ c)i, without the absent parts."""

        def filtered(part: Array, kernels: list[Array]) -> Array:
            result = np.empty(self.result_shape(part.shape, border), part.dtype)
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

    def _filter_real(self, result: Array, data: Array, kernels: list[Array], border: Border) -> None:
        """Fill a contiguous result, by the backend's own filter or else by its `convolve`."""
        if border.value != 0:
            for block in product(*cut_axes(result.shape, self.kernel_shape)):
                cells, rest = read_part(data, block, self.kernel_shape, border, kernels[0].dtype)
                filtered = np.empty(result[block].shape, cells.dtype)
                self._filter_real(filtered, cells, kernels, rest)
                result[block] = filtered
        elif not self.backend.filter_into(result, data, kernels, border.pads, border.mode):
            filter_in_passes(result, data, kernels, border, partial(convolve_pass, self.backend))

    @cached_property
    def _kernel_sum(self) -> complex:
        def total(factors: list[Array]) -> float:
            return prod(float(factor.sum(dtype=np.float64)) for factor in factors)

        real, imaginary = self.kernel
        return total(real) if imaginary is None else complex(total(real), total(imaginary))
