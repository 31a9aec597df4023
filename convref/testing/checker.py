"""`check`: run the suite on anyone's code, and report what is wrong and what was not tested."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .cases.case import OPERATIONS, Case
from .cases.data import operands
from .diagnosis.investigation import investigate
from .expectations.bounds import check_accuracy
from .report import Failure, Report
from .running import gaps
from .running.features import Names, choose_features, feature_names
from .running.outcome import COSTS, Outcome, guarded, quietly, run_check
from .running.selection import all_checks, can_take, check_features
from .running.suite import Check
from .targets.wrapping import COUNT_LINES, CallFailed, Checkable, make_target

PYTHON_LOOP_TERMS = 100_000  # the largest case for code that loops over positions in Python
PATIENCE = 3 * COSTS["timeout"]  # a run stops once its crashes and time-outs have cost this


def check(
    subject: Checkable,
    *,
    gradient: Callable[..., Any] | None = None,
    op: str | None = None,
    ndim: int = 2,
    skip: Names = (),
    include: Names = (),
    require: Names = (),
    arrays: str = "numpy",
    device: Any = None,
    seed: int = 0,
    max_terms: float | None = None,
    accuracy: str | None = None,
) -> Report:
    """Test a convolution, show the smallest failing case of each fault, and say what it needs.

    >>> import numpy as np
    >>> check(np.tanh, op="tanh").passed
    True
    >>> print(check(np.abs, op="relu").failures[0].mismatch)  # doctest: +ELLIPSIS
    y[0] is ..., expected 0.0

    Args:
        subject: A function `f(x, w, bias=, stride=, padding=, dilation=, groups=)`, which gets
            only the keywords that it names. Or a `Backend`, its class or its name.
        gradient: A function `g(x, w, dy, ...)` that returns `(dx, dw, db)`, with `None` for any
            that `skip` names. For an activation it is `g(y, dy)`, and returns `dx`.
        op: The `Backend` method that the function stands for. The default is `"convolve"`, and
            every operation for a backend.
        ndim: The number of spatial axes.
        skip: Features to leave out, such as `"groups"`, `"nan"` or `"db"`.
        include: Features to add, such as `"same"`. A backend has them all.
        require: Features that must be tested, such as `"stride"` or `"dw"`, or else the report is
            incomplete. They are included too.
        arrays: What the functions take and return: `"numpy"`, `"torch"` or `"jax"`.
        device: Where those arrays go, such as `"cuda"`.
        seed: Chooses the values, and the shapes of the generated cases.
        max_terms: Leaves out cases with more multiplications than this. The default is 100,000
            for code that loops over output positions in Python, and otherwise no limit.
        accuracy: The error model: `"componentwise"`, or `"normwise"` for Winograd and FFT. The
            default is what a backend declares, and componentwise for a function.

    Raises:
        TypeError: The function cannot be called as `op`.
        ValueError: An argument is not valid, such as a misspelled feature.
    """
    target = make_target(subject, gradient=gradient, op=op, arrays=arrays, device=device)
    checker = Checker(
        target,
        ndim=ndim,
        skip=skip,
        include=include,
        require=require,
        seed=seed,
        max_terms=max_terms,
        accuracy=accuracy,
    )
    return checker.report()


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

    def __init__(
        self,
        subject: Checkable,
        *,
        gradient: Callable[..., Any] | None = None,
        op: str | None = None,
        ndim: int = 2,
        skip: Names = (),
        include: Names = (),
        require: Names = (),
        arrays: str = "numpy",
        device: Any = None,
        seed: int = 0,
        max_terms: float | None = None,
        accuracy: str | None = None,
    ) -> None:
        for name, value, least in (("ndim", ndim, 1), ("seed", seed, 0)):
            if not isinstance(value, int) or value < least:
                raise ValueError(f"{name}={value!r} must be an integer of at least {least}")
        if max_terms is not None and not max_terms >= 1:
            raise ValueError(f"max_terms={max_terms!r} must be at least 1")
        self.target = make_target(subject, gradient=gradient, op=op, arrays=arrays, device=device)
        self._ndim, self._seed = ndim, seed
        self._limits = {} if max_terms is None else dict.fromkeys(OPERATIONS, max_terms)
        required = feature_names("require", require)
        self._features = choose_features(skip, include, required, everything=self.target.is_backend)
        self._accuracy = check_accuracy(self.target.accuracy if accuracy is None else accuracy)
        self._suite = list(all_checks(self.target, ndim, seed, self._features))
        self.checks = list(filter(None, map(self._selected, self._suite)))
        within = [each for each in self.checks if each.case.work <= (max_terms or math.inf)]
        self.unmet = tuple(gaps.unmet(self._suite, within, required)) if required else ()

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
            if cost < PATIENCE:
                outcomes.append(self.run(check))
                cost += outcomes[-1].cost
            else:
                outcomes.append(Outcome(check, skipped="after repeated crashes or time-outs"))
        untested = gaps.untested(self.target, self._suite, outcomes, self._features)
        return Report(
            self.target.name,
            self._seed,
            checks_passed=sum(outcome.passed for outcome in outcomes),
            checks_failed=sum(bool(outcome.faults) for outcome in outcomes),
            checks_skipped=sum(not outcome.passed and not outcome.faults for outcome in outcomes),
            untested=(*["componentwise accuracy"] * (self._accuracy == "normwise"), *untested),
            failures=tuple(investigate(self.target, self.run, outcomes, self.checks)),
            missing=(*self.unmet, *gaps.unwritten(outcomes)),
        )

    def _run(self, check: Check) -> Outcome:
        return run_check(check, self.target.subject)

    def _selected(self, check: Check) -> Check | None:
        """Return the check for this run's gradients and error model, unless it is left out."""
        case = check.case.without(set(check.case.gradients) - self._features)
        if case is None or not can_take(self.target, case):
            return None
        if case.is_convolution and case.accuracy != self._accuracy:
            case = replace(case, accuracy=self._accuracy)
        check = replace(check, case=case)
        return check if check_features(check) <= self._features else None

    def _limit(self, case: Case) -> float:
        if case.operation not in self._limits:
            if not case.is_convolution or case.work <= PYTHON_LOOP_TERMS:
                return math.inf
            loops = self._loops_in_python(case)
            self._limits[case.operation] = PYTHON_LOOP_TERMS if loops else math.inf
        return self._limits[case.operation]

    def _loops_in_python(self, like: Case) -> bool:
        """Whether each added output position makes the code run more lines of Python."""
        narrow, wide = (
            Case(like.operation, dtype=like.dtype, size=(4, width), kernel=(2, 2))
            for width in (5, 205)
        )
        lines = []
        for case in (narrow.with_rank(self._ndim), wide.with_rank(self._ndim)):
            arrays = operands(case).values()
            try:
                with quietly():
                    count = guarded(self.target.subject)(COUNT_LINES + case.operation, *arrays)
            except (NotImplementedError, CallFailed):
                return False
            lines.append(int(count[0]))
        return lines[1] - lines[0] >= wide.size[-1] - narrow.size[-1]
