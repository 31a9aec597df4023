"""What a call costs in code that loops in Python. It counts lines, since a time does not repeat."""

from dataclasses import dataclass, field
from math import prod

from ..adapters.adapter import CallFailed, MissingGradientError
from ..cases.case import Case
from ..cases.space import COUNTS, keeping_the_output
from .outcome import guarded, quietly
from .selection import Selection

TERMS_PER_LINE = 200  # a line of Python takes about as long as so many terms in NumPy
MORE = 16  # turns that a trial adds to one loop


@dataclass(frozen=True)
class Loops:
    """The loops that some code runs in Python.

    Attributes:
        lines: For each, by its name in `turns`, the lines that one more turn adds to a small case.
        innermost: The lines for each turn of them all, if they are nested.
    """

    lines: dict[str, float] = field(default_factory=dict)
    innermost: float = 0

    def cost(self, case: Case) -> float:
        """Estimate what the loops cost in a call, in terms."""
        if not self.lines:
            return 0
        counts = turns(case)
        longest = max(each * counts[name] for name, each in self.lines.items())
        nested = self.innermost * prod(counts[name] for name in self.lines)
        return TERMS_PER_LINE * max(longest, nested)


def turns(case: Case) -> dict[str, int]:
    """Return how long each loop is that a convolution can have."""
    *rows, columns = case.y_shape[2:]
    counts = {name: getattr(case, name) for name in COUNTS}
    return counts | {"taps": prod(case.kernel), "rows": prod(rows), "columns": columns}


def find_loops(selection: Selection, small: Case) -> Loops:
    """Lengthen each loop of a small case in turn, and see whether more lines run."""
    longer = {name: {name: getattr(small, name) + MORE} for name in COUNTS}
    longer["taps"] = keeping_the_output(
        small, {"kernel": (*small.kernel[:-1], small.kernel[-1] + MORE)}
    )
    longer["rows"] = {"size": (small.size[0] + MORE, *small.size[1:])}
    longer["columns"] = {"size": (*small.size[:-1], small.size[-1] + MORE)}
    cases = {}
    for name, change in longer.items():
        case = selection.vary(small, change)
        if case and turns(case)[name] > turns(small)[name]:
            cases[name] = case
    try:
        with quietly():
            count = guarded(selection.adapter.count_lines)
            least = count(small) if cases else 0
            added = {name: count(case) - least for name, case in cases.items()}
    except MissingGradientError as error:
        others = small.without(error.args)
        return find_loops(selection, others) if others else Loops()
    except (NotImplementedError, CallFailed):
        return Loops()
    before = turns(small)
    lines = {
        name: added[name] / (turns(case)[name] - before[name])
        for name, case in cases.items()
        if added[name] >= MORE
    }
    in_all = prod(before[name] for name in lines)
    return Loops(
        lines, min((each * before[name] / in_all for name, each in lines.items()), default=0)
    )
