"""The conditions of a fault: statements that hold in its failing calls, and in few others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...dtypes import Array
from ..cases.case import Case
from .traits import AREAS, measures, traits

SUPPORT = 4  # passing calls that a condition alone must rule out, so that it is no accident
SUPPORT_SHARE = 0.04  # the same, as a share of the failing calls: some calls pass by chance
FEW = 64  # larger sizes leave no room for other large ones, so they may pass by accident
TILES = (2, 4, 8, 16, 32, 64, 128, 256)

TESTS: dict[str, Any] = {
    ">": np.greater,
    "<": np.less,
    "=": np.equal,
    "is a multiple of": lambda size, number: size % number == 0,
    "is not a multiple of": lambda size, number: size % number != 0,
}
THRESHOLDS = (">", "<", "=")
PARITIES = {("is a multiple of", 2): "is even", ("is not a multiple of", 2): "is odd"}


@dataclass(frozen=True)
class Condition:
    """A trait; or a measure, one of `TESTS` and a number."""

    name: str
    test: str | None = None
    number: int = 0

    @property
    def is_derived(self) -> bool:
        """Whether it is about a product of several sizes, beyond a threshold on a familiar one."""
        is_product = self.name.startswith(("number of", "batch ×"))
        return is_product or (self.name in AREAS and self.test not in (">", "<"))

    def holds(self, case: Case) -> bool:
        """Whether this is true of a case."""
        found, sizes = _describe(case)
        return bool(
            TESTS[self.test](sizes[self.name], self.number) if self.test else self.name in found
        )

    def __str__(self) -> str:
        if self.test is None:
            return self.name
        return f"{self.name} {PARITIES.get((self.test, self.number), f'{self.test} {self.number}')}"


class Table:
    """Many cases, to test a condition on at once."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._described = list(map(_describe, cases))
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._described)

    def column(self, measure: str) -> Array:
        """Return one measure of each case."""
        if measure not in self._columns:
            self._columns[measure] = np.array([sizes[measure] for _, sizes in self._described], int)
        return self._columns[measure]

    def meets(self, *conditions: Condition) -> Array:
        """Return which cases meet all of some conditions."""
        met = np.ones(len(self), bool)
        for each in conditions:
            if each.test:
                met &= TESTS[each.test](self.column(each.name), each.number)
            else:
                met &= np.array([each.name in found for found, _ in self._described], bool)
        return met


def find_conditions(
    failing: Sequence[Case], passing: Sequence[Case], tests: Sequence[str], seed: Case | None = None
) -> list[Condition]:
    """Return a few conditions that tell the failing cases from the passing ones.

    Args:
        failing: The cases that show a fault. The conditions hold in all of them.
        passing: Cases that do not.
        tests: Those of `TESTS` that the conditions may use.
        seed: If given, the conditions need hold only in this case, and in most that are like it.
    """
    bad, good = Table(failing), Table(passing)
    candidates = list(_shared([seed] if seed else failing, tests))
    # A product of sizes explains much by accident, so it must do better.
    plain = [each for each in candidates if not each.is_derived]
    covers = [_cover(choice, bad, good) for choice in (plain, candidates)]
    support = _support(bad, good)
    chosen = min(covers, key=lambda each: good.meets(*each).sum() + 2 * support * len(each))
    return [_at_a_passing_size(each, chosen, good) for each in chosen]


def _shared(cases: Sequence[Case], tests: Sequence[str]) -> Iterator[Condition]:
    """Yield every condition that holds in all of some cases."""
    table, (found, sizes) = Table(cases), _describe(cases[0])
    yield from (each for each in map(Condition, found) if table.meets(each).all())
    for name in sizes:
        values = table.column(name)
        least, most, divisor = int(values.min()), int(values.max()), int(np.gcd.reduce(values))
        tried = [(">", least - 1), ("=", least)] + [("<", most + 1)] * (most < FEW)
        # A padding of 0 is a multiple of everything, and no code tiles whichever side is longest.
        if "padding" not in name and "longest" not in name:
            tried += [("is a multiple of", each) for each in (*TILES, divisor) if each > 1]
            tried += [("is not a multiple of", each) for each in TILES]
        for test, number in tried:
            if test in tests and TESTS[test](values, number).all():
                yield Condition(name, test, number)


def _cover(candidates: list[Condition], bad: Table, good: Table) -> list[Condition]:
    """Add the condition that gains most, as FOIL does; then drop any that the others make idle."""
    if not candidates:
        return []
    in_bad, in_good = (
        np.array([table.meets(each) for each in candidates]) for table in (bad, good)
    )

    def left(rows: list[int]) -> Array:
        return np.asarray(in_good[rows].all(axis=0))

    chosen: list[int] = []
    while True:
        failures = (in_bad & in_bad[chosen].all(axis=0)).sum(axis=1)
        passes, before = (in_good & left(chosen)).sum(axis=1), left(chosen).sum()
        kept = in_bad[chosen].all(axis=0).sum()
        precision = np.maximum(failures, 1) / (np.maximum(failures, 1) + passes)
        best = int(np.argmax(failures * np.log(precision * (kept + before) / kept)))
        # An earlier one is plainer, and a few passes more may be chance.
        best = int(
            np.argmax(
                (failures >= failures[best])
                & (passes <= passes[best] + SUPPORT_SHARE * min(before - passes[best], kept) / 2)
            )
        )
        if before - passes[best] < _support(bad, good) or precision[best] <= kept / (kept + before):
            break
        chosen.append(best)
    for row in sorted(chosen, reverse=True):
        others = [each for each in chosen if each != row]
        if left(others).sum() - left(chosen).sum() < _support(bad, good):
            chosen = others
    return [candidates[row] for row in sorted(chosen)]


def _support(bad: Table, good: Table) -> float:
    return max(SUPPORT, SUPPORT_SHARE * min(len(bad), 2 * len(good)))


def _at_a_passing_size(condition: Condition, all_of: list[Condition], good: Table) -> Condition:
    """Move a threshold to a size that was seen to pass, from one that is only supposed to."""
    if condition.test not in (">", "<"):
        return condition
    others = [each for each in all_of if each != condition]
    sizes = good.column(condition.name)[good.meets(*others) & ~good.meets(condition)]
    return replace(condition, number=int(sizes.max() if condition.test == ">" else sizes.min()))


@lru_cache(maxsize=8192)
def _describe(case: Case) -> tuple[dict[str, None], dict[str, int]]:
    return dict.fromkeys(traits(case)), measures(case)
