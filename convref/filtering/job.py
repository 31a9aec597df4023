"""One checked call of a filter: where its result goes, and whether it runs whole or in blocks."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from ..backend import Backend
from ..dtypes import Array, DType
from ..geometry import Shape, valid_shape
from . import in_place
from .arguments import check_unmasked
from .blocks import Block, Border, border_for_later, cut_axes, read_part
from .kernels import Kernel
from .missing import filter_present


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

    def result_shape(self, shape: Shape, border: Border) -> Shape:
        """Return the shape of the result for data of this shape."""
        return valid_shape(border.padded(shape), self.kernel.shape)

    @np.errstate(all="ignore")
    def run(self, data: Array, border: Border, out: Array | None = None) -> Array:
        """Return the filtered data, in `out` if that is given."""
        check_unmasked(data, self.omit)  # a Dask array may not know that its chunks have masks
        overwrites = False
        if out is None:
            out = np.empty(self.result_shape(data.shape, border), self.dtype)
        elif in_place.is_same_array(out, data):
            overwrites = True
        elif in_place.may_overlap(out, data):
            data = data.copy()
        if not data.size:
            out[...] = border.value * self.kernel.total if border.value else 0
            return out

        is_plain = not (self.omit or overwrites or self.dtype.kind == "c")
        if is_plain and out.flags.c_contiguous and out.flags.aligned and out.dtype.isnative:
            self.kernel.filter_real(self.backend, np.asarray(out), np.asarray(data), border)
            return out

        cuts = cut_axes(out.shape, self.kernel.shape)
        later = border_for_later(border, cuts)
        is_constant = border.mode == "zeros" and (self.omit or border.value != 0)
        if is_constant and not self.kernel.is_wide:
            # Add it now. Left for later, it would cost each real filter a copy of the block.
            later = Border.none(data.ndim)
        filter_block = partial(self._filter_block, data, border, later)
        if overwrites:
            in_place.overwrite(out, cuts, filter_block, self.kernel.shape, border.mode)
            return out
        for block in product(*cuts):
            out[block] = filter_block(block)
        return out

    def _filter_block(self, data: Array, border: Border, later: Border, block: Block) -> Array:
        shape = self.kernel.shape
        dtype = self.kernel.dtype
        if data.dtype.kind == "c":
            dtype = np.result_type(dtype, np.complex64)
        cells = read_part(np.asarray(data), block, shape, border, later, dtype)
        if not self.omit:
            return self.kernel.filter(self.backend, cells, later)

        is_missing = np.isnan(cells)
        mask = np.asarray(getattr(data, "mask", False))
        if mask.ndim:
            unmasked = border._replace(value=False)
            is_missing |= read_part(mask, block, shape, unmasked, later, mask.dtype)
        return filter_present(self.backend, self.kernel, cells, is_missing, later)
