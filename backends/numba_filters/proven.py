"""One block by FFT, with every promise of a direct sum.

A direct sum of n terms is within n · u · (|x| ⋆ |w|) of the truth. A *floor* is a number that is at
most |x| ⋆ |w|, such as the computed |y| less its own error. An output is *proven* if the FFT's
bound is below n · u times its floor, with a few roundings to spare. Otherwise it is *open*.

- A window with a NaN is NaN, and a window of zeros is zero.
- A window of whole numbers is rounded, if the kernel is whole and the bound is below a quarter.
- Open outputs go to a more accurate method, or are summed directly if that is cheaper.

A few *probes* are summed first, to pass over a method that would leave many outputs open. Probes
and costs decide only how long a block takes. The bounds alone decide which outputs are kept.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from math import inf, isfinite, prod

import numpy as np

from convref.dtypes import Array
from convref.filtering.blocks import Block
from convref.geometry import Shape, ceil_div, slices, valid_shape

from ..overlap_save.sizes import tile_count
from ..overlap_save.spectra import largest_norm
from .methods import Method, methods_for
from .windows import box_around, find_below, sum_windows, windows_with

PROBES = 8
PROBE_MARGIN = 1.2  # the probes must pass by this factor, since other outputs are smaller
SPARE_ROUNDINGS = 16  # for the result's last rounding, and for a kernel made from its factors
WHOLE_ERROR = 0.25  # rounding to the result's dtype may double the error

# Costs are in multiply-adds of the direct filter.
MASK_COST = 250  # for an output, in a block that has NaNs or windows of zeros
ZERO_TEST_COST = 60  # for an output, to find the windows of zeros
LONE_TERM_COST = 10  # for a term of a window that is summed by itself
BOX_COST = 2_000_000  # of the Python around a direct filter
MOST_UNCUT_COST = 10**8  # dearer open outputs are cut in half, to find where they are dense
WORTH_A_TRY = 0.15  # of the direct cost: a method this cheap runs even if some probes fail


class ProvenFilter:
    """`filter(y, cells, threads)` correlates (samples, *size) with the taps, without padding.

    Args:
        direct_cost: That of one output of `sum_directly(y, cells, threads)`.
    """

    def __init__(
        self,
        taps: Array,
        tile: Shape,
        direct_cost: float,
        sum_directly: Callable[[Array, Array, int], None],
    ) -> None:
        self._taps = taps
        self._tile = tile
        self._direct_cost = direct_cost
        self._sum_directly = sum_directly
        self._methods = methods_for(taps, tile)
        self._is_whole = bool((taps == np.rint(taps)).all())
        roundoff = float(np.finfo(taps.dtype).epsneg)
        self._tolerance = max(taps.size - SPARE_ROUNDINGS, 1) * roundoff
        self._exact_below = 1 / roundoff  # every smaller whole number is a float

    @np.errstate(all="ignore")
    def __call__(self, y: Array, cells: Array, threads: int) -> None:
        norm = largest_norm(cells, self._tile, self._taps.shape, threads)
        if isfinite(norm):
            self._filter_finite(y, cells, norm, threads)
        elif self._direct_cost * cells.itemsize < self._masked_cost(cells):
            self._sum_directly(y, cells, threads)
        else:
            self._filter_around_specials(y, cells, threads)

    def unproven(self, y: Array, cells: Array, threads: int) -> None:
        """Trust one plain transform, unless a NaN, an infinity or an overflow has spoiled it."""
        self._methods[0].correlate(y, cells, inf, threads)
        if not np.isfinite(y).all():
            self(y, cells, threads)

    def _filter_around_specials(self, y: Array, cells: Array, threads: int) -> None:
        """Transform zeros in place of NaNs and infinities, and then mend their windows."""
        is_infinite = np.isinf(cells)
        infinities = np.count_nonzero(is_infinite)
        if self._lone_cost(infinities * self._taps.size) > y.size * self._direct_cost / 4:
            self._sum_directly(y, cells, threads)
            return
        has_nan = windows_with(np.isnan(cells), self._taps.shape)
        if not has_nan.all():
            finite = np.where(np.isfinite(cells), cells, 0)
            norm = largest_norm(finite, self._tile, self._taps.shape, threads)
            self._filter_finite(y, finite, norm, threads)
        if infinities:
            self._mend(y, cells, windows_with(is_infinite, self._taps.shape) & ~has_nan, threads)
        np.copyto(y, np.nan, where=has_nan)

    def _filter_finite(self, y: Array, cells: Array, norm: float, threads: int) -> None:
        methods = self._promising_methods(cells, norm)
        if not methods:
            self._sum_directly(y, cells, threads)
            return
        for method in methods:
            method.correlate(y, cells, norm, threads)
            floors = method.floors(y, cells, norm, threads)
            is_open = find_below(floors, self._least_floor(method, norm))
            self._settle(y, cells, is_open, method.error(norm))
            lone_cost = self._lone_cost(np.count_nonzero(is_open))
            if not lone_cost:
                return
            direct_cost = min(lone_cost, y.size * self._direct_cost) * cells.itemsize
            if direct_cost < y.size * self._cost(methods[-1], cells):
                break
        self._mend(y, cells, is_open, threads)

    def _promising_methods(self, cells: Array, norm: float) -> list[Method]:
        """Return the methods that are worth running on a block, the cheapest first."""
        usable = [method for method in self._methods if method.error(norm) < inf]
        if not usable:
            return []
        places = _probe_places(cells.shape, self._taps.shape)
        probes = sum_windows(cells, self._taps, places).T.tolist()
        occupied = [(abs(total), magnitude) for total, magnitude in probes if magnitude]
        direct_cost = self._direct_cost * cells.itemsize
        if len(occupied) < PROBES and direct_cost < self._masked_cost(cells):
            return []
        promising = [method for method in usable if self._would_prove(method, norm, occupied)]
        if not promising and self._cost(usable[-1], cells) < WORTH_A_TRY * direct_cost:
            return usable[-1:]
        return promising

    def _would_prove(self, method: Method, norm: float, probes: list[tuple[float, float]]) -> bool:
        """Each probe is an output's |y| and its |x| ⋆ |w|."""
        if self._is_whole and all(y.is_integer() and y < self._exact_below for y, _ in probes):
            return method.error(norm) < WHOLE_ERROR
        floors = [magnitude if method.uses_magnitudes else y for y, magnitude in probes]
        return min(floors, default=inf) >= PROBE_MARGIN * self._least_floor(method, norm)

    def _least_floor(self, method: Method, norm: float) -> float:
        """Return the least floor that proves an output."""
        return method.error(norm) / self._tolerance + method.floor_error(norm)

    def _settle(self, y: Array, cells: Array, is_open: Array, error: float) -> None:
        """Make exact the outputs that must be, and update which outputs are open."""
        if self._is_whole:
            is_whole = ~windows_with(cells != np.rint(cells), self._taps.shape)
            if error < WHOLE_ERROR:
                np.copyto(y, np.rint(y) + 0, where=is_whole)  # the sum turns -0 into 0
                is_open &= ~is_whole
            else:
                is_open |= is_whole & find_below(y, 2 * self._exact_below + error)
        if self._lone_cost(np.count_nonzero(is_open)) > y.size * ZERO_TEST_COST:
            is_occupied = windows_with(cells != 0, self._taps.shape)
            np.copyto(y, 0, where=~is_occupied)
            is_open &= is_occupied

    def _mend(self, y: Array, cells: Array, is_open: Array, threads: int) -> None:
        """Sum the open outputs directly: as a box where they are dense, or else one by one."""
        count = np.count_nonzero(is_open)
        if not count:
            return
        box = box_around(is_open)
        y = y[box]
        is_open = is_open[box]
        cells = cells[self._cells_of(box)]
        lone_cost = self._lone_cost(count)
        box_cost = y.size * self._direct_cost + BOX_COST
        if 2 * count < y.size and min(lone_cost, box_cost) > MOST_UNCUT_COST:
            for half in _halves(y.shape):
                self._mend(y[half], cells[self._cells_of(half)], is_open[half], threads)
        elif lone_cost < box_cost:
            places = np.unravel_index(np.flatnonzero(is_open), y.shape)
            y[places], _ = sum_windows(np.ascontiguousarray(cells), self._taps, places)
        else:
            sums = np.empty(y.shape, y.dtype)
            self._sum_directly(sums, np.ascontiguousarray(cells), threads)
            y[...] = sums

    def _cells_of(self, box: Block) -> Block:
        """Return the cells that a box of outputs reads."""
        reach = (1, *self._taps.shape)
        return tuple(slice(cut.start, cut.stop + taps - 1) for cut, taps in zip(box, reach))

    def _lone_cost(self, outputs: int | np.integer) -> int:
        return int(outputs) * self._taps.size * LONE_TERM_COST

    def _cost(self, method: Method, cells: Array) -> float:
        """Return a method's cost for one output of this block."""
        positions = valid_shape(cells.shape[1:], self._taps.shape)
        tiles = tile_count(len(cells), positions, self._taps.shape, self._tile)
        return method.cost * tiles / (len(cells) * prod(positions))

    def _masked_cost(self, cells: Array) -> float:
        return self._cost(self._methods[-1], cells) + MASK_COST * cells.itemsize


def _halves(shape: Shape) -> list[Block]:
    """Cut a shape across its longest axis."""
    longest = shape.index(max(shape))
    cuts = [[slice(0, length)] for length in shape]
    cuts[longest] = slices(shape[longest], ceil_div(shape[longest], 2))
    return list(product(*cuts))


@lru_cache(maxsize=64)
def _probe_places(shape: Shape, taps: Shape) -> tuple[Array, ...]:
    """Return the indices of some scattered outputs. They are the same in every run."""
    positions = valid_shape(shape, (1, *taps))
    chosen = np.random.default_rng(0).integers(prod(positions), size=PROBES)
    return np.unravel_index(chosen, positions)
