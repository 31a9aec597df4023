"""`check`: run the suite on anyone's code, and report what is wrong and what was not tested."""

import math
from dataclasses import replace
from inspect import signature
from typing import Any

from .adapters import Checkable, adapt
from .adapters.adapter import CallFailed, MissingGradientError
from .cases.case import OPERATIONS, Case
from .cases.features import DEFAULT_FEATURES, FEATURES, features_of
from .diagnosis.investigation import investigate
from .report import Failure, Report
from .running import gaps
from .running.outcome import COSTS, Outcome, guarded, quietly, run_check
from .running.selection import all_checks, has_normwise_bound
from .running.suite import Check
from .settings import Settings

PYTHON_LOOP_TERMS = 100_000  # the largest case for code that loops over positions in Python
MOST_COST = 3 * COSTS["timeout"]  # a run stops once its crashes and time-outs have cost this


def check(subject: Checkable, **keywords: Any) -> Report:
    """Test a convolution, show the smallest failing case of each fault, and say what it needs.

    >>> import numpy as np
    >>> check(np.tanh, op="tanh").passed
    True
    >>> print(check(np.abs, op="relu").failures[0].mismatch)  # doctest: +ELLIPSIS
    y[0] is ..., expected 0.0

    Args:
        subject: A function `f(x, w, bias=, stride=, padding=, dilation=, groups=)`, which gets
            only the keywords that it names. Or a `Backend`, its class or its name.
        keywords: See [`Settings`][convref.testing.Settings].

    Raises:
        TypeError: The function cannot be called as `op`.
        ValueError: An argument is not valid, such as a misspelled feature.
    """
    return Checker(subject, **keywords).report()


# So that `help` and completion at a prompt list the keywords.
check.__signature__ = signature(check).replace(  # type: ignore[attr-defined]
    parameters=[signature(check).parameters["subject"], *signature(Settings).parameters.values()]
)


class Checker:
    """`check` in steps, for a test runner. It takes the same arguments.

    Making one calls none of the checked code.

    >>> checker = Checker("numpy", op="negate")
    >>> checker.run(checker.checks[0]).passed
    True

    Attributes:
        target: The code under test.
        checks: The selected checks. Each has a unique `name`.
        unmet: What `require` names and no selected check can test, each with what to do about it.
    """

    def __init__(self, subject: Checkable, **keywords: Any) -> None:
        self._settings = settings = Settings(**keywords)
        self.target = adapt(subject, settings)
        limit = settings.max_terms
        self._limits = {} if limit is None else dict.fromkeys(OPERATIONS, limit)
        usual = FEATURES if self.target.is_backend else DEFAULT_FEATURES
        self._features = {*usual, *settings.include, *settings.require}.difference(settings.skip)
        self._accuracy = settings.accuracy or self.target.accuracy
        self._suite = list(all_checks(self.target, settings.ndim, settings.seed, self._features))
        self.checks = list(filter(None, map(self._selected, self._suite)))
        within = (each for each in self.checks if each.case.work <= (limit or math.inf))
        required = set(settings.require)
        self.unmet = tuple(gaps.unmet(self._suite, list(within), required)) if required else ()

    def run(self, check: Check) -> Outcome:
        """Run one check. It is skipped if the code declines it, or if it is too large."""
        selected = self._selected(check)
        if selected is None:
            return Outcome(check, skipped="a feature is left out")
        if check.case.work > (limit := self._limit(check.case)):
            return Outcome(check, skipped=f"over max_terms={int(limit)}")
        return self._run(selected)

    def explain(self, outcome: Outcome) -> Failure:
        """Shrink and diagnose the fault of one failed check."""
        return investigate(self.target, self.run, [outcome], self.checks, most=1)[0]

    def report(self) -> Report:
        """Run every selected check, and examine those that fail."""
        outcomes, cost = [], 0
        for check in self.checks:
            if cost < MOST_COST:
                outcomes.append(self.run(check))
                cost += outcomes[-1].cost
            else:
                outcomes.append(Outcome(check, skipped="after repeated crashes or time-outs"))
        untested = gaps.untested(self.target, self._suite, outcomes, self._features)
        return Report(
            self.target.name,
            self._settings.seed,
            checks_passed=sum(outcome.passed for outcome in outcomes),
            checks_failed=sum(bool(outcome.faults) for outcome in outcomes),
            checks_skipped=sum(not outcome.passed and not outcome.faults for outcome in outcomes),
            untested=(*["componentwise accuracy"] * (self._accuracy == "normwise"), *untested),
            failures=tuple(investigate(self.target, self.run, outcomes, self.checks)),
            missing=(*self.unmet, *gaps.unimplemented(outcomes)),
        )

    def _run(self, check: Check) -> Outcome:
        return run_check(check, self.target.call)

    def _selected(self, check: Check) -> Check | None:
        """Return the check for this run's gradients and error model, unless it is left out."""
        case = check.case.without(set(check.case.gradients) - self._features)
        if case is None or not self.target.can_take(case):
            return None
        if self._accuracy == "normwise" and not has_normwise_bound(case):
            return None
        if case.is_convolution and case.accuracy != self._accuracy:
            case = replace(case, accuracy=self._accuracy)
        return replace(check, case=case) if features_of(case) <= self._features else None

    def _limit(self, case: Case) -> float:
        if case.operation not in self._limits:
            if not case.is_convolution or case.work <= PYTHON_LOOP_TERMS:
                return math.inf
            loops = self._loops_in_python(case)
            self._limits[case.operation] = PYTHON_LOOP_TERMS if loops else math.inf
        return self._limits[case.operation]

    def _loops_in_python(self, like: Case) -> bool:
        """Whether each added output position makes the code run more lines of Python."""
        small = Case(like.operation, dtype=like.dtype, kernel=(2, 2), size=(4, 5), wrt=like.wrt)
        cases = [
            replace(small, size=(4, width)).with_rank(self._settings.ndim) for width in (5, 205)
        ]
        try:
            with quietly():
                narrow, wide = map(guarded(self.target.count_lines), cases)
        except MissingGradientError as error:
            others = like.without(error.args)
            return others is not None and self._loops_in_python(others)
        except (NotImplementedError, CallFailed):
            return False
        return wide - narrow >= 200
