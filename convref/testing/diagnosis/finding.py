"""Finding: the evidence for one fault, and the test of whether two findings are one fault."""

from dataclasses import dataclass, field

from ...front.convolution import Gradients
from ..cases.features import READ_ONLY
from ..running.outcome import NO_RESULT
from ..running.suite import Check
from .conditions import Condition
from .shrinking import Shrunk
from .traits import causes
from .variations import complexity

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
        repeatable: Whether a call gives the same outcome each time.
        by_chance: Whether the smallest case fails on only some values, so its size proves nothing.
    """

    shrunk: Shrunk
    symptoms: set[str]
    failing: list[Check]
    near: list[Check]
    explained: list[Check] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    repeatable: bool = True
    by_chance: bool = False

    @property
    def check(self) -> Check:
        return self.shrunk.outcome.check

    def covers(self, check: Check) -> bool:
        """Whether a check meets the conditions."""
        is_same_operation = check.case.operation == self.check.case.operation
        return is_same_operation and all(condition.holds(check) for condition in self.conditions)

    def accounts_for(self, check: Check) -> set[str]:
        """Return the symptoms that this fault would explain on a check."""
        if check.case.operation != self.check.case.operation:
            return set()
        # The rules that make several calls blame any wrong value on the earlier ones.
        history = {"history"} if self.symptoms & RESULTS else set()
        if not self.covers(check):
            return history
        if "input changed" in self.symptoms:  # which spoils later calls, and raises if read-only
            raises = {"exception"} if check.case.memory in READ_ONLY else set()
            later_calls = {"history", *RESULTS} if check.rule != "agrees" else set()
            return self.symptoms | raises | later_calls
        return self.symptoms | history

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
        self.repeatable &= other.repeatable
        self.by_chance |= other.by_chance
        if complexity(other.check) < complexity(self.check):
            self.shrunk = other.shrunk
