"""The thing under test, reduced to one function, so that a backend and a plain function both fit.

A subject is called as `subject(operation, *arrays, **keywords)`. The operation is the name of a
`Backend` method, and the rest are that method's arguments, with the bias as a keyword and no
option at its default. It returns what that method returns. For a plain function it is one line:

    def subject(operation, x, w, **keywords):
        return my_convolution(x, w, **keywords)
"""

from collections.abc import Callable
from typing import Any

from ...backend import Backend
from ...convolution import GRADIENT_NAMES, Gradients
from ...dtypes import Array
from ..cases.case import CONVOLUTION_GRADIENTS, Case

Subject = Callable[..., Any]


def backend_subject(backend: Backend) -> Subject:
    """Return a subject that calls a backend's methods."""
    return lambda operation, *arrays, **keywords: getattr(backend, operation)(*arrays, **keywords)


def prepared_subject(backend: Backend) -> Subject:
    """Return a subject for `convolve` and its gradient that goes through `Backend.prepare`."""

    def subject(operation: str, x: Array, w: Array, *dy: Array, **keywords: Any) -> Any:
        wrt = keywords.pop("wrt", GRADIENT_NAMES)
        prepared = backend.prepare(w, **keywords)
        return prepared(x) if operation == "convolve" else prepared.gradient(x, *dy, wrt=wrt)

    return subject


class MissingGradientError(NotImplementedError):
    """The subject returned `None` for the gradients in `args`."""

    def __str__(self) -> str:
        return f"it returned None for {', '.join(self.args)}"


def call(subject: Subject, case: Case, arrays: dict[str, Array]) -> tuple[Any, ...]:
    """Make a case's call on these arrays, and return the results that the case checks."""
    positional = [array for name, array in arrays.items() if name != "bias"]
    keywords = case.options | ({"bias": arrays["bias"]} if "bias" in arrays else {})
    keywords |= {"wrt": case.wrt} if case.wrt != Case.wrt else {}
    result = subject(case.operation, *positional, **keywords)
    results = tuple(result) if case.operation in CONVOLUTION_GRADIENTS else (result,)
    if len(results) == len(Gradients._fields):
        results = tuple(getattr(Gradients(*results), name) for name in case.gradients)
    if absent := [name for name, each in zip(case.gradients, results) if each is None]:
        raise MissingGradientError(*absent)
    return results
