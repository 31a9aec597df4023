"""What a case's results should be, and where actual ones differ."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...dtypes import Array
from ..cases.case import INTEGER_DATA, PROBE_DATA, Case
from ..cases.data import operands
from ..expectations.elementwise import expect_elementwise
from ..expectations.expectation import Expectation, Mismatch
from ..expectations.sums import expect_convolution, expect_gradients

# `naive` is slow and the suite has hundreds of results. So it computes all of a small integer
# case, and only a sample of any other. The budgets count terms.
SMALL_WORK = 2_000
WHOLE_BUDGET = 10_000
SAMPLE_BUDGET = 600


def expect_call(case: Case, arrays: dict[str, Array]) -> tuple[Expectation, ...]:
    """Return an expectation for each result of a case's call on these arrays."""
    if not case.is_convolution:
        return (expect_elementwise(case.operation, *arrays.values(), **case.options),)
    is_whole = case.data == "integers" and case.work <= SMALL_WORK
    budget = WHOLE_BUDGET if is_whole else SAMPLE_BUDGET
    keywords: dict[str, Any] = {"transposed": case.is_transposed, "seed": case.seed}
    keywords.update(case.options, budget=budget)
    if case.gradients:
        expectations = filter(None, expect_gradients(*arrays.values(), wrt=case.wrt, **keywords))
        return tuple(_with_bound(case, each) for each in expectations)
    return (_with_bound(case, expect_convolution(*arrays.values(), **keywords)),)


def expect_case(case: Case) -> tuple[Expectation, ...]:
    """Return an expectation for each result of a case. They are cached, so do not edit them."""
    case = replace(case, memory="contiguous", prepared=False)
    is_exact = case.is_convolution and case.data in INTEGER_DATA
    if is_exact and case.dtype != "float32" and case.accuracy == "componentwise":
        # The integers are the same in every dtype, and so are their exact sums.
        shared = _expect_cached(replace(case, dtype="float32"))
        return tuple(replace(each, dtype=np.dtype(case.dtype)).exactly() for each in shared)
    return _expect_cached(case)


def mismatches(expectations: Sequence[Expectation], results: Sequence[Any]) -> list[Mismatch]:
    """Return the first fault of each result that has one."""
    if len(results) != len(expectations):
        return [Mismatch("count", "the results", len(expectations), len(results))]
    comparisons = [each.compare(result) for each, result in zip(expectations, results)]
    return [comparison.mismatch for comparison in comparisons if comparison.mismatch]


@lru_cache(maxsize=2048)
def _expect_cached(case: Case) -> tuple[Expectation, ...]:
    return expect_call(case, operands(case))


def _with_bound(case: Case, expectation: Expectation) -> Expectation:
    if case.accuracy == "normwise" and expectation.norm is not None:
        return expectation.under(case.accuracy, integers=case.data in INTEGER_DATA)
    return expectation.exactly() if _is_exact(case, expectation.name) else expectation


def _is_exact(case: Case, result: str) -> bool:
    if (case.data, result) == ("probe", "db"):
        return False  # it sums the full mantissas of dy, with no one-hot factor
    return case.data in INTEGER_DATA + PROBE_DATA
