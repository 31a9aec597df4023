"""The `numpy` backend's kernels."""

from collections.abc import Callable
from typing import Any, final

import numpy as np

from convref import Backend, Description, Geometry
from convref.dtypes import Array
from convref.threads import delaying_forks

from . import chunked, whole

WHOLE_FLOPS = 2**19  # up to here the column matrix is small, and threads would not pay


@final
class NumpyBackend(Backend):
    """im2col, a matrix product and col2im. The other operations are NumPy expressions."""

    def describe(self) -> Description:
        return Description(threads=self.threads)

    def algorithm(self, geometry: Geometry) -> str:
        return "im2col"

    def _convolve(self, x: Array, w: Array, bias: Array | None, geometry: Geometry) -> Array:
        return self._by_size(whole.convolve, chunked.convolve, geometry, x, w, bias)

    def _input_gradient(self, dy: Array, w: Array, geometry: Geometry) -> Array:
        return self._by_size(whole.input_gradient, chunked.input_gradient, geometry, dy, w)

    def _weight_gradient(self, x: Array, dy: Array, geometry: Geometry) -> Array:
        return self._by_size(whole.weight_gradient, chunked.weight_gradient, geometry, x, dy)

    def _by_size(
        self, small: Callable[..., Array], large: Callable[..., Array], g: Geometry, *arrays: Any
    ) -> Array:
        if g.flops > WHOLE_FLOPS:
            return large(*arrays, g, self.threads)
        with delaying_forks():  # a fork in the middle of a BLAS call can hang
            return small(*arrays, g)

    def _bias_gradient(self, dy: Array) -> Array:
        per_sample = dy.reshape(*dy.shape[:2], -1).sum(axis=2)
        # NumPy sums pairwise only along the last axis, so a long batch is summed in float64.
        db: Array = per_sample.sum(axis=0, dtype=np.float64).astype(dy.dtype)
        return db

    def _relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def _tanh(self, x: Array) -> Array:
        return np.tanh(x)

    def _sigmoid(self, x: Array) -> Array:
        # exp overflows only where the result is below the smallest normal number, and gives 0.
        y: Array = 1 / (1 + np.exp(-x))
        return y

    def _softmax(self, x: Array) -> Array:
        powers: Array = x - x.max(axis=-1, keepdims=True)
        np.exp(powers, out=powers)
        powers /= powers.sum(axis=-1, keepdims=True)
        return powers

    def _relu_gradient(self, y: Array, dy: Array) -> Array:
        return np.where(y <= 0, 0, dy)

    def _tanh_gradient(self, y: Array, dy: Array) -> Array:
        dx: Array = dy * (1 - y * y)
        return dx

    def _sigmoid_gradient(self, y: Array, dy: Array) -> Array:
        dx: Array = dy * y * (1 - y)
        return dx

    def _softmax_gradient(self, y: Array, dy: Array) -> Array:
        mean = (y * dy).sum(axis=-1, keepdims=True)
        dx: Array = y * (dy - mean)
        return dx

    def _add(self, a: Array, b: Array) -> Array:
        return a + b

    def _multiply(self, a: Array, b: Array) -> Array:
        return a * b

    def _negate(self, x: Array) -> Array:
        return -x
