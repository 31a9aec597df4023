"""The base of backends that trade accuracy for speed, and leave the rest to a direct kernel."""

from convref import Backend, Description, Geometry, get_backend
from convref.arrays import Arrays
from convref.dtypes import Array


class DirectFallback(Backend):
    """Every kernel but `_convolve`, run by `numba`. A subclass overrides those that it covers.

    Attributes:
        direct: The backend for whatever the algorithm does not cover, non-finite input included.
    """

    accuracy = "normwise"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self.direct = get_backend("numba", threads=self.threads)

    def describe(self) -> Description:
        return self.direct.describe()

    def _arrays(self, *values: object) -> Arrays:
        return self.direct._arrays(*values)

    def _keeps(self, is_finite: bool) -> bool:
        """Return whether to keep the algorithm's result, and count it if not."""
        self.fallbacks += not is_finite
        return is_finite

    def _input_gradient(self, dy: Array, w: Array, geometry: Geometry) -> Array:
        return self.direct._input_gradient(dy, w, geometry)

    def _weight_gradient(self, x: Array, dy: Array, geometry: Geometry) -> Array:
        return self.direct._weight_gradient(x, dy, geometry)

    def _bias_gradient(self, dy: Array) -> Array:
        return self.direct._bias_gradient(dy)

    def _relu(self, x: Array) -> Array:
        return self.direct._relu(x)

    def _tanh(self, x: Array) -> Array:
        return self.direct._tanh(x)

    def _sigmoid(self, x: Array) -> Array:
        return self.direct._sigmoid(x)

    def _softmax(self, x: Array) -> Array:
        return self.direct._softmax(x)

    def _negate(self, x: Array) -> Array:
        return self.direct._negate(x)

    def _relu_gradient(self, y: Array, dy: Array) -> Array:
        return self.direct._relu_gradient(y, dy)

    def _tanh_gradient(self, y: Array, dy: Array) -> Array:
        return self.direct._tanh_gradient(y, dy)

    def _sigmoid_gradient(self, y: Array, dy: Array) -> Array:
        return self.direct._sigmoid_gradient(y, dy)

    def _softmax_gradient(self, y: Array, dy: Array) -> Array:
        return self.direct._softmax_gradient(y, dy)

    def _add(self, a: Array, b: Array) -> Array:
        return self.direct._add(a, b)

    def _multiply(self, a: Array, b: Array) -> Array:
        return self.direct._multiply(a, b)
