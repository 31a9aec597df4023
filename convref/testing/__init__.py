"""What "agrees with naive" means, as code.

An `expect_*` function works out, once, the right values and the allowed error for your own
operands. The `Expectation` that it returns then judges any number of results.

>>> import convref
>>> x, w = [[1, 2, 3]], [[[1, 10]]]
>>> expectation = expect_convolution(x, w, padding="same")
>>> expectation.compare(convref.get_backend("numpy").convolve(x, w, padding="same"))
Comparison(share=0.0, wrong=0, mismatch=None)

`checks` yields the suite: named `Check`s, each a `Case` and a rule, to run on a backend or on any
other function.
"""

from .case import CONVOLUTIONS, OPERATIONS, Case
from .data import operands
from .elementwise import expect_elementwise
from .expectation import Comparison, Expectation, Mismatch, NaiveWork
from .generated import draw_case, draw_presentation
from .sampling import sparse_dy
from .subject import Subject, backend_subject, prepared_subject
from .suite import Check, checks
from .sums import expect_convolution, expect_gradients, expect_transpose
from .verdict import expect_case

__all__ = [
    "CONVOLUTIONS",
    "OPERATIONS",
    "Case",
    "Check",
    "Comparison",
    "Expectation",
    "Mismatch",
    "NaiveWork",
    "Subject",
    "backend_subject",
    "checks",
    "draw_case",
    "draw_presentation",
    "expect_case",
    "expect_convolution",
    "expect_elementwise",
    "expect_gradients",
    "expect_transpose",
    "operands",
    "prepared_subject",
    "sparse_dy",
]
