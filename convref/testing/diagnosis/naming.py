"""Names a known mistake, but only one whose output matches the code's on case after case."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.adapter import Adapter, CallFailed
from ..adapters.functions import FunctionAdapter
from ..cases.case import INTEGER_DATA, PROBE_DATA, Case
from ..cases.data import operands
from ..expectations.expectation import BoundTooWideError, Expectation
from ..mistakes import MISTAKES, Mistake
from ..running.judging import expect_case, mismatches
from ..running.outcome import guarded, quietly
from ..settings import Settings

CASES_OF_EACH_KIND = 24  # failing ones, and others
LARGEST_CASE = 300_000  # terms
WRONG_MATCHES = 2  # a tiny case alone can match by chance
ULPS = 16

Results = tuple[Any, ...]


def name_mistake(
    adapter: Adapter,
    smallest: Case,
    failing: Sequence[Case],
    others: Sequence[Case],
    *,
    dtypes: bool,
) -> Mistake | None:
    """Return the one mistake that behaves as the code does, where it is wrong and where not.

    Args:
        adapter: The code under test.
        smallest: The shrunk case.
        failing: Richer cases that show the same fault.
        others: Any other cases of that operation.
        dtypes: Whether the fault is in the dtype, which must then match too.
    """
    suspects = {
        mistake.name: _adapted(mistake) for mistake in MISTAKES.values() if mistake.nameable
    }
    suspects = {
        name: suspect
        for name, suspect in suspects.items()
        if smallest.operation in suspect.keywords and suspect.can_take(smallest)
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
                theirs = _results(suspect, case)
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


def _exact(cases: Sequence[Case]) -> list[Case]:
    """Keep the cases on which the order of a sum makes no difference."""
    exact_data = INTEGER_DATA + PROBE_DATA
    return [case for case in cases if case.data in exact_data or not case.is_convolution]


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
