"""The search: thousands of generated cases on integers, as many as the code's speed allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import monotonic

from ..cases.case import ALL_CONVOLUTIONS, CONVOLUTION_GRADIENTS
from .loops import Loops
from .outcome import MOST_LOST, Outcome
from .suite import Check

SEARCH_DATA = (*["wide"] * 4, *["wide_swapped"] * 3, "integers", "integers", "zeros")
CASES = 4_000  # and half as many of a gradient, which costs twice as much
EXERCISE_CASES = 200  # so that a check is quick in a browser
SECONDS = 20  # unless `seconds=` says otherwise; code that compiles each shape takes that long
# Each drawn case earns an allowance of terms, and runs if the savings cover its loops in Python. So
# slow code gets all the cheap cases, and a costly one now and then. Its other work runs up a debt.
ALLOWANCE, MOST_SAVED = 150_000, 30_000_000
LARGEST_CASES = 100  # that the allowance covers in all, where `only=` makes the cases large
ENOUGH_FAILURES = 100  # to diagnose

Progress = Callable[[str, int, int], None]  # is told a step, the work done, and the whole


@dataclass
class Search:
    """The search of one operation. Iterate over it for the outcomes.

    Attributes:
        operation: The name of a `Backend` method.
        checks: Generated checks that the code can take, without end.
        run_each: Runs checks.
        loops: The code's loops in Python.
        most_terms: The size of the largest case.
        count: How many cases to draw for a forward pass.
        seconds: How long to go on, in place of a number of cases.
        share_done: How far it has got, from 0 to 1.
        lost: The cost of its crashes and hangs.
        gap: What it has left out because the code is slow, or `None`.
    """

    operation: str
    checks: Iterator[Check]
    run_each: Callable[[Iterator[Check]], Iterator[Outcome]]
    loops: Loops
    most_terms: int
    count: int
    seconds: float | None
    share_done: float = 0
    lost: int = 0
    gap: str | None = None
    _failures: int = 0

    def __iter__(self) -> Iterator[Outcome]:
        for outcome in self.run_each(self._affordable()):
            self._failures += not outcome.passed
            self.lost += outcome.cost
            yield outcome

    def _affordable(self) -> Iterator[Check]:
        count = self.count if self.operation in ALL_CONVOLUTIONS else 0
        count //= 2 if self.operation in CONVOLUTION_GRADIENTS else 1
        allowance = max(ALLOWANCE, self.most_terms * LARGEST_CASES / CASES)
        start, saved, passed_over = monotonic(), float(MOST_SAVED), 0
        for drawn, check in enumerate(islice(self.checks, None if self.seconds else count)):
            spent = (monotonic() - start) / (self.seconds or SECONDS)
            self.share_done = spent if self.seconds else max(spent, drawn / count)
            if self._failures >= ENOUGH_FAILURES or self.lost >= MOST_LOST:
                return
            if spent >= 1:
                passed_over += count - drawn
                break
            saved, looping = min(saved + allowance, MOST_SAVED), self.loops.cost(check.case)
            if looping <= saved or (self.seconds and not looping):
                saved -= looping + check.case.work
                yield check
            else:
                passed_over += 1
        if not self.seconds and passed_over > count / 100:
            self.gap = f"{passed_over} generated cases of {self.operation} that need seconds="
