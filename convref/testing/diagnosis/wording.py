"""Puts a finding into words, and into the code that reproduces it."""

from ...front.convolution import Gradients
from ..adapters.adapter import Adapter
from ..cases.case import CONVOLUTION_GRADIENTS
from ..mistakes import Mistake
from ..report import Failure
from ..running.suite import Check
from .finding import Finding
from .shrinking import symptom


def as_failure(adapter: Adapter, finding: Finding, mistake: Mistake | None) -> Failure:
    """Return a finding as the report gives it."""
    faults = finding.shrunk.outcome.faults
    return Failure(
        finding.check.case,
        next(fault for fault in faults if symptom(fault) in finding.symptoms),
        tuple(map(str, finding.conditions)),
        _diagnosis(finding, mistake),
        _snippet(adapter, finding.check),
        tuple(dict.fromkeys(check.name for check in finding.explained if check.label != "varied")),
        mistake.name if mistake else None,
        mistake.lesson if mistake else None,
    )


def _diagnosis(finding: Finding, mistake: Mistake | None) -> str:
    clauses = (
        [f"only when {' and '.join(map(str, finding.conditions))}"] if finding.conditions else []
    )
    wrong = [name for name in Gradients._fields if name in finding.symptoms]
    is_gradient = finding.check.case.operation in CONVOLUTION_GRADIENTS
    if is_gradient and len(wrong) == len(finding.symptoms) < len(Gradients._fields):
        clauses.append(f"only {' and '.join(wrong)}")

    opening = "Wrong" if finding.conditions else "It affects"
    sentences = [f"{opening} {' and '.join(clauses)}."] if clauses else []
    if not finding.repeatable or "history" in finding.symptoms:
        sentences.append("The result depends on earlier calls, or on uninitialised memory.")
    elif finding.by_chance:
        sentences.append("It shows on some values and not on others.")
    elif not finding.conditions and finding.shrunk.minimal:
        simplest = "No one condition is common to all the failing cases."
        sentences.append(simplest if finding.shrunk.passing else "Even the simplest case fails.")
    if not finding.shrunk.minimal:
        sentences.append("Shrinking was cut short, so a smaller case may fail too.")
    if mistake:
        sentences.append(f"It matches a known mistake: {mistake.description}. See {mistake.lesson}")
    return " ".join(sentences)


def _snippet(adapter: Adapter, check: Check) -> str:
    arguments = [adapter.snippet.expression, f"case={check.case}"]
    arguments += [f"rule={check.rule!r}"] if check.rule != "agrees" else []
    imports = ["from convref.testing import Case, assert_case", *adapter.snippet.setup]
    return "\n".join([*imports, f"assert_case({', '.join(arguments)})", ""])
