"""The ways to correlate a block by FFT. Each has a bound on the error of every output.

For a complex tile x of N cells and a kernel w, that error is at most

    ROUNDINGS_PER_BIT · log2(N) · u · ‖x‖₂ · ‖w‖₂

where u is one rounding. A radix-4 stage covers two bits of N. It rounds two additions (2u), one
complex product (√5 u) and its root of unity (2.5u). The three transforms then give 10.1 for each
bit, and the rest covers the product of the spectra. An output is a sum over all the bins, so the
Cauchy-Schwarz inequality bounds it by the two norms.
"""

from functools import cached_property
from math import frexp, inf, log2, prod, sqrt

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape

from ..overlap_save.sizes import COPY_COST, transform_cost
from ..overlap_save.spectra import Spectra
from ..simd.jit import kernel

ROUNDINGS_PER_BIT = 11
HIGH_NORM = 2.0**20  # about that of a split kernel's high part
FLOAT64 = np.dtype(np.float64)


def method_cost(tile: Shape, itemsize: int, is_split: bool = False) -> float:
    """Return the cost of one real tile, in multiply-adds times their bytes."""
    cost = transform_cost(tile, itemsize) * itemsize
    return 2 * (cost + COPY_COST * prod(tile) * itemsize) if is_split else cost


class Plain:
    """One transform, in float32 or float64."""

    def __init__(self, taps: Array, tile: Shape, dtype: DType) -> None:
        self.cost = method_cost(tile, dtype.itemsize)
        self._taps = taps
        self._tile = tile
        self._dtype = dtype
        self._norm = _norm(taps)

    def error(self, norm: float) -> float:
        """Return the bound for a block whose largest complex tile has this norm."""
        return _error(norm, self._norm, self._tile, self._dtype)

    def correlate(self, cells: Array, norm: float) -> Array:
        """(samples, *size) -> (samples, *positions), in the dtype of the cells."""
        return self._spectra.correlate(cells[:, None, None])[:, 0, 0]

    @cached_property
    def _spectra(self) -> Spectra:
        return Spectra(self._taps.astype(self._dtype)[None, None, None], self._tile)


class Split:
    """Some thousands of times more accurate than float64, at twice the cost.

    The data and the kernel are each scaled by a power of two, and split into whole numbers (high)
    and fractions (low). The scale keeps the error of high ⋆ high below one half, so rounding makes
    that part exact. Only the small rest, high ⋆ low + low ⋆ (high + low), has an error.
    """

    def __init__(self, taps: Array, tile: Shape) -> None:
        self.cost = method_cost(tile, 8, is_split=True)
        self._tile = tile
        self._norm = _norm(taps)
        self._unit = _power_of_two_above(self._norm / HIGH_NORM)
        self._scaled = taps / self._unit
        # A fraction is at most one half, and a complex tile has two for each cell.
        self._low_norm = sqrt(taps.size) / 2
        self._low_data_norm = sqrt(2 * prod(tile)) / 2
        self._high_norm = self._norm / self._unit + self._low_norm

    def error(self, norm: float) -> float:
        """Return the bound for a block whose largest complex tile has this norm."""
        unit = self._data_unit(norm)
        high_data_norm = _at_least_tiny(norm, self._tile, FLOAT64) / unit + self._low_data_norm
        error = _error(high_data_norm, self._low_norm, self._tile, FLOAT64)
        error += _error(self._low_data_norm, self._high_norm, self._tile, FLOAT64)
        return error * unit * self._unit if norm * self._norm < inf else inf

    def correlate(self, cells: Array, norm: float) -> Array:
        """(samples, *size) -> (samples, *positions), in float64."""
        unit = self._data_unit(norm)
        samples = len(cells)
        parts = np.empty((samples, 1, 2, *cells.shape[1:]))
        _split(parts.reshape(samples, 2, -1), cells.reshape(samples, -1), 1 / unit)
        sums = self._spectra.correlate(parts)
        y = np.empty((samples, *sums.shape[3:]))
        _join(y.reshape(samples, -1), sums.reshape(samples, 2, -1), unit, self._unit)
        return y

    def _data_unit(self, norm: float) -> float:
        """Return the smallest scale at which the error of high ⋆ high stays below one half."""
        error_per_norm = _error(1, self._high_norm, self._tile, FLOAT64)
        most_norm = 0.49 / error_per_norm - self._low_data_norm
        return _power_of_two_above(_at_least_tiny(norm, self._tile, FLOAT64) / most_norm)

    @cached_property
    def _spectra(self) -> Spectra:
        high = np.rint(self._scaled)
        matrix = [[high, np.zeros_like(high)], [self._scaled - high, self._scaled]]
        return Spectra(np.array([matrix]), self._tile)


Method = Plain | Split


def _error(data_norm: float, kernel_norm: float, tile: Shape, dtype: DType) -> float:
    """Return the bound at the top of this file, or infinity if a spectrum could overflow."""
    info = np.finfo(dtype)
    norms = _at_least_tiny(data_norm, tile, dtype) * _at_least_tiny(kernel_norm, tile, dtype)
    largest = 2 * prod(tile) * max(norms, data_norm, kernel_norm)
    if not largest < float(info.max):
        return inf
    return ROUNDINGS_PER_BIT * log2(prod(tile)) * float(info.epsneg) * norms


def _at_least_tiny(norm: float, tile: Shape, dtype: DType) -> float:
    """Raise a norm by what underflow could hide: in its own squares, and in the transforms."""
    return norm + sqrt(2 * prod(tile) * float(np.finfo(dtype).tiny))


def _norm(taps: Array) -> float:
    return sqrt(np.square(taps, dtype=np.float64).sum() + taps.size * np.finfo(FLOAT64).tiny)


def _power_of_two_above(number: float) -> float:
    _, exponent = frexp(number)
    return 2.0**exponent


@kernel
def _split(parts: Array, cells: Array, scale: float) -> None:
    for sample in range(len(cells)):
        for i in range(cells.shape[1]):
            scaled = cells[sample, i] * scale
            high = np.rint(scaled)
            parts[sample, 0, i] = high
            parts[sample, 1, i] = scaled - high


@kernel
def _join(y: Array, sums: Array, data_unit: float, kernel_unit: float) -> None:
    for sample in range(len(y)):
        for i in range(y.shape[1]):
            scaled = np.rint(sums[sample, 0, i]) + sums[sample, 1, i]
            y[sample, i] = scaled * data_unit * kernel_unit
