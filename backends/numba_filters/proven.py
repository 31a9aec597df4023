"""One block by FFT, with every promise of a direct sum.

A direct sum of n terms is within n · u · (|x| ⋆ |w|) of the truth, and |y| is never larger than
|x| ⋆ |w|. So an output is *proven* if the FFT's bound is below n · u · |y|. Otherwise it is *open*.

- A window with a NaN is NaN, and a window of zeros is zero.
- A window of whole numbers is rounded, if the kernel is whole and the bound is below a quarter.
- Open outputs go to a more accurate method, or are summed directly if that is cheaper.

A few *probes* are summed first, to pass over a method that would leave many outputs open. Probes
and costs decide only how long a block takes. The bounds alone decide which outputs are kept.
"""

from collections.abc import Callable
from functools import lru_cache
from math import inf, isfinite, prod

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, valid_shape

from ..overlap_save.sizes import tile_count
from ..overlap_save.spectra import largest_norm
from ..simd.jit import kernel
from .methods import FLOAT64, Method, Plain, Split
from .windows import sum_windows, windows_with

PROBES = 8
# A product of a separable kernel's factors is a few roundings from the kernel. This leaves room.
SHARE_OF_BOUND = 0.8
WHOLE_ERROR = 0.25  # rounding to the result's dtype may double the error

# Costs are in multiply-adds of the direct filter.
PROOF_COST = 60  # for an output: its copies, its norm and its test
MASK_COST = 100  # for an output, in a block that has NaNs or windows of zeros
LONE_TERM_COST = 10  # for a term of a window that is summed by itself
WORTH_A_TRY = 0.15  # of the direct cost: a method this cheap runs even if some probes fail


class ProvenFilter:
    """`filter(cells)` correlates (samples, *size) with the taps, without padding.

    Args:
        terms: The multiply-adds for an output of `sum_directly(cells)`.
        is_proven: If false, one plain transform is trusted, and only NaNs, infinities and overflows
            are mended.
    """

    def __init__(
        self,
        taps: Array,
        tile: Shape,
        terms: int,
        sum_directly: Callable[[Array], Array],
        is_proven: bool,
    ) -> None:
        self._taps = taps
        self._tile = tile
        self._terms = terms
        self._sum_directly = sum_directly
        self._is_proven = is_proven
        self._methods: list[Method] = [Plain(taps, tile, taps.dtype)]
        if is_proven:
            is_narrow = taps.dtype != FLOAT64
            self._methods.append(Plain(taps, tile, FLOAT64) if is_narrow else Split(taps, tile))
            self._is_whole = bool((taps == np.rint(taps)).all())
        info = np.finfo(taps.dtype)
        self._tolerance = SHARE_OF_BOUND * taps.size * float(info.epsneg)
        self._exact_below = 1 / float(info.epsneg)  # every smaller whole number is a float

    def __call__(self, cells: Array) -> Array:
        norm = largest_norm(cells, self._tile, self._taps.shape)
        if isfinite(norm):
            return self._filter_finite(cells, norm)
        if self._is_proven and self._terms * cells.itemsize < self._masked_cost(cells):
            return self._sum_directly(cells)

        finite = np.where(np.isfinite(cells), cells, 0)
        has_nan = windows_with(np.isnan(cells), self._taps.shape)
        if has_nan.all():
            return np.full(has_nan.shape, np.nan, cells.dtype)
        y = self._filter_finite(finite, largest_norm(finite, self._tile, self._taps.shape))
        np.copyto(y, np.nan, where=has_nan)
        is_infinite = np.isinf(cells)
        if is_infinite.any():
            self._mend(y, cells, windows_with(is_infinite, self._taps.shape) & ~has_nan)
        return y

    def _filter_finite(self, cells: Array, norm: float) -> Array:
        methods = self._promising_methods(cells, norm)
        if not methods:
            return self._sum_directly(cells)
        for method in methods:
            y = method.correlate(cells, norm)
            is_open = self._settle(y, cells, method.error(norm)) if self._is_proven else None
            if is_open is None:
                return y
            lone_cost = np.count_nonzero(is_open) * self._taps.size * LONE_TERM_COST
            direct_cost = min(lone_cost, y.size * self._terms) * cells.itemsize
            if direct_cost < y.size * self._cost(methods[-1], cells):
                break
        self._mend(y, cells, is_open)
        return y

    def _promising_methods(self, cells: Array, norm: float) -> list[Method]:
        """Return the methods that are worth running on a block, the cheapest first."""
        usable = [method for method in self._methods if method.error(norm) < inf]
        if not self._is_proven or not usable:
            return usable
        probes = sum_windows(cells, self._taps, _probe_corners(cells.shape, self._taps.shape))
        direct_cost = self._terms * cells.itemsize
        if not probes.all() and direct_cost < self._masked_cost(cells):
            return []
        sizes = [abs(probe) for probe in probes.tolist() if probe]
        promising = [each for each in usable if self._would_prove(each.error(norm), sizes)]
        if not promising and self._cost(usable[-1], cells) < WORTH_A_TRY * direct_cost:
            return usable[-1:]
        return promising

    def _would_prove(self, error: float, sizes: list[float]) -> bool:
        if self._is_whole and all(size.is_integer() and size < self._exact_below for size in sizes):
            return error < WHOLE_ERROR
        return min(sizes, default=inf) >= self._smallest_proven(error)

    def _smallest_proven(self, error: float) -> float:
        """Return the least computed |y| that proves itself. The true |y| may be `error` less."""
        return error / self._tolerance + error

    def _settle(self, y: Array, cells: Array, error: float) -> Array | None:
        """Make exact the outputs that must be. Return which outputs are open, or None if none is."""
        smallest = self._smallest_proven(error)
        if not self._is_whole and not _count_below(y.ravel(), smallest):
            return None
        magnitudes = np.abs(y)
        is_open: Array = magnitudes < np.float64(smallest)
        if self._is_whole:
            is_whole = ~windows_with(cells != np.rint(cells), self._taps.shape)
            if error < WHOLE_ERROR:
                np.copyto(y, np.rint(y) + 0, where=is_whole)  # the sum turns -0 into 0
                is_open &= ~is_whole
            else:
                is_open |= is_whole & (magnitudes <= np.float64(self._exact_below + error))
        if np.count_nonzero(is_open) * self._taps.size * LONE_TERM_COST > y.size * MASK_COST:
            is_occupied = windows_with(cells != 0, self._taps.shape)
            np.copyto(y, 0, where=~is_occupied)
            is_open &= is_occupied
        return is_open if is_open.any() else None

    def _mend(self, y: Array, cells: Array, is_open: Array) -> None:
        """Sum the open outputs directly: one by one, or as the box around them if that is cheaper."""
        places = np.unravel_index(np.flatnonzero(is_open), y.shape)
        if not len(places[0]):
            return
        box = tuple(slice(along.min(), along.max() + 1) for along in places)
        if len(places[0]) * self._taps.size * LONE_TERM_COST < y[box].size * self._terms:
            y[places] = sum_windows(cells, self._taps, np.ravel_multi_index(places, cells.shape))
            return
        reach = (1, *self._taps.shape)
        read = tuple(slice(cut.start, cut.stop + taps - 1) for cut, taps in zip(box, reach))
        y[box] = self._sum_directly(np.ascontiguousarray(cells[read]))

    def _cost(self, method: Method, cells: Array) -> float:
        """Return a method's cost for one output of this block."""
        positions = valid_shape(cells.shape[1:], self._taps.shape)
        tiles = tile_count(len(cells), positions, self._taps.shape, self._tile)
        return method.cost * tiles / (len(cells) * prod(positions))

    def _masked_cost(self, cells: Array) -> float:
        return self._cost(self._methods[-1], cells) + MASK_COST * cells.itemsize


@lru_cache(maxsize=64)
def _probe_corners(shape: Shape, taps: Shape) -> Array:
    """Return the first cells of some scattered windows. They are the same in every run."""
    positions = valid_shape(shape, (1, *taps))
    chosen = np.random.default_rng(0).integers(prod(positions), size=PROBES)
    corners: Array = np.ravel_multi_index(np.unravel_index(chosen, positions), shape)
    return corners


@kernel
def _count_below(y: Array, limit: float) -> int:
    count = 0
    for i in range(len(y)):
        count += abs(y[i]) < limit
    return count
