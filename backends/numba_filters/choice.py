"""Chooses between direct sums and the FFT, from the shapes alone."""

from functools import partial, reduce
from math import prod

import numpy as np

from convref import Backend
from convref.dtypes import Array
from convref.filtering.blocks import Border
from convref.filtering.passes import convolve_pass, filter_in_passes
from convref.geometry import Pads, Shape, valid_shape

from ..overlap_save.sizes import transform_cost
from . import direct
from .blocks import Tiling, filter_by_blocks
from .memory_orders import copy_into
from .methods import SPLIT_ITEMSIZE, split_cost
from .proven import PROOF_COST, ProvenFilter

FEWEST_TERMS = 100  # a shorter sum is always cheaper than the FFT, and has too tight a bound
MOST_SPLIT_TERMS = 3000  # on longer sums of float64, the bound is wide enough without a split
SETUP_COST = 10_000_000  # of the Python around an FFT, in multiply-adds


def filter_into(
    be: Backend,
    result: Array,
    data: Array,
    kernels: list[Array],
    pads: Pads,
    mode: str,
    is_proven: bool,
) -> None:
    """Do what `Backend.filter_into` says.

    Args:
        is_proven: Whether each output must keep a direct sum's promises. If not, every kernel that
            is not separable goes through the FFT, in the result's own precision.
    """
    border = Border(pads, mode)
    shape = np.broadcast_shapes(*[each.shape for each in kernels])
    terms = sum(each.size for each in kernels)
    is_forced = not is_proven and len(kernels) == 1
    if is_forced or terms >= FEWEST_TERMS:
        tiling = Tiling(result.shape, shape, _crowding(kernels[0].itemsize, terms, is_proven))
        if is_forced or _fft_is_cheaper(tiling, result.shape, terms, kernels[0].itemsize):
            taps = reduce(np.multiply, kernels).reshape(tiling.taps)
            sum_directly = partial(_sum_directly, be, [_squeezed(each, tiling) for each in kernels])
            block_filter = ProvenFilter(taps, tiling.tile, terms, sum_directly, is_proven)
            filter_by_blocks(result, data, border, tiling, block_filter, be.threads)
            return
    _filter_directly(be, result, data, kernels, border)


def _crowding(itemsize: int, terms: int, is_proven: bool) -> int:
    """Return the itemsize for which to choose a tile: that of the likeliest method."""
    if not is_proven:
        return itemsize
    return SPLIT_ITEMSIZE if itemsize == 8 and terms < MOST_SPLIT_TERMS else 8


def _fft_is_cheaper(tiling: Tiling, shape: Shape, terms: int, itemsize: int) -> bool:
    """Count on the method that most data needs: float64 for float32, and split for float64."""
    per_tile = split_cost(tiling.tile) if itemsize == 8 else 8 * transform_cost(tiling.tile, 8)
    fft = (tiling.tiles + 2) * per_tile + (prod(shape) * PROOF_COST + SETUP_COST) * itemsize
    return fft < prod(shape) * terms * itemsize


def _squeezed(kernel: Array, tiling: Tiling) -> Array:
    """Return a kernel for blocks of (samples, *filtered axes)."""
    return kernel.reshape(1, *[kernel.shape[axis] for axis in tiling.filtered_axes])


def _sum_directly(be: Backend, kernels: list[Array], y: Array, cells: Array) -> None:
    """Filter one of the FFT's blocks directly. Both arrays may be views."""
    sums = np.empty(y.shape, y.dtype)
    no_border = Border(((0, 0),) * cells.ndim)
    _filter_directly(be, sums, np.ascontiguousarray(cells), kernels, no_border)
    y[...] = sums


def _filter_directly(
    be: Backend, result: Array, data: Array, kernels: list[Array], border: Border
) -> None:
    """Read the data where it lies if `direct` can. Otherwise copy it in blocks that `direct` can."""

    def one_pass(cells: Array, kernel: Array, rest: Border) -> Array:
        y = np.empty(valid_shape(rest.padded(cells.shape), kernel.shape), cells.dtype)
        if direct.filter_into(y, cells, [kernel], rest.pads, rest.mode, be.threads):
            return y
        return convolve_pass(be, cells, kernel, rest)

    if not direct.filter_into(result, data, kernels, border.pads, border.mode, be.threads):
        copy = partial(copy_into, threads=be.threads)
        filter_in_passes(result, data, kernels, border, one_pass, copy)
