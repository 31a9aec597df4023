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
from .cases.case import CONVOLUTIONS, OPERATIONS, Case
from .cases.data import operands
from .cases.generated import draw_case, draw_presentation
from .checker import Checker, check
from .expectations.elementwise import expect_elementwise
from .expectations.expectation import Comparison, Expectation, Mismatch, NaiveWork
from .expectations.sampling import sparse_dy
from .expectations.sums import expect_convolution, expect_gradients, expect_transpose
from .pytest_checks import parametrize_with_checks
from .report import Failure, Report
from .running.features import FEATURES
from .running.outcome import Outcome
from .running.subject import Subject, backend_subject, prepared_subject
from .running.suite import Check, checks
from .running.verdict import expect_case
from .targets.loading import load
from .targets.source import recall
from .targets.wrapping import CallFailed, Target, make_target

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
