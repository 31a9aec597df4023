"""Shrinks a failing check, greedily over its case's fields."""

from collections.abc import Callable, Collection, Iterator

from ..cases.case import Case
from ..cases.space import Change
from ..running.outcome import Outcome
from .trials import Trials
from .variations import complexity, simplifications


def shrink(outcome: Outcome, is_wanted: Callable[[Outcome], bool], trials: Trials) -> Outcome:
    """Take simpler checks for as long as one has a wanted outcome, or until the budget is spent."""
    if outcome.check.rule != "agrees" and is_wanted(
        trial := trials.attempt(outcome.check.case, "agrees")
    ):
        outcome = trial
    # Steps that passed for an earlier check go last: they will probably pass again.
    unpromising: set[str] = set()
    while not trials.is_spent:
        for step, simpler in simpler_cases(outcome.check.case, trials, unpromising):
            if is_wanted(trial := trials.attempt(simpler, outcome.check.rule)):
                outcome = trial
                break
            unpromising.add(step)
        else:
            break
    return outcome


def simpler_cases(
    case: Case, trials: Trials, last: Collection[str] = ()
) -> Iterator[tuple[str, Case]]:
    """Yield each step to a strictly simpler case that the code can take, and that case."""
    steps = {_step(case, change): change for change in simplifications(case)}
    limit = complexity(case)
    for step in sorted(steps, key=last.__contains__):
        simpler = trials.vary(case, steps[step])
        if simpler and complexity(simpler) < limit:
            yield step, simpler


def _step(case: Case, change: Change) -> str:
    """Describe a change by the values that it sets, so that it is known again on another case."""
    changes: list[object] = []
    for name, value in change.items():
        old = getattr(case, name)
        if isinstance(value, tuple) and isinstance(old, tuple) and len(value) == len(old):
            changes += [(name, axis, a) for axis, (a, b) in enumerate(zip(value, old)) if a != b]
        elif value != old:
            changes.append((name, value))
    return repr(changes)
