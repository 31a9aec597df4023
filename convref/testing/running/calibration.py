"""Finds which of the known roundings a quantized convolution follows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...dtypes import Array
from ...quantized import ROUNDINGS
from ..adapters.adapter import Adapter, CallFailed
from ..cases.data import operands
from ..expectations.expectation import Expectation
from ..expectations.formats import holds_numbers
from .judging import expect_case
from .outcome import guarded, quietly
from .suite import ROUNDING_LABEL, Check


class Calibration(NamedTuple):
    """The rounding nearest to the code's, and whether it fits. That is None if nothing tells."""

    rounding: str
    fits: bool | None


def calibrate(adapter: Adapter, checks: Sequence[Check]) -> Calibration:
    """Call the code on ties and near ties, and count each rounding's wrong outputs."""
    wrong = Counter[str]()
    cases = [check.case for check in checks if check.label.startswith(ROUNDING_LABEL)]
    for case in cases:
        try:
            with quietly():
                (y,) = guarded(adapter.call)(case, operands(case))
        except (NotImplementedError, CallFailed) as error:
            if getattr(error, "kind", None) in ("crash", "timeout"):
                break
            continue  # the suite reports it
        right = {name: expect_case(replace(case, rounding=name))[0] for name in ROUNDINGS}
        if counts := misrounded(y, right):
            # Where none fits, one that is right without a zero point makes the clearer report.
            weight = 1 if case.zeros else y.size
            wrong.update({name: weight * count for name, count in counts.items()})
    nearest = min(ROUNDINGS, key=wrong.__getitem__)
    return Calibration(nearest, fits=wrong[nearest] == 0 if wrong else None)


def misrounded(y: Array, right: Mapping[str, Expectation]) -> dict[str, int]:
    """Count the outputs that differ from each rounding's, unless more than rounding is wrong."""
    usual = next(iter(right.values())).values
    if not holds_numbers(y.dtype) or y.shape != usual.shape:
        return {}
    is_near = (abs(y.astype(float) - usual) <= 1).all()
    return {name: int((each.values != y).sum()) for name, each in right.items() if is_near}
