"""The checks that some code could get: the suite, and more for a backend's front end."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from math import prod
from typing import Any

from ...front.options import PADDING_MODES
from ..adapters.adapter import Adapter
from ..cases.case import CONVOLUTIONS, Case
from ..cases.generated import draw_case, draw_front_options, seeded_choice
from ..cases.pinned import EDGE_CASES, TRANSPOSED
from ..expectations.sampling import LONG_SUM
from .suite import Check, checks

DRAWN_MIXTURES = 6
# The normwise bound of n random terms grows as n², and their sum as √n. In float32 they meet near
# 23,000. Whole numbers and float64 still check such a shape.
LONGEST_NORMWISE = 2**14
LARGEST_PREPARED = 1_000_000  # terms


def all_checks(
    adapter: Adapter, ndim: int, seed: int, features: Collection[str]
) -> Iterator[Check]:
    """Yield the checks of the code's operations, whether or not it has their features."""
    dtypes = ["float32", "float64", *["float16"] * ("float16" in features or adapter.is_backend)]
    wants_front = adapter.is_backend or "layout" in features or "padding_mode" in features
    for operation in adapter.keywords:
        suite = list(checks([operation], ndim=ndim, dtypes=dtypes, seed=seed))
        yield from suite
        if wants_front and operation in CONVOLUTIONS and ndim <= 4:  # the axes that have letters
            yield from _front_checks(suite, ndim, seed)
        if adapter.is_backend and operation in ("convolve", "convolve_gradient"):
            small = [check for check in suite if check.case.work <= LARGEST_PREPARED]
            yield from (replace(each, case=replace(each.case, prepared=True)) for each in small)


def has_normwise_bound(case: Case) -> bool:
    """Whether the normwise bound is of use. On some long filters, zeros would pass it."""
    terms = 0 if case.gradients else case.channels * prod(case.kernel)
    if case.data == "reals" and case.dtype != "float64":
        return terms <= LONGEST_NORMWISE
    return terms <= LONG_SUM or case.data != "probe_swapped"


def _front_checks(suite: list[Check], ndim: int, seed: int) -> Iterator[Check]:
    """Yield the edge cases channels last and under each padding mode, then random mixes of both."""
    spatial = "TDHW"[-ndim:]
    last: dict[str, Any] = {"layout": f"N{spatial}C", "kernel_layout": f"{spatial}IO"}
    for check in suite:
        case = check.case
        is_exact = (case.data, case.memory, check.rule) == ("integers", "contiguous", "agrees")
        if not is_exact or check.label not in EDGE_CASES | TRANSPOSED:
            continue
        yield Check(f"{check.label}_in_{last['layout']}", replace(case, **last))
        if "padding" in case.options and not case.is_transposed:
            for mode in PADDING_MODES[1:]:
                yield Check(f"{check.label}_{mode}", replace(case, padding_mode=mode))

    choose = seeded_choice(seed)
    for number in range(DRAWN_MIXTURES):
        case = draw_front_options(choose, draw_case(choose, suite[0].case.operation, ndim))
        if case.layout or case.padding_mode != "zeros":
            yield Check(f"mixture_{number}", case)
