"""Chooses between direct sums and the FFT, from the shapes alone."""

from functools import partial, reduce
from math import prod

import numpy as np

from convref import Backend
from convref.dtypes import Array
from convref.filtering.blocks import Border
from convref.filtering.passes import convolve_pass, filter_in_passes
from convref.filtering.separable import joint_shape
from convref.geometry import Pads, Shape, valid_shape

from ..overlap_save.sizes import transform_cost
from ..simd.host import VECTOR_BITS
from . import direct
from .blocks import Tiling, filter_by_blocks
from .memory_orders import copy_into
from .methods import SPLIT_ITEMSIZE, split_cost
from .proven import ProvenFilter

FEWEST_TERMS = 100  # a shorter sum is always cheaper than the FFT, and has too tight a bound
MOST_SPLIT_TERMS = 3000  # on longer sums of float64, the bound is wide enough without a split

# Costs are in multiply-adds of the direct filter.
SETUP_COST = 15_000_000  # of the Python around an FFT, for each axis
PROOF_COST = 230  # for an output: its copies, its norm and its test
STRIDED_COST = 90  # more for an output whose channels are interleaved
TERM_COSTS = {1: 1.1, 2: 1.0}  # of a direct sum's term, by the axes of its kernel
VOLUME_TERM_COST = 3.0  # with more axes, the sum goes through `convolve`
# Narrower vectors slow the direct filter by this much more than the FFT, which waits for memory.
NARROW_VECTOR_COST = {512: 1.0, 256: 2.2, 128: 3.0}[VECTOR_BITS]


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
    itemsize = kernels[0].itemsize
    terms = sum(each.size for each in kernels)
    is_forced = not is_proven and len(kernels) == 1
    if terms < FEWEST_TERMS and not is_forced:
        _filter_directly(be, kernels, border, result, data, be.threads)
        return

    tiling = Tiling(result.shape, joint_shape(kernels), _crowding(itemsize, terms, is_proven))
    rank = len(tiling.taps)
    direct_cost = terms * _term_cost(rank, is_separable=len(kernels) > 1)
    if not is_forced and _fft_cost(tiling, result.shape, itemsize) >= result.size * direct_cost:
        _filter_directly(be, kernels, border, result, data, be.threads)
        return

    # A block is (samples, *filtered axes), and has its border already.
    block_kernels = [each.reshape(1, *tiling.filtered(each.shape)) for each in kernels]
    no_border = Border.none(1 + rank)
    sum_directly = partial(_filter_directly, be, block_kernels, no_border)
    taps = reduce(np.multiply, block_kernels)[0]
    proven = ProvenFilter(taps, tiling.tile, direct_cost, sum_directly)
    filter_block = proven if is_proven else proven.unproven
    filter_by_blocks(result, data, border, tiling, filter_block, be.threads)


def _term_cost(rank: int, is_separable: bool) -> float:
    if is_separable:
        return NARROW_VECTOR_COST
    return TERM_COSTS[rank] * NARROW_VECTOR_COST if rank in TERM_COSTS else VOLUME_TERM_COST


def _crowding(itemsize: int, terms: int, is_proven: bool) -> int:
    """Return the itemsize for which to choose a tile: that of the likeliest method."""
    if not is_proven:
        return itemsize
    return SPLIT_ITEMSIZE if itemsize == 8 and terms < MOST_SPLIT_TERMS else 8


def _fft_cost(tiling: Tiling, shape: Shape, itemsize: int) -> float:
    """Count on the method that most data needs: float64 for float32, and a split for float64."""
    per_tile = split_cost(tiling.tile) if itemsize == 8 else 8 * transform_cost(tiling.tile, 8)
    is_interleaved = prod(shape[tiling.filtered_axes[-1] + 1 :]) > 1
    per_output = PROOF_COST + STRIDED_COST if is_interleaved else PROOF_COST
    transforms = (tiling.tiles + 2) * per_tile / itemsize  # the kernel's counts as two
    return transforms + prod(shape) * per_output + SETUP_COST * len(tiling.taps)


def _filter_directly(
    be: Backend, kernels: list[Array], border: Border, result: Array, data: Array, threads: int
) -> None:
    """Read the data where it lies if `direct` can, or else in blocks, one pass at a time."""

    def one_pass(cells: Array, kernel: Array, rest: Border) -> Array:
        y = np.empty(valid_shape(rest.padded(cells.shape), kernel.shape), cells.dtype)
        if direct.filter_into(y, cells, [kernel], rest.pads, rest.mode, threads):
            return y
        return convolve_pass(be, cells, kernel, rest)

    if not direct.filter_into(result, data, kernels, border.pads, border.mode, threads):
        copy = partial(copy_into, threads=threads)
        filter_in_passes(result, data, kernels, border, one_pass, copy)
