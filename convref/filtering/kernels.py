"""A kernel, real or complex, and how it becomes calls of a backend's filter of real numbers."""

from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ..backend import Backend
from ..dtypes import Array, DType
from ..geometry import Shape, valid_shape
from .blocks import Border, cut_axes, read_block
from .passes import convolve_pass, filter_in_passes
from .separable import joint_shape

MOST_NARROW_TAPS = 2**16  # see `Kernel.is_wide`


class Kernel(NamedTuple):
    """A kernel's two parts. Each is a list: the part itself, or its factors if it is separable."""

    real: list[Array]
    imaginary: list[Array] | None = None

    @property
    def shape(self) -> Shape:
        return joint_shape(self.real)

    @property
    def dtype(self) -> DType:
        """The real dtype in which the backend computes."""
        return self.real[0].dtype

    @property
    def total(self) -> complex:
        """The sum of the weights."""
        if self.imaginary is None:
            return _total(self.real)
        return complex(_total(self.real), _total(self.imaginary))

    @property
    def magnitude(self) -> float:
        """The sum of the absolute values of both parts."""
        return sum(_total([np.abs(factor) for factor in part]) for part in self._parts)

    @property
    def is_wide(self) -> bool:
        """Whether the kernel is separable, and a border on all its axes at once would be huge."""
        return len(self.real) > 1 and prod(self.shape) > MOST_NARROW_TAPS

    @property
    def _parts(self) -> list[list[Array]]:
        return [self.real] if self.imaginary is None else [self.real, self.imaginary]

    def in_float64(self) -> "Kernel":
        """Return the same weights with a wider dtype."""
        parts = [[factor.astype(np.float64) for factor in part] for part in self._parts]
        return Kernel(*parts)

    def filter(self, be: Backend, cells: Array, border: Border) -> Array:
        """Return the filtered cells. If they or the kernel are complex, so is the result.

        (a + bi) ⋆ (c + di) = (a ⋆ c - b ⋆ d) + (a ⋆ d + b ⋆ c)i, and absent parts are skipped.
        """

        def filtered(part: Array, part_border: Border, factors: list[Array]) -> Array:
            result = np.empty(valid_shape(border.padded(part.shape), self.shape), self.dtype)
            Kernel(factors).filter_real(be, result, np.ascontiguousarray(part), part_border)
            return result

        real_border = border._replace(value=border.value.real)
        real = filtered(cells.real, real_border, self.real)
        if self.imaginary is None and cells.dtype.kind != "c":
            return real
        result = real.astype(np.result_type(real, np.complex64))
        if self.imaginary is not None:
            result.imag += filtered(cells.real, real_border, self.imaginary)
        if cells.dtype.kind == "c":
            imaginary_border = border._replace(value=border.value.imag)
            result.imag += filtered(cells.imag, imaginary_border, self.real)
            if self.imaginary is not None:
                result.real -= filtered(cells.imag, imaginary_border, self.imaginary)
        return result

    def filter_real(self, be: Backend, result: Array, data: Array, border: Border) -> None:
        """Fill a contiguous result, by the backend's own filter or else by its `convolve`."""
        if border.value == 0 and be.filter_into(result, data, self.real, border.pads, border.mode):
            return
        if border.value == 0 or self.is_wide:
            filter_in_passes(result, data, self.real, border, partial(convolve_pass, be))
            return
        # The backend's filter knows no constant, so it gets blocks that have their border.
        for block in product(*cut_axes(result.shape, self.shape)):
            cells = read_block(data, block, self.shape, border, self.dtype)
            result[block] = self.filter(be, cells, Border.none(cells.ndim))


def _total(factors: list[Array]) -> float:
    return prod(float(factor.sum(dtype=np.float64)) for factor in factors)
