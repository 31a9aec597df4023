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
from ...dtypes import Array
from ..cases.case import Case

Subject = Callable[..., Any]


def backend_subject(backend: Backend) -> Subject:
    """Return a subject that calls a backend's methods."""
    return lambda operation, *arrays, **keywords: getattr(backend, operation)(*arrays, **keywords)


def prepared_subject(backend: Backend) -> Subject:
    """Return a subject for `convolve` and its gradient that goes through `Backend.prepare`."""

    def subject(operation: str, x: Array, w: Array, *dy: Array, **keywords: Any) -> Any:
        prepared = backend.prepare(w, **keywords)
        methods: dict[str, Subject] = {"convolve": prepared, "convolve_gradient": prepared.gradient}
        return methods[operation](x, *dy)

    return subject


def call(subject: Subject, case: Case, arrays: dict[str, Array]) -> tuple[Any, ...]:
    """Make a case's call on these arrays. Return `(dx, dw, db)`, or the one result in a tuple."""
    positional = [array for name, array in arrays.items() if name != "bias"]
    bias = {"bias": arrays["bias"]} if "bias" in arrays else {}
    result = subject(case.operation, *positional, **bias, **case.options)
    return tuple(result) if case.operation == "convolve_gradient" else (result,)
