"""The `winograd` backend's hooks. What Winograd does not win or cannot do goes to `numba`."""

from functools import lru_cache
from typing import Any, final

import numpy as np

from convref import Geometry
from convref.dtypes import Array, DType
from convref.geometry import Shape

from ..numba_direct import NumbaBackend
from ..numba_direct.problem import plain_problem, strides_of
from ..numba_direct.weights import as_they_lie
from ..simd.memory import aligned_empty
from .cost import Task, patch_size
from .loop_nest import Correlation
from .weight_gradient import WeightGradient

WIDEST_PANEL = 64


@final
class WinogradBackend(NumbaBackend):
    """Winograd's F(m, r) along up to three axes, with stride 1, wherever it is the faster."""

    accuracy = "normwise"

    def algorithm(self, geometry: Geometry) -> str:
        return _name(geometry, "y")

    def prepared_algorithm(self, geometry: Geometry) -> str:
        return _name(geometry, "prepared")

    def gradient_algorithms(self, geometry: Geometry) -> tuple[str, str]:
        return _name(geometry, "dx"), _name(geometry, "dw")

    def _correlate(
        self,
        source: Array,
        w: Array,
        bias: Array | None,
        g: Geometry,
        backward: bool,
        packed: Any = None,
    ) -> Array:
        task: Task = "dx" if backward else "y" if packed is None else "prepared"
        if m := patch_size(g, task):
            plan, kept = _plan(g, task, m, w.dtype, self.threads), {} if packed is None else packed
            shape = g.x_shape if backward else g.y_shape
            if m not in kept:
                padded_bias = np.zeros(shape[1] + WIDEST_PANEL, source.dtype)
                padded_bias[: shape[1]] = 0 if bias is None else bias
                kept[m] = plan.filters(as_they_lie(w, g.groups, backward)), padded_bias
            target = aligned_empty(shape, w.dtype, strides_of(shape, g.channels_last, w.dtype))
            if plan(target.ravel("K"), source.ravel("K"), *kept[m]):
                return target
            self.fallbacks += 1
        return super()._correlate(source, w, bias, g, backward, packed)

    def _weight_gradient(self, x: Array, dy: Array, geometry: Geometry) -> Array:
        if m := patch_size(geometry, "dw"):
            dw: Array = _plan(geometry, "dw", m, x.dtype, self.threads)(x.ravel("K"), dy.ravel("K"))
            if np.isfinite(dw).all():
                return dw.reshape(geometry.w_shape)
            self.fallbacks += 1
        return super()._weight_gradient(x, dy, geometry)


@lru_cache(maxsize=256)
def _plan(g: Geometry, task: Task, m: Shape, dtype: DType, threads: int) -> Any:
    p = plain_problem(g, task == "dx", dtype)
    return (WeightGradient if task == "dw" else Correlation)(p, m, threads)


def _name(geometry: Geometry, task: Task) -> str:
    if m := patch_size(geometry, task):
        return f"winograd F({'x'.join(map(str, m))}, {'x'.join(map(str, geometry.kernel_size))})"
    return "direct"
