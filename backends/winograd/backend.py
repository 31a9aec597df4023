"""Chooses a patch size by shape, and falls back where it must."""

from functools import cache, lru_cache
from math import prod
from typing import final

import numpy as np

from convref import Geometry
from convref.backend import PreparedKernel
from convref.dtypes import Array
from convref.geometry import Shape

from ..numba_direct import NumbaBackend
from ..simd.host import lane_count
from ..simd.memory import round_up
from .filters import HEIGHT, transform_filters
from .loop_nest import correlate
from .matrices import POINTS, TAPS
from .patches import place_patches

# These keep scratch within the limit. F(4×4) makes the weights four times larger.
MOST_CHANNELS = 1024  # in one group
SPARE_NUMBERS = 3 * 2**20  # beyond two copies of w: about 340 channels for F(4×4), 670 for F(2×2)


@final
class WinogradBackend(NumbaBackend):
    """F(2×2, 3×3) or F(4×4, 3×3) for the forward pass and dx, with stride and dilation 1."""

    accuracy = "normwise"
    takes_channels_last = False

    def algorithm(self, geometry: Geometry) -> str:
        return _name(patch_size(geometry, backward=False))

    def gradient_algorithms(self, geometry: Geometry) -> tuple[str, str]:
        return _name(patch_size(geometry, backward=True)), "direct"

    def _convolve(self, x: Array, w: Array, bias: Array | None, geometry: Geometry) -> Array:
        y: Array = self._prepare(w, bias, geometry.groups)(x, geometry)
        return y

    def _prepare(self, w: Array, bias: Array | None, groups: int) -> PreparedKernel:
        direct = super()._prepare(w, bias, groups)
        offsets = np.zeros(len(w), w.dtype) if bias is None else bias

        @cache
        def filters(m: int) -> Array:  # the patch size depends on x
            return transform_filters(w, groups, m, False, self.threads)

        def convolve(x: Array, geometry: Geometry) -> Array:
            if m := patch_size(geometry, backward=False):
                y, corner = np.empty(geometry.y_shape, x.dtype), _corner(geometry, False)
                if correlate(y, x, filters(m), offsets, corner, self.threads):
                    return y
                self.fallbacks += 1
            result: Array = direct(x, geometry)
            return result

        return convolve

    def _input_gradient(self, dy: Array, w: Array, geometry: Geometry) -> Array:
        if m := patch_size(geometry, backward=True):
            filters = transform_filters(w, geometry.groups, m, True, self.threads)
            dx, corner = np.empty(geometry.x_shape, w.dtype), _corner(geometry, True)
            no_bias = np.zeros(geometry.in_channels, w.dtype)
            if correlate(dx, dy, filters, no_bias, corner, self.threads):
                return dx
            self.fallbacks += 1
        return super()._input_gradient(dy, w, geometry)


@lru_cache(maxsize=256)
def patch_size(geometry: Geometry, backward: bool) -> int | None:
    """Of the m whose weights fit, return the one that multiplies least, or None if none serves."""
    if (geometry.kernel_size, geometry.stride, geometry.dilation) != ((TAPS, TAPS), (1, 1), (1, 1)):
        return None
    if max(geometry.group_in_channels, geometry.group_out_channels) > MOST_CHANNELS:
        return None
    source, target = (geometry.x_shape, geometry.y_shape)[:: -1 if backward else 1]

    def multiplications(m: int) -> int:
        patches = place_patches(source, target, _corner(geometry, backward), m).total
        return (m + 2) ** 2 * round_up(patches, lane_count(4))  # a vector's idle lanes count too

    inputs, outputs = (shape[1] // geometry.groups for shape in (source, target))
    filters = geometry.groups * round_up(outputs, HEIGHT) * inputs
    room = 2 * prod(geometry.w_shape) + SPARE_NUMBERS
    # The transformed weights must fit beside the one copy of w that the front end may have made.
    affordable = [m for m in POINTS if filters * (TAPS * TAPS + (m + 2) ** 2) <= room]
    return min(affordable, key=multiplications, default=None)


def _corner(geometry: Geometry, backward: bool) -> Shape:
    """Return the padding above and to the left of the source."""
    return tuple(TAPS - 1 - before if backward else before for before, _ in geometry.padding)


def _name(m: int | None) -> str:
    return "direct" if m is None else f"winograd F({m}x{m}, 3x3)"
