"""What "agrees with naive" means, as code.

`check` tests a function or a backend, and `assert_convolution` one result. The rest are parts.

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

from .assertions import assert_case, assert_convolution
from .case import CONVOLUTIONS, OPERATIONS, Case
from .checker import Checker, check
from .data import operands
from .elementwise import expect_elementwise
from .expectation import Comparison, Expectation, Mismatch, NaiveWork
from .features import FEATURES
from .generated import draw_case, draw_presentation
from .loading import load
from .outcome import Outcome
from .pytest_checks import parametrize_with_checks
from .report import Failure, Report
from .sampling import sparse_dy
from .source import recall
from .subject import Subject, backend_subject, prepared_subject
from .suite import Check, checks
from .sums import expect_convolution, expect_gradients, expect_transpose
from .verdict import expect_case
from .wrapping import CallFailed, Target, make_target

__all__ = [
    "CONVOLUTIONS",
    "FEATURES",
    "OPERATIONS",
    "CallFailed",
    "Case",
    "Check",
    "Checker",
    "Comparison",
    "Expectation",
    "Failure",
    "Mismatch",
    "NaiveWork",
    "Outcome",
    "Report",
    "Subject",
    "Target",
    "assert_case",
    "assert_convolution",
    "backend_subject",
    "check",
    "checks",
    "draw_case",
    "draw_presentation",
    "expect_case",
    "expect_convolution",
    "expect_elementwise",
    "expect_gradients",
    "expect_transpose",
    "load",
    "make_target",
    "operands",
    "parametrize_with_checks",
    "prepared_subject",
    "recall",
    "sparse_dy",
]
