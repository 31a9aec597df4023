"""Groups many failed checks into a few failures, one for each fault.

It takes a failed check, shrinks it, and varies the result to find the conditions under which it
fails. Other failed checks that meet those conditions count as the same fault. One that does not is
shrunk in turn: it either joins an earlier finding, whose conditions then widen, or is a new fault.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from ..adapters.adapter import Adapter
from ..mistakes import Mistake
from ..report import Failure
from ..running.outcome import COSTS, Outcome
from ..running.suite import Check
from .conditions import find_conditions
from .finding import RESULTS, Finding
from .naming import name_mistake
from .shrinking import TERMS_PER_CALL, Run, Trials, shrink, symptom, symptoms
from .variations import complexity, richer
from .wording import as_failure

MOST_FAILURES = 6
CALLS_TO_SHRINK = 600  # for one check
CALLS_TO_VARY = 250  # for one finding
CALLS_IN_ALL = 2_500
HANGS_IN_ALL = 3 * COSTS["timeout"]
OTHER_SEEDS = 8


def investigate(
    adapter: Adapter,
    run: Run,
    outcomes: Sequence[Outcome],
    suite: Sequence[Check],
    most: int = MOST_FAILURES,
) -> list[Failure]:
    """Return a failure for each fault among the outcomes, in a bounded number of calls."""
    findings = Investigation(run, outcomes).findings(most)
    named: dict[object, tuple[Finding, Mistake | None]] = {}
    for finding in findings:
        mistake = _known_mistake(adapter, finding, suite)
        key = (finding.check.case.operation, mistake.name) if mistake else finding
        if key in named:
            first = named[key][0]
            first.absorb(finding)
            first.conditions = [
                each for each in first.conditions if all(map(each.holds, first.failing))
            ]
        else:
            named[key] = finding, mistake
    return [as_failure(adapter, finding, mistake) for finding, mistake in named.values()]


class Investigation:
    """The search for the faults behind some outcomes."""

    def __init__(self, run: Run, outcomes: Sequence[Outcome]) -> None:
        self._run = run
        self._passing = [each.check for each in outcomes if not each.faults and not each.skipped]
        failed = [outcome for outcome in outcomes if outcome.faults]
        self._queue = deque(sorted(failed, key=lambda outcome: "history" in symptoms(outcome)))
        self._findings: list[Finding] = []
        self._trials = Trials(run, 0)
        self._calls_left = CALLS_IN_ALL

    def findings(self, most: int) -> list[Finding]:
        """Work through the failed checks, and through the variations that fail on the way."""
        while self._queue:
            outcome = self._queue.popleft()
            unexplained = self._attribute_to_known(outcome)
            if not unexplained:
                continue
            if self._calls_left > 0 and self._trials.lost_to_hangs < HANGS_IN_ALL:
                self._examine(outcome, unexplained)
            else:
                self._widen(outcome, unexplained)
        return self._findings[:most]

    def _attribute_to_known(self, outcome: Outcome) -> set[str]:
        """Attribute an outcome to known faults, and return the symptoms that are left."""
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
        finding.repeatable = self._is_repeatable(shrunk.outcome)
        finding.by_chance = self._is_by_chance(shrunk.outcome)
        self._update_conditions(finding)
        if known := next((each for each in self._findings if each.resembles(finding)), None):
            known.absorb(finding)
            self._update_conditions(known)
        else:
            self._findings.append(finding)
            self._find_conditions(finding)
        self._calls_left -= self._allowed - self._trials.budget
        if others := [each for each in outcome.faults if symptom(each) not in found]:
            self._queue.append(replace(outcome, faults=tuple(others)))

    def _widen(self, outcome: Outcome, wanted: set[str]) -> None:
        """Drop the conditions that an outcome contradicts, when no calls are left to shrink it."""
        for finding in self._findings:
            same_operation = finding.check.case.operation == outcome.check.case.operation
            if same_operation and finding.symptoms & wanted:
                finding.conditions = [c for c in finding.conditions if c.holds(outcome.check)]

    def _find_conditions(self, finding: Finding) -> None:
        """Vary the smallest case to find more conditions; then seek a counterexample to each."""
        if not finding.repeatable or finding.shrunk.outcome.cost:
            return
        self._calls_left -= self._allowed - self._trials.budget
        self._allow(CALLS_TO_VARY)
        for check in richer(finding.check):
            trial = self._trials.attempt(check)
            if symptoms(trial) & finding.symptoms:
                finding.failing.append(trial.check)
                if extra := symptoms(trial) & RESULTS - finding.symptoms:
                    faults = tuple(each for each in trial.faults if symptom(each) in extra)
                    self._queue.append(replace(trial, faults=faults))
            elif trial.passed:
                finding.near.append(check)
        self._update_conditions(finding)
        for condition in finding.conditions:
            misses = [check for check in finding.near if not condition.holds(check)]
            for check in richer(max(misses, key=complexity)):
                if not condition.holds(check):
                    trial = self._trials.attempt(check)
                    if symptoms(trial) & finding.symptoms:
                        self._queue.append(trial)

    def _update_conditions(self, finding: Finding) -> None:
        operation = finding.check.case.operation
        passing = [check for check in self._passing if check.case.operation == operation]
        near = finding.near if finding.repeatable else []
        sizes = finding.shrunk.minimal and not finding.by_chance
        finding.conditions = find_conditions(finding.failing, near, passing, sizes=sizes)

    def _is_repeatable(self, outcome: Outcome) -> bool:
        """Whether a failing call fails in the same way again, and one that passed still passes."""
        if outcome.cost or not symptoms(outcome) <= RESULTS:
            return True  # a message may hold an address, and the other rules vary their calls
        again = self._run(outcome.check)
        if list(map(str, again.faults)) != list(map(str, outcome.faults)):
            return False
        operation = outcome.check.case.operation
        earlier = [check for check in self._passing if check.case.operation == operation]
        return all(self._run(check).passed for check in earlier[:3])

    def _is_by_chance(self, outcome: Outcome) -> bool:
        check, seed = outcome.check, outcome.check.case.seed
        if outcome.cost or check.case.data == "integers" or check.case.work > TERMS_PER_CALL:
            return False
        cases = [replace(check.case, seed=seed + step) for step in range(1, OTHER_SEEDS + 1)]
        return any(self._run(replace(check, case=case)).passed for case in cases)

    def _allow(self, calls: int) -> None:
        self._allowed = self._trials.budget = calls


def _known_mistake(adapter: Adapter, finding: Finding, suite: Sequence[Check]) -> Mistake | None:
    kinds = {fault.kind for fault in finding.shrunk.outcome.faults}
    if not finding.repeatable or not kinds <= {"value", "shape", "dtype", "exception"}:
        return None
    if finding.check.rule != "agrees" or finding.check.case.prepared:
        return None
    case = finding.check.case
    failing = [check.case for check in finding.failing]
    others = [each.case for each in suite if each.case.operation == case.operation]
    others = [replace(each, wrt=case.wrt) for each in others]
    return name_mistake(adapter, case, failing, others, dtypes="dtype" in finding.symptoms)
