"""Direct convolution: no column matrix, but register tiles, SIMD and threads.

Read the files in this order:

    grid             how every tap becomes a constant offset into a flat buffer
    tiles            the inner kernels, which do nearly all the arithmetic
    packing          how that buffer is filled
    sweep            the loop nest of the forward pass and the input gradient
    weight_gradient  the loop nest of the weight gradient
    blocking         the block sizes of both
    depthwise        a kernel of its own for layers too thin to repay packing
    formulas         activations and arithmetic, which `elementwise` applies to arrays

The others are tools: `vectors`, `memory`, `schedule`, `transposes`, `peak`, `jit`,
`disk_cache` and `host`.
"""

from typing import Any

from convref import Backend, Description, Geometry
from convref.backend import PreparedKernel
from convref.dtypes import Array

try:
    import numba  # noqa: F401
except ImportError as error:
    raise ImportError(f"{error}; install or repair it with `pip install -U numba`") from error

from ..numpy_im2col import chunked
from . import elementwise, formulas, host, peak, sweep, weight_gradient
from .grid import suits
from .transposes import TransposingArrays


class NumbaBackend(Backend):
    """Register-tiled SIMD kernels, compiled for this processor and cached on disk.

    `winograd` and `fft` extend it, and leave to it what their algorithms do not cover.
    """

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._tools = TransposingArrays(self.threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.threads,), {"name": self.name}  # a pickle names no internals

    def run_at_peak(self) -> int:
        return peak.multiply_add_registers(self.threads)

    def _arrays(self, *values: object) -> TransposingArrays:
        return self._tools

    def algorithm(self, geometry: Geometry) -> str:
        return "direct" if suits(geometry) else "im2col"

    def describe(self) -> Description:
        return Description(vector_bits=host.VECTOR_BITS, threads=self.threads)

    def _convolve(self, x: Array, w: Array, bias: Array | None, geometry: Geometry) -> Array:
        y: Array = self._prepare(w, bias, geometry.groups)(x, geometry)
        return y

    def _prepare(self, w: Array, bias: Array | None, groups: int) -> PreparedKernel:
        direct = sweep.prepare(w, bias, self.threads)
        # im2col gets one thread, so that results do not depend on the count.
        return lambda x, g: direct(x, g) if suits(g) else chunked.convolve(x, w, bias, g, 1)

    def _input_gradient(self, dy: Array, w: Array, geometry: Geometry) -> Array:
        if not suits(geometry):
            return chunked.input_gradient(dy, w, geometry, 1)
        return sweep.input_gradient(dy, w, geometry, self.threads)

    def _weight_gradient(self, x: Array, dy: Array, geometry: Geometry) -> Array:
        if not suits(geometry):
            return chunked.weight_gradient(x, dy, geometry, 1)
        return weight_gradient.weight_gradient(x, dy, geometry, self.threads)

    def _bias_gradient(self, dy: Array) -> Array:
        return weight_gradient.bias_gradient(dy, self.threads)

    def _relu(self, x: Array) -> Array:
        return elementwise.apply_unary(formulas.relu, x, self.threads)

    def _tanh(self, x: Array) -> Array:
        return elementwise.apply_unary(formulas.tanh, x, self.threads)

    def _sigmoid(self, x: Array) -> Array:
        return elementwise.apply_unary(formulas.sigmoid, x, self.threads)

    def _softmax(self, x: Array) -> Array:
        return elementwise.softmax(x, self.threads)

    def _relu_gradient(self, y: Array, dy: Array) -> Array:
        return elementwise.apply_binary(formulas.relu_gradient, y, dy, self.threads)

    def _tanh_gradient(self, y: Array, dy: Array) -> Array:
        return elementwise.apply_binary(formulas.tanh_gradient, y, dy, self.threads)

    def _sigmoid_gradient(self, y: Array, dy: Array) -> Array:
        return elementwise.apply_binary(formulas.sigmoid_gradient, y, dy, self.threads)

    def _softmax_gradient(self, y: Array, dy: Array) -> Array:
        return elementwise.softmax_gradient(y, dy, self.threads)

    def _add(self, a: Array, b: Array) -> Array:
        return elementwise.apply_binary(formulas.add, a, b, self.threads)

    def _multiply(self, a: Array, b: Array) -> Array:
        return elementwise.apply_binary(formulas.multiply, a, b, self.threads)

    def _negate(self, x: Array) -> Array:
        return elementwise.apply_unary(formulas.negate, x, self.threads)
