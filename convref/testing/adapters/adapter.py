"""Adapter: all that the checker knows of the code under test, and its one way to call it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from ...dtypes import Array
from ...front.convolution import Gradients
from ..cases.case import CONVOLUTION_GRADIENTS, CONVOLUTIONS, TRANSPOSES, Case
from ..cases.data import operands
from ..expectations.elementwise import ROW_OPERATIONS
from .frameworks import FRAMEWORK_MEMORY
from .snippets import Snippet

# These are passed only if the case uses them, or if the parameter has no default.
RARE_KEYWORDS = ("padding_mode", "layout", "kernel_layout")

NoResult = Literal["exception", "out of bounds", "crash", "timeout"]


class CallFailed(Exception):
    """A call to the checked code gave no result. The message is shown as it is.

    Attributes:
        kind: `"exception"`, `"out of bounds"`, `"crash"` or `"timeout"`. The last two are costly,
            so the checker provokes only a few of them and then stops.
    """

    def __init__(self, message: str, kind: NoResult = "exception"):
        super().__init__(message)
        self.kind = kind


class MissingGradientError(NotImplementedError):
    """The code returned `None` for the gradients in `args`."""

    def __str__(self) -> str:
        return f"it returned None for {', '.join(self.args)}"


class Adapter(ABC):
    """The code under test.

    Attributes:
        name: Its name in the report.
        keywords: For each operation to check, the keywords that the code takes.
        snippet: Its arguments to `assert_case`, as source: `"conv, gradient=grad"`.
        is_backend: Whether it is a `Backend`, and so has every feature.
        accuracy: The error model that it declares.
        arrays: The kind of array that the code gets, which limits the memory orders.
    """

    name: str
    keywords: Mapping[str, tuple[str, ...]]
    snippet: Snippet
    is_backend = False
    accuracy = "componentwise"
    arrays = "numpy"

    def can_take(self, case: Case) -> bool:
        """Whether the code names the case's keywords, and its arrays can have the memory order."""
        needed = {*case.options, *(["bias"] if case.bias else [])}
        has_keywords = needed.issubset(self.keywords[case.operation])
        return has_keywords and case.memory in FRAMEWORK_MEMORY[self.arrays]

    def call(self, case: Case, arrays: dict[str, Array]) -> tuple[Any, ...]:
        """Make a case's call on these arrays, and return the results that the case checks."""
        positional = [array for name, array in arrays.items() if name != "bias"]
        keywords = case.options | ({"bias": arrays["bias"]} if "bias" in arrays else {})
        result = self.invoke(case, positional, keywords)
        results = tuple(result) if case.operation in CONVOLUTION_GRADIENTS else (result,)
        if len(results) == len(Gradients._fields):
            results = tuple(getattr(Gradients(*results), name) for name in case.gradients)
        if absent := [name for name, each in zip(case.gradients, results) if each is None]:
            raise MissingGradientError(*absent)
        return results

    def count_lines(self, case: Case) -> int:
        """Return how many lines of Python a call runs. Unlike a time, a count repeats."""
        arrays, lines = operands(case), 0
        self.call(case, arrays)  # anything that compiles does so here

        def count(frame: Any, event: str, argument: Any) -> Any:
            nonlocal lines
            lines += event == "line"
            return count

        previous = sys.gettrace()
        sys.settrace(count)
        try:
            self.call(case, arrays)
        finally:
            sys.settrace(previous)
        return lines

    @abstractmethod
    def invoke(self, case: Case, arrays: list[Array], keywords: dict[str, Any]) -> Any:
        """Return what the `Backend` method named `case.operation` would, for these arguments."""


def operation_keywords(operation: str) -> tuple[str, ...]:
    """Return every keyword that a call of this operation can have."""
    if operation not in CONVOLUTIONS:
        return ("axis",) if operation in ROW_OPERATIONS else ()
    bias = () if operation in CONVOLUTION_GRADIENTS else ("bias",)
    extra = ("output_padding",) if operation in TRANSPOSES else ()
    return (*bias, "stride", "padding", "dilation", "groups", *extra, *RARE_KEYWORDS)
