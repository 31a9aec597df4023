"""The conditions of a fault: statements that hold in every failing call, and in few others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..running.suite import Check
from .traits import PRODUCTS, measures, traits


@dataclass(frozen=True)
class Condition:
    """A trait; or, with `above`, a measure that is greater than that."""

    name: str
    above: int | None = None

    def holds(self, check: Check) -> bool:
        """Whether this is true of a check."""
        found, sizes = _describe(check)
        return self.name in found if self.above is None else sizes[self.name] > self.above

    def __str__(self) -> str:
        return self.name if self.above is None else f"{self.name} > {self.above}"


def find_conditions(
    failing: Sequence[Check], near: Sequence[Check], passing: Sequence[Check], *, sizes: bool
) -> list[Condition]:
    """Return conditions that are true of all the failing checks, and explain the near misses.

    Args:
        failing: Every check that showed the fault.
        near: Checks that pass, though they differ from a failing one in a single step.
        passing: Other checks that pass. The condition that rules out most of them is preferred.
        sizes: Whether the smallest sizes are known, so that thresholds can be stated.
    """
    shared = [Condition(name) for name in _describe(failing[0])[0]]
    candidates = [each for each in shared if all(map(each.holds, failing))]
    for name in _describe(failing[0])[1] if sizes else ():
        least = min(_describe(check)[1][name] for check in failing)
        # The threshold is a size that was seen to pass, never one that is supposed to.
        lower = [size for check in near if (size := _describe(check)[1][name]) < least]
        if lower:
            candidates.append(Condition(name, max(lower)))

    # "kernel taps > 1" teaches more than "multiplications > 3", where both explain as much.
    plain = [each for each in candidates if each.name not in PRODUCTS]
    covers = [_cover(choice, near, passing) for choice in (plain, candidates)]
    return min(covers, key=lambda cover: sum(all(c.holds(each) for c in cover) for each in near))


def _cover(
    candidates: list[Condition], near: Sequence[Check], passing: Sequence[Check]
) -> list[Condition]:
    """Choose conditions greedily, for as long as one rules out another near miss."""

    def reach(condition: Condition) -> tuple[int, ...]:
        return tuple(sum(not condition.holds(each) for each in group) for group in (left, passing))

    chosen, left = [], list(near)
    while candidates and reach(best := max(candidates, key=reach))[0]:
        chosen.append(best)
        left = list(filter(best.holds, left))
    return sorted(chosen, key=candidates.index)


@lru_cache(maxsize=4096)
def _describe(check: Check) -> tuple[list[str], dict[str, int]]:
    return traits(check), measures(check.case)
