"""The ways to correlate a block by FFT. Each has a bound on the error of every output.

For a complex tile x of N cells and a kernel w, that error is at most

    ROUNDINGS_PER_BIT · log2(N) · u · ‖x‖₂ · ‖w‖₂

where u is one rounding. The reasons are these:

- A radix-4 stage covers two bits of N. It rounds two additions (2u), one complex product (√5 u) and
  a root of unity (2.5u: about u from its angle, √2 u from its sine and cosine). That is 3.4u for
  each bit. A signal's twiddle factors cost one more product and root, but the first stage along
  each of its two axes has exact roots and saves as much.
- So each spectrum, X and W, has that relative error in the 2-norm.
- An output of the inverse is a sum of the bins X · W / N, and each bin reaches it through one
  butterfly of each stage. So the inverse adds the same relative error, times Σ|X · W| / N.
- By Cauchy-Schwarz, that sum is at most ‖x‖₂ · ‖w‖₂. The same step bounds the spectra's errors.

The three transforms give 10.1 for each bit. The rest covers their product, and the norms' rounding.
"""

from abc import ABC, abstractmethod
from functools import lru_cache
from math import frexp, inf, log2, prod, sqrt

import numpy as np

from convref.dtypes import Array, DType
from convref.geometry import Shape

from ..overlap_save.sizes import COPY_COST, transform_cost
from ..overlap_save.spectra import Spectra
from ..simd.jit import kernel

ROUNDINGS_PER_BIT = 11
HIGH_NORM = 2.0**20  # about that of a split kernel's high part
SPLIT_ITEMSIZE = 32
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


def split_cost(tile: Shape) -> float:
    """Return `Split.cost`. Two channels and four spectra crowd the cache like wider numbers."""
    return 2 * 8 * (transform_cost(tile, SPLIT_ITEMSIZE) + COPY_COST * prod(tile))


class Bound:
    """The bound at the top of this file, for one tile and dtype."""

    def __init__(self, tile: Shape, dtype: DType) -> None:
        info = np.finfo(dtype)
        cells = prod(tile)
        self.per_norm = ROUNDINGS_PER_BIT * log2(cells) * float(info.epsneg)
        # Each norm is raised by what underflow could hide, in its squares and in the transforms.
        self.least_norm = sqrt(2 * cells * float(info.tiny))
        self._most_norm = float(info.max) / (2 * cells)

    def __call__(self, data_norm: float, kernel_norm: float) -> float:
        """Return the bound, or infinity if a spectrum could overflow."""
        norms = (data_norm + self.least_norm) * (kernel_norm + self.least_norm)
        if not norms + data_norm + kernel_norm < self._most_norm:
            return inf
        return self.per_norm * norms


_bound = lru_cache(maxsize=64)(Bound)


class Method(ABC):
    """A way to correlate a block. `norm` is always that of the block's largest complex tile.

    Attributes:
        cost: Of one real tile, in multiply-adds times their bytes.
        uses_magnitudes: Whether the floors come from |x| ⋆ |w|, and not from y.
    """

    cost: float
    uses_magnitudes = False

    @abstractmethod
    def correlate(self, y: Array, cells: Array, norm: float, threads: int) -> None:
        """Fill y, (samples, *positions), from the cells, (samples, *size)."""

    @abstractmethod
    def error(self, norm: float) -> float:
        """Return the bound on the error of y, or infinity if the method could overflow."""

    def floors(self, y: Array, cells: Array, norm: float, threads: int) -> Array:
        """Return numbers whose sizes, less `floor_error`, are at most |x| ⋆ |w|."""
        return y

    def floor_error(self, norm: float) -> float:
        """Return the bound on the error of the floors."""
        return self.error(norm)


class Plain(Method):
    """One transform, in float32 or float64."""

    def __init__(self, taps: Array, taps_norm: float, tile: Shape, dtype: DType) -> None:
        self.cost = transform_cost(tile, dtype.itemsize) * dtype.itemsize
        self._taps = taps
        self._taps_norm = taps_norm
        self._tile = tile
        self._dtype = dtype
        self._bound = _bound(tile, dtype)
        self._spectra: Spectra | None = None

    def correlate(self, y: Array, cells: Array, norm: float, threads: int) -> None:
        if self._spectra is None:
            w = self._taps.astype(self._dtype)[None, None, None]
            self._spectra = Spectra(w, self._tile, threads)
        self._spectra.correlate(cells[:, None, None], threads, y[:, None, None])

    def error(self, norm: float) -> float:
        return self._bound(norm, self._taps_norm)


class WithMagnitudes(Method):
    """Where signs are mixed, |y| is far below |x| ⋆ |w|. A second, rough transform finds that."""

    uses_magnitudes = True

    def __init__(self, plain: Plain, taps: Array, taps_norm: float, tile: Shape) -> None:
        self._plain = plain
        self._rough = Plain(np.abs(taps), taps_norm, tile, FLOAT32)
        self.cost = plain.cost + self._rough.cost

    def correlate(self, y: Array, cells: Array, norm: float, threads: int) -> None:
        self._plain.correlate(y, cells, norm, threads)

    def error(self, norm: float) -> float:
        return self._plain.error(norm) if self._rough.error(norm) < inf else inf

    def floors(self, y: Array, cells: Array, norm: float, threads: int) -> Array:
        sizes = cells.astype(FLOAT32)
        magnitudes = np.empty(y.shape, FLOAT32)
        self._rough.correlate(magnitudes, np.abs(sizes, out=sizes), norm, threads)
        return magnitudes

    def floor_error(self, norm: float) -> float:
        return 2 * self._rough.error(norm)  # the operands were rounded to float32 too


class Split(Method):
    """Some thousands of times more accurate than float64, at over twice the cost.

    The data and the kernel are each scaled by a power of two, and split into whole numbers (high)
    and fractions (low). The scale keeps the error of high ⋆ high below one half, so rounding makes
    that part exact. Only the small rest, high ⋆ low + low ⋆ (high + low), has an error.
    """

    def __init__(self, taps: Array, taps_norm: float, tile: Shape) -> None:
        self.cost = split_cost(tile)
        self._taps = taps
        self._taps_norm = taps_norm
        self._tile = tile
        self._bound = _bound(tile, FLOAT64)
        self._spectra: Spectra | None = None
        norm = taps_norm + self._bound.least_norm
        self._kernel_unit = _power_of_two_above(norm / HIGH_NORM)
        # A fraction is at most one half, and a complex tile has two for each cell.
        self._low_kernel_norm = sqrt(taps.size) / 2
        self._low_data_norm = sqrt(2 * prod(tile)) / 2
        self._high_kernel_norm = norm / self._kernel_unit + self._low_kernel_norm

    def error(self, norm: float) -> float:
        if self._bound(norm, self._taps_norm) == inf:
            return inf
        unit = self._data_unit(norm)
        high_data_norm = (norm + self._bound.least_norm) / unit + self._low_data_norm
        error = self._bound(high_data_norm, self._low_kernel_norm)
        error += self._bound(self._low_data_norm, self._high_kernel_norm)
        return max(error * unit * self._kernel_unit, float(np.finfo(FLOAT64).tiny))

    def correlate(self, y: Array, cells: Array, norm: float, threads: int) -> None:
        if self._spectra is None:
            scaled = self._taps / self._kernel_unit
            high = np.rint(scaled)
            matrix = [[high, np.zeros_like(high)], [scaled - high, scaled]]
            self._spectra = Spectra(np.array([matrix]), self._tile, threads)
        unit = self._data_unit(norm)
        samples = len(cells)
        parts = np.empty((samples, 1, 2, *cells.shape[1:]))
        _split(parts.reshape(samples, 2, -1), cells.reshape(samples, -1), 1 / unit)
        sums = self._spectra.correlate(parts, threads).reshape(samples, 2, -1)
        _join(y.reshape(samples, -1), sums, unit, self._kernel_unit)

    def _data_unit(self, norm: float) -> float:
        """Return the smallest scale at which the error of high ⋆ high stays below one half."""
        most_norm = 0.49 / (self._bound.per_norm * self._high_kernel_norm) - self._low_data_norm
        return _power_of_two_above((norm + self._bound.least_norm) / most_norm)


def methods_for(taps: Array, tile: Shape) -> list[Method]:
    """Return the methods for a kernel, the cheapest first."""
    norm = sqrt(np.square(taps, dtype=np.float64).sum())
    plain = Plain(taps, norm, tile, taps.dtype)
    if taps.dtype == FLOAT32:
        return [plain, Plain(taps, norm, tile, FLOAT64)]
    return [plain, WithMagnitudes(plain, taps, norm, tile), Split(taps, norm, tile)]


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
