"""Which checks a target gets: the suite, the front's own checks, and the features of each."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...options import PADDING_MODES
from ..cases.case import CONVOLUTIONS, Case
from ..cases.generated import draw_case, draw_presentation, seeded_choice
from ..cases.pinned import AWKWARD, TRANSPOSED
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


def all_checks(target: Target, ndim: int, seed: int, features: Collection[str]) -> Iterator[Check]:
    """Yield the checks of the target's operations, whether or not it has their features."""
    dtypes = ["float32", "float64", *["float16"] * ("float16" in features or target.is_backend)]
    wants_front = target.is_backend or "layout" in features or "padding_mode" in features
    for operation in target.keywords:
        suite = list(checks([operation], ndim=ndim, dtypes=dtypes, seed=seed))
        yield from suite
        if wants_front and operation in CONVOLUTIONS and ndim <= 4:  # the axes that have letters
            yield from _front_checks(suite, ndim, seed)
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


def _front_checks(suite: list[Check], ndim: int, seed: int) -> Iterator[Check]:
    """Yield the awkward shapes channels last and under each padding mode, then drawn mixtures."""
    spatial = "TDHW"[-ndim:]
    last: dict[str, Any] = {"layout": f"N{spatial}C", "kernel_layout": f"{spatial}IO"}
    for check in suite:
        case = check.case
        is_exact = (case.data, case.memory, check.rule) == ("integers", "contiguous", "agrees")
        if not is_exact or check.label not in AWKWARD | TRANSPOSED:
            continue
        yield Check(f"{check.label}_in_{last['layout']}", replace(case, **last))
        if "padding" in case.options and not case.is_transposed:
            for mode in PADDING_MODES[1:]:
                yield Check(f"{check.label}_{mode}", replace(case, padding_mode=mode))

    choose = seeded_choice(seed)
    for number in range(DRAWN_PRESENTATIONS):
        case = draw_presentation(choose, draw_case(choose, suite[0].case.operation, ndim))
        if case.layout or case.padding_mode != "zeros":
            yield Check(f"presentation_{number}", case)
