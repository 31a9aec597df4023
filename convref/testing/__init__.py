"""What "agrees with naive" means, as code.

An `expect_*` function works out, once, the right values and the allowed error for your own
operands. The `Expectation` that it returns then judges any number of results.

>>> import convref
>>> x, w = [[1, 2, 3]], [[[1, 10]]]
>>> expectation = expect_convolution(x, w, padding="same")
>>> expectation.compare(convref.get_backend("numpy").convolve(x, w, padding="same"))
Comparison(share=0.0, wrong=0, mismatch=None)
"""

from .elementwise import expect_elementwise
from .expectation import Comparison, Expectation, Mismatch, NaiveWork
from .sampling import sparse_dy
from .sums import expect_convolution, expect_gradients, expect_transpose

__all__ = [
    "Comparison",
    "Expectation",
    "Mismatch",
    "NaiveWork",
    "expect_convolution",
    "expect_elementwise",
    "expect_gradients",
    "expect_transpose",
    "sparse_dy",
]
