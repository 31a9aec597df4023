"""Shrinks a failing check, greedily over its case's fields, within a budget of calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..expectations.expectation import Mismatch
from ..running.outcome import NO_RESULT, Outcome
from ..running.suite import Check
from .variations import simpler

Run = Callable[[Check], Outcome]

TERMS_PER_CALL = 200_000  # a large case counts as one more call for each of these
FEW_TERMS = 40  # with so few, wrong code often gives the right values by chance
SEEDS_FOR_FEW_TERMS = 3


def symptom(fault: Mismatch) -> str:
    """Return what must stay the same for a fault on another case to count as this one."""
    if fault.kind in ("value", "shape"):
        return fault.name
    if fault.kind in (*NO_RESULT, "count", "dtype", "input changed", "memory shared"):
        return fault.kind
    return "history"


def symptoms(outcome: Outcome) -> set[str]:
    """Return the symptom of each fault."""
    return set(map(symptom, outcome.faults))


class Trials:
    """Runs varied checks, each once, until a budget of calls is spent."""

    def __init__(self, run: Run, budget: int) -> None:
        self.budget = budget
        self.lost_to_hangs = 0
        self._run = run
        self._outcomes: dict[Check, Outcome] = {}

    def attempt(self, check: Check) -> Outcome:
        """Run a check; a tiny one with several seeds, until it fails."""
        check = replace(check, label="varied")
        tries = SEEDS_FOR_FEW_TERMS if check.case.work <= FEW_TERMS else 1
        for seed in range(check.case.seed, check.case.seed + tries):
            outcome = self._once(replace(check, case=replace(check.case, seed=seed)))
            if not outcome.passed:
                break
        return outcome

    def _once(self, check: Check) -> Outcome:
        if check not in self._outcomes:
            if self.budget <= 0:
                return Outcome(check, skipped="the budget is spent")
            outcome = self._outcomes[check] = self._run(check)
            if outcome.skipped is None:
                self.budget -= 1 + check.case.work // TERMS_PER_CALL + outcome.cost
                self.lost_to_hangs += outcome.cost
        return self._outcomes[check]


@dataclass(frozen=True)
class Shrunk:
    """The end of a search.

    Attributes:
        outcome: The smallest failing outcome.
        passing: Checks one step simpler that pass. Each shows something that the fault needs.
        minimal: Whether every simpler check was tried.
    """

    outcome: Outcome
    passing: list[Check]
    minimal: bool


def shrink(outcome: Outcome, wanted: set[str], trials: Trials) -> Shrunk:
    """Take simpler checks for as long as one shows any of the wanted symptoms."""
    # Steps that passed for an earlier check go last: they will probably pass again.
    unpromising: set[str] = set()
    passed_on_the_way: list[Check] = []
    while True:
        current, passing = outcome.check, []
        steps = {candidate: _step(current, candidate) for candidate in simpler(current)}
        for candidate in sorted(steps, key=lambda each: steps[each] in unpromising):
            trial = trials.attempt(candidate)
            if symptoms(trial) & wanted:
                outcome = trial
                break
            unpromising.add(steps[candidate])
            if trial.skipped is None and candidate.rule == current.rule:
                passing.append(candidate)
        else:
            minimal = trials.budget > 0
            return Shrunk(outcome, passing if minimal else passing + passed_on_the_way, minimal)
        passed_on_the_way += passing


def _step(before: Check, after: Check) -> str:
    """Describe a step by the values that it sets, so that it is known again on another case."""
    changes: list[object] = []
    for name, value in vars(after.case).items():
        old = getattr(before.case, name)
        if isinstance(value, tuple) and isinstance(old, tuple):
            changes += [(name, axis, a) for axis, (a, b) in enumerate(zip(value, old)) if a != b]
        elif value != old:
            changes.append((name, value))
    return repr((changes, after.rule))
