"""The `numba` backend's operations other than convolution and `apply_filter`.

formulas     the activations and arithmetic, on one vector
elementwise  the loops that apply a formula to arrays
reductions   softmax, its gradient and db, which sum along an axis
arrays       copies between layouts and dtypes
backend      the hooks
"""

from .backend import NumbaOperations

__all__ = ["NumbaOperations"]
