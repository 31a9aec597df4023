"""Names a known mistake, but only one whose output matches the code's on case after case."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.adapter import Adapter, CallFailed
from ..adapters.functions import FunctionAdapter
from ..cases.case import EXACT_DATA, Case
from ..cases.data import operands
from ..expectations.elementwise import activate
from ..expectations.expectation import BoundTooWideError, Expectation
from ..mistakes import MISTAKES, Mistake
from ..running.judging import expect_case, mismatches
from ..running.outcome import guarded, quietly
from ..settings import Settings
from .finding import RESULTS, Finding

CASES_OF_EACH_KIND = 24  # failing ones, and others
LARGEST_CASE = 300_000  # terms
WRONG_MATCHES = 2  # a tiny case alone can match by chance
ULPS = 16

Results = tuple[Any, ...]


def name_mistake(
    adapter: Adapter, finding: Finding, failing: Sequence[Case], others: Sequence[Case]
) -> Mistake | None:
    """Return the one mistake that behaves as the code does, where it is wrong and where not.

    Args:
        adapter: The code under test.
        finding: Its fault.
        failing: Richer cases that show that fault.
        others: Any other cases of that operation.
    """
    smallest, dtypes = finding.case, "dtype" in finding.symptoms
    is_of_results = finding.symptoms <= {*RESULTS, "dtype", "exception"}
    if not is_of_results or finding.smallest.check.rule != "agrees" or smallest.prepared:
        return None
    others = [replace(each, wrt=smallest.wrt) for each in others]
    suspects = {
        mistake.name: _adapted(mistake) for mistake in MISTAKES.values() if mistake.nameable
    }
    suspects = {
        name: suspect
        for name, suspect in suspects.items()
        if smallest.operation in suspect.keywords and suspect.can_take(_plain(smallest))
    }
    limit = max(LARGEST_CASE, 4 * smallest.work)
    richer = _spread(_exact(failing) or failing, limit) + _spread(_exact(others), LARGEST_CASE)
    cases = dict.fromkeys([smallest, *richer])
    wrong_matches = dict.fromkeys(suspects, 0)
    for case in cases:
        if not suspects:
            return None
        try:
            actual = _results(adapter, case)
        except NotImplementedError:
            continue
        except CallFailed:
            return None  # no mistake in the gallery crashes or hangs
        expected = expect_case(case)
        try:
            for each in expected:
                each.check_bound()
        except BoundTooWideError:
            continue
        is_wrong = actual is not None and bool(mismatches(expected, actual))
        for name, suspect in list(suspects.items()):
            try:
                theirs = _dressed(_results(suspect, _plain(case)), case)
            except NotImplementedError:
                continue
            if _all_alike(expected, actual, theirs, dtypes):
                wrong_matches[name] += is_wrong
            else:
                del suspects[name]
    named = [name for name in suspects if wrong_matches[name] >= WRONG_MATCHES]
    return MISTAKES[named[0]] if len(named) == 1 else None


def _adapted(mistake: Mistake) -> Adapter:
    return FunctionAdapter(mistake.function, Settings(gradient=mistake.gradient, op=mistake.op))


def _plain(case: Case) -> Case:
    """Return a case as the gallery takes it: channels first."""
    return replace(case, layout=None, kernel_layout=None)


def _dressed(results: Results | None, case: Case) -> Results | None:
    """Give the results for `_plain(case)` the case's layouts, and apply its activation."""
    if results is None or not case.is_convolution:
        return results
    x_order, w_order = case.orders
    orders = {"y": x_order, "dx": x_order, "dw": w_order}
    named = zip(case.gradients or ["y"], results)
    results = tuple(
        orders[name].to_caller(each) if name in orders else each for name, each in named
    )
    return (activate(case.activation, results[0]),) if case.activation else results


def _exact(cases: Sequence[Case]) -> list[Case]:
    """Keep the cases on which the order of a sum makes no difference."""
    return [case for case in cases if case.data in EXACT_DATA or not case.is_convolution]


def _spread(cases: Sequence[Case], limit: int) -> list[Case]:
    """Pick evenly among the cases of at most `limit` terms, each in one dtype."""
    usable = {replace(case, dtype="float32"): case for case in cases if case.work <= limit}
    return list(usable.values())[:: max(len(usable) // CASES_OF_EACH_KIND, 1)]


def _results(adapter: Adapter, case: Case) -> Results | None:
    """Return a call's results, or None if it raised an exception."""
    if not adapter.can_take(case):
        raise NotImplementedError
    try:
        with quietly():
            return guarded(adapter.call)(case, operands(case))
    except CallFailed as error:
        if error.kind != "exception":
            raise
        return None


def _all_alike(
    expected: Sequence[Expectation], ours: Results | None, theirs: Results | None, dtypes: bool
) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    return all(_alike(*each, dtypes) for each in zip(expected, ours, theirs))


@np.errstate(all="ignore")
def _alike(expected: Expectation, ours: Any, theirs: Any, dtypes: bool) -> bool:
    if ours.shape != theirs.shape or ours.dtype.kind not in "biuf":
        return False
    if dtypes and ours.dtype != theirs.dtype:
        return False
    if expected.compare(ours).passed and expected.compare(theirs).passed:
        return True  # right results may still differ, as in how far a NaN spreads
    allowed = 2 * expected.allowed if ours.shape == expected.allowed.shape else 0
    relative = ULPS * float(np.finfo(expected.dtype).eps)
    return bool(np.isclose(ours, theirs, relative, allowed, equal_nan=True).all())
