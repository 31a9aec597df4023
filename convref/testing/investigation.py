"""Turns many failed checks into few failures: shrink one, learn what it needs, set its like aside.

A failed check that an earlier finding does not account for is shrunk in turn. So is a probe that
fails against a finding's conditions. It either joins that finding, whose conditions then widen
until they are true again, or is another fault.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..convolution import Gradients
from .conditions import Condition, find_conditions
from .features import READ_ONLY
from .mistakes import Mistake
from .naming import name_mistake
from .outcome import COSTS, NO_RESULT, Outcome
from .report import Failure
from .selection import PreparedCheck
from .shrinking import Run, Shrunk, Trials, shrink, symptom, symptoms
from .suite import Check
from .traits import causes
from .variations import complexity, richer
from .wrapping import Target

MOST_FAILURES = 6
CALLS_TO_SHRINK = 600  # for one check
CALLS_TO_PROBE = 250  # for one finding
CALLS_IN_ALL = 2_500
HANGS_IN_ALL = 3 * COSTS["timeout"]
RESULTS = {"y", *Gradients._fields}


@dataclass(eq=False)
class Finding:
    """One fault, as far as it is known.

    Attributes:
        shrunk: Its smallest case.
        symptoms: All the ways in which it has shown.
        failing: Every check that showed it.
        near: Checks that pass, one step from a failing one.
        explained: Failed checks that it accounts for.
        conditions: What is true of all the failing checks.
        steady: Whether a call gives the same outcome each time.
    """

    shrunk: Shrunk
    symptoms: set[str]
    failing: list[Check]
    near: list[Check]
    explained: list[Check] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    steady: bool = True

    @property
    def check(self) -> Check:
        return self.shrunk.outcome.check

    def covers(self, check: Check) -> bool:
        """Whether a check meets the conditions."""
        is_same_operation = check.case.operation == self.check.case.operation
        return is_same_operation and all(condition.holds(check) for condition in self.conditions)

    def accounts_for(self, check: Check) -> set[str]:
        """Return the symptoms that this fault would explain on a check."""
        if not self.covers(check):
            return set()
        if not self.steady:
            return self.symptoms | {"history"}
        if "input changed" in self.symptoms:  # which spoils later calls, and raises if read-only
            raises = {"exception"} if check.case.memory in READ_ONLY else set()
            return (
                self.symptoms
                | raises
                | ({"history", *RESULTS} if check.rule != "agrees" else set())
            )
        return self.symptoms

    def resembles(self, other: "Finding") -> bool:
        """Whether another finding is probably this fault again."""
        if other.check.case.operation != self.check.case.operation:
            return False
        needs = causes(self.check)
        same_causes = needs == causes(other.check)
        nested = self.covers(other.check) or other.covers(self.check)
        if self.symptoms & other.symptoms:
            return same_causes or nested
        both = self.symptoms | other.symptoms
        if both <= RESULTS:  # such as dx and dw
            return same_causes and (bool(needs) or self.conditions == other.conditions)
        # A wrong index gives a wrong value on one case, and raises or crashes on another.
        return same_causes and nested and both <= {*RESULTS, *NO_RESULT} and bool(both & RESULTS)

    def absorb(self, other: "Finding") -> None:
        """Take another finding's evidence, and its case if that is simpler."""
        self.symptoms |= other.symptoms
        self.failing += other.failing
        self.near += other.near
        self.explained += other.explained
        self.steady &= other.steady
        if complexity(other.check) < complexity(self.check):
            self.shrunk = other.shrunk


def investigate(
    target: Target,
    run: Run,
    outcomes: Sequence[Outcome],
    suite: Sequence[Check],
    most: int = MOST_FAILURES,
) -> list[Failure]:
    """Return a failure for each fault among the outcomes, in a bounded number of calls."""
    findings = Investigation(run, outcomes).findings(most)
    named: dict[object, tuple[Finding, Mistake | None]] = {}
    for finding in findings:
        mistake = _known_mistake(target, finding, suite)
        key = (finding.check.case.operation, mistake.name) if mistake else finding
        if key in named:
            first = named[key][0]
            first.absorb(finding)
            first.conditions = [
                each for each in first.conditions if all(map(each.holds, first.failing))
            ]
        else:
            named[key] = finding, mistake
    return [_failure(target, finding, mistake) for finding, mistake in named.values()]


class Investigation:
    """The search for the faults behind some outcomes."""

    def __init__(self, run: Run, outcomes: Sequence[Outcome]) -> None:
        self._run = run
        self._passing = [outcome.check for outcome in outcomes if outcome.passed]
        self._queue = deque(outcome for outcome in outcomes if outcome.faults)
        self._findings: list[Finding] = []
        self._trials = Trials(run, 0)
        self._calls_left = CALLS_IN_ALL

    def findings(self, most: int) -> list[Finding]:
        """Work through the failed checks, and through the probes that fail on the way."""
        while self._queue:
            outcome = self._queue.popleft()
            unexplained = self._set_aside(outcome)
            if not unexplained:
                continue
            if self._calls_left > 0 and self._trials.lost_to_hangs < HANGS_IN_ALL:
                self._examine(outcome, unexplained)
            else:
                self._widen(outcome, unexplained)
        return self._findings[:most]

    def _set_aside(self, outcome: Outcome) -> set[str]:
        """Put an outcome down to known faults, and return the symptoms that are left."""
        left = symptoms(outcome)
        for finding in self._findings:
            if accounted := left & finding.accounts_for(outcome.check):
                left -= accounted
                finding.explained.append(outcome.check)
                if accounted & finding.symptoms:
                    finding.failing.append(outcome.check)
        return left

    def _examine(self, outcome: Outcome, wanted: set[str]) -> None:
        if "input changed" in wanted:
            wanted = {"input changed"}  # the rest may follow from it
        self._allow(CALLS_TO_SHRINK)
        shrunk = shrink(outcome, wanted, self._trials)
        failing = [shrunk.outcome.check, outcome.check]
        found = symptoms(shrunk.outcome) & wanted
        finding = Finding(shrunk, found, failing, list(shrunk.passing), [outcome.check])
        finding.steady = self._is_steady(shrunk.outcome)
        self._reconsider(finding)
        if known := next((each for each in self._findings if each.resembles(finding)), None):
            known.absorb(finding)
            self._reconsider(known)
        else:
            self._findings.append(finding)
            self._probe(finding)
        self._calls_left -= self._allowed - self._trials.budget
        if others := [each for each in outcome.faults if symptom(each) not in found]:
            self._queue.append(replace(outcome, faults=tuple(others)))

    def _widen(self, outcome: Outcome, wanted: set[str]) -> None:
        """With no calls left to tell faults apart, claim nothing that this outcome contradicts."""
        for finding in self._findings:
            same_operation = finding.check.case.operation == outcome.check.case.operation
            if same_operation and finding.symptoms & wanted:
                finding.conditions = [c for c in finding.conditions if c.holds(outcome.check)]

    def _probe(self, finding: Finding) -> None:
        """Vary the smallest case to find more that it needs; then try to fail without each."""
        if not finding.steady or finding.shrunk.outcome.cost:
            return
        self._calls_left -= self._allowed - self._trials.budget
        self._allow(CALLS_TO_PROBE)
        for check in richer(finding.check):
            trial = self._trials.attempt(check)
            if symptoms(trial) & finding.symptoms:
                finding.failing.append(trial.check)
                if extra := symptoms(trial) & RESULTS - finding.symptoms:
                    faults = tuple(each for each in trial.faults if symptom(each) in extra)
                    self._queue.append(replace(trial, faults=faults))
            elif trial.passed:
                finding.near.append(check)
        self._reconsider(finding)
        for condition in finding.conditions:
            misses = [check for check in finding.near if not condition.holds(check)]
            for check in richer(max(misses, key=complexity)):
                if not condition.holds(check):
                    trial = self._trials.attempt(check)
                    if symptoms(trial) & finding.symptoms:
                        self._queue.append(trial)

    def _reconsider(self, finding: Finding) -> None:
        operation = finding.check.case.operation
        passing = [check for check in self._passing if check.case.operation == operation]
        near = finding.near if finding.steady else []
        sizes = finding.shrunk.minimal
        finding.conditions = find_conditions(finding.failing, near, passing, sizes=sizes)

    def _is_steady(self, outcome: Outcome) -> bool:
        """Whether a failing call fails in the same way again, and one that passed still passes."""
        if outcome.cost or not symptoms(outcome) <= RESULTS:
            return True  # a message may hold an address, and the other rules vary their calls
        again = self._run(outcome.check)
        if list(map(str, again.faults)) != list(map(str, outcome.faults)):
            return False
        operation = outcome.check.case.operation
        earlier = [check for check in self._passing if check.case.operation == operation]
        return all(self._run(check).passed for check in earlier[:3])

    def _allow(self, calls: int) -> None:
        self._allowed = self._trials.budget = calls


def _known_mistake(target: Target, finding: Finding, suite: Sequence[Check]) -> Mistake | None:
    kinds = {fault.kind for fault in finding.shrunk.outcome.faults}
    if not finding.steady or not kinds <= {"value", "shape", "dtype", "exception"}:
        return None
    if finding.check.rule != "agrees" or isinstance(finding.check, PreparedCheck):
        return None
    case = finding.check.case
    failing = [check.case for check in finding.failing]
    others = [check.case for check in suite if check.case.operation == case.operation]
    return name_mistake(target, case, failing, others, dtypes="dtype" in finding.symptoms)


def _failure(target: Target, finding: Finding, mistake: Mistake | None) -> Failure:
    faults = finding.shrunk.outcome.faults
    return Failure(
        finding.check.case,
        next(fault for fault in faults if symptom(fault) in finding.symptoms),
        tuple(map(str, finding.conditions)),
        _diagnosis(finding, mistake),
        _snippet(target, finding.check),
        tuple(dict.fromkeys(check.name for check in finding.explained if check.label != "varied")),
        mistake.name if mistake else None,
        mistake.lesson if mistake else None,
    )


def _diagnosis(finding: Finding, mistake: Mistake | None) -> str:
    clauses = (
        [f"only when {' and '.join(map(str, finding.conditions))}"] if finding.conditions else []
    )
    wrong = [name for name in Gradients._fields if name in finding.symptoms]
    is_gradient = finding.check.case.operation == "convolve_gradient"
    if is_gradient and len(wrong) == len(finding.symptoms) < len(Gradients._fields):
        clauses.append(f"only {' and '.join(wrong)}")

    sentences = [f"Wrong {' and '.join(clauses)}."] if clauses else []
    if not finding.steady or "history" in finding.symptoms:
        sentences.append("The result depends on earlier calls, or on uninitialised memory.")
    elif not finding.conditions and finding.shrunk.minimal:
        simplest = "No one condition is common to all the failing cases."
        sentences.append(simplest if finding.shrunk.passing else "Even the simplest case fails.")
    if not finding.shrunk.minimal:
        sentences.append("Shrinking was cut short, so a smaller case may fail too.")
    if mistake:
        sentences.append(f"It matches a known mistake: {mistake.description}. See {mistake.lesson}")
    return " ".join(sentences)


def _snippet(target: Target, check: Check) -> str:
    arguments = [target.arguments, f"case={check.case}"]
    arguments += [f"rule={check.rule!r}"] if check.rule != "agrees" else []
    arguments += ["prepared=True"] if isinstance(check, PreparedCheck) else []
    imports = ["from convref.testing import Case, assert_case", *target.setup]
    return "\n".join([*imports, f"assert_case({', '.join(arguments)})", ""])
