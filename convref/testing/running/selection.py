"""Which checks a target gets: the suite, the front's own checks, and the features of each."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...options import PADDING_MODES
from ..cases.case import CONVOLUTIONS, Case
from ..cases.generated import draw_case, draw_presentation
from ..expectations.expectation import Mismatch
from ..targets.frameworks import FRAMEWORK_MEMORY
from ..targets.wrapping import PREPARED, Target
from .features import features_of
from .subject import Subject
from .suite import Check, checks

DRAWN_PRESENTATIONS = 6
LARGEST_PREPARED = 1_000_000  # terms


@dataclass(frozen=True)
class PreparedCheck(Check):
    """A check that goes through `Backend.prepare`."""

    @property
    def name(self) -> str:
        return f"prepared-{super().name}"

    def run(self, subject: Subject) -> list[Mismatch]:
        def prepared(operation: str, *arrays: Any, **keywords: Any) -> Any:
            return subject(PREPARED + operation, *arrays, **keywords)

        return super().run(prepared)


def all_checks(target: Target, ndim: int, seed: int) -> Iterator[Check]:
    """Yield every check of the target's operations, whether or not it has their features."""
    for operation in target.keywords:
        suite = list(checks([operation], ndim=ndim, seed=seed))
        yield from suite
        yield from _front_checks(operation, ndim, seed)
        if target.is_backend and operation in ("convolve", "convolve_gradient"):
            small = [check for check in suite if check.case.work <= LARGEST_PREPARED]
            yield from (PreparedCheck(check.label, check.case, check.rule) for check in small)


def check_features(check: Check) -> set[str]:
    """Return the features that a check uses."""
    return features_of(check.case) | ({"prepared"} if isinstance(check, PreparedCheck) else set())


def can_take(target: Target, case: Case) -> bool:
    """Whether the target names the case's keywords, and its arrays can have the memory order."""
    needed = {*case.options, *(["bias"] if case.bias else [])}
    has_keywords = needed.issubset(target.keywords[case.operation])
    return has_keywords and case.memory in FRAMEWORK_MEMORY[target.arrays]


def _front_checks(operation: str, ndim: int, seed: int) -> Iterator[Check]:
    """Yield checks of layouts, padding modes and float16: each alone, then drawn together."""
    if operation not in CONVOLUTIONS:
        yield Check("half", Case(operation, "reals", "float16", size=(5, 19), seed=seed))
        return
    if ndim > 4:
        return  # there are no letters for so many axes
    bias = operation != "convolve_gradient"
    plain = Case(operation, batch=2, channels=3, filters=4, size=(5, 7), kernel=(2, 4), seed=seed)
    plain = plain.with_rank(ndim)
    spatial = "TDHW"[-ndim:]
    last = replace(plain, layout=f"N{spatial}C", kernel_layout=f"{spatial}IO")
    yield Check("half", replace(plain, data="reals", dtype="float16"))
    yield Check("channels_last", last)
    if bias:
        yield Check("channels_last_with_bias", replace(last, bias=True))
    if operation != "convolve_transpose":
        for mode in PADDING_MODES[1:]:
            yield Check(f"{mode}_border", replace(plain, padding=2, padding_mode=mode))

    generator = random.Random(seed)

    def choose(entries: Sequence[Any]) -> Any:
        return entries[int(generator.random() * len(entries))]

    for number in range(DRAWN_PRESENTATIONS):
        case = draw_presentation(choose, draw_case(choose, operation, ndim))
        if case.layout or case.padding_mode != "zeros":
            yield Check(f"presentation_{number}", case)
