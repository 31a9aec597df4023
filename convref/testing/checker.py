"""`check`: run the suite on anyone's code, and report what is wrong and what was not tested."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .cases.case import OPERATIONS, Case
from .cases.data import operands
from .diagnosis.investigation import investigate
from .expectations.bounds import check_accuracy
from .report import Failure, Report
from .running.features import FEATURES, FRONT_FEATURES, Names, choose_features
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
            that it does not compute. For an activation it is `g(y, dy)`, and returns `dx`.
        op: The `Backend` method that the function stands for. The default is `"convolve"`, and
            every operation for a backend.
        ndim: The number of spatial axes.
        skip: Features to leave out, such as `"groups"` or `"nan"`.
        include: Features to add, such as `"same"`. A backend has them all.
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
        self._features = choose_features(skip, include, everything=self.target.is_backend)
        self._asked_for = self._features.union(set(FEATURES).difference(FRONT_FEATURES))
        self._accuracy = check_accuracy(self.target.accuracy if accuracy is None else accuracy)
        self._suite = list(map(self._held, all_checks(self.target, ndim, seed)))
        self.checks = list(filter(self._selects, self._suite))

    def run(self, check: Check) -> Outcome:
        """Run one check. It is skipped if the code declines it, or if it is too large."""
        if not self._selects(check):
            return Outcome(check, skipped="a feature is left out")
        if check.case.work > (limit := self._limit(check.case)):
            return Outcome(check, skipped=f"over max_terms={int(limit)}")
        return run_check(self._held(check), self.target.subject)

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
        return Report(
            self.target.name,
            self._seed,
            checks_passed=sum(outcome.passed for outcome in outcomes),
            checks_failed=sum(bool(outcome.faults) for outcome in outcomes),
            checks_skipped=sum(outcome.skipped is not None for outcome in outcomes),
            untested=tuple(self._untested(outcomes)),
            failures=tuple(investigate(self.target, self.run, outcomes, self.checks)),
        )

    def _held(self, check: Check) -> Check:
        """Return the check under this run's error model. Only convolutions have a choice."""
        if not check.case.is_convolution or check.case.accuracy == self._accuracy:
            return check
        return replace(check, case=replace(check.case, accuracy=self._accuracy))

    def _selects(self, check: Check) -> bool:
        return check_features(check) <= self._features and can_take(self.target, check.case)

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

    def _untested(self, outcomes: list[Outcome]) -> list[str]:
        ran = [outcome for outcome in outcomes if outcome.skipped is None]
        offered = _operations_by_feature(self._suite)
        tested = _operations_by_feature([outcome.check for outcome in ran])
        operations = {outcome.check.case.operation for outcome in ran}

        untested = [name for name in self.target.keywords if name not in operations]
        if self._accuracy == "normwise":
            untested.append("componentwise accuracy")
        gradients = {f"{name}_gradient" for name in self.target.keywords}
        if gradients.intersection(OPERATIONS).difference(self.target.keywords):
            untested.append("gradient")
        untested += sorted({name for outcome in ran for name in outcome.missing}, reverse=True)
        for feature in FEATURES:
            gaps = sorted((offered[feature] & operations) - tested[feature])
            if gaps and (feature in self._asked_for or self.target.is_backend):
                untested += (
                    [f"{feature} in {gap}" for gap in gaps] if tested[feature] else [feature]
                )

        reasons = Counter(_reason(each.skipped) for each in outcomes if each.skipped is not None)
        return untested + [f"{count} checks {reason}" for reason, count in reasons.items()]


def _operations_by_feature(checks: list[Check]) -> dict[str, set[str]]:
    operations: dict[str, set[str]] = {feature: set() for feature in FEATURES}
    for check in checks:
        for feature in check_features(check):
            operations[feature].add(check.case.operation)
    return operations


def _reason(skipped: str) -> str:
    return skipped if skipped.startswith(("over ", "after ")) else "not implemented"
