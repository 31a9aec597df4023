"""Wraps the code under test as a Target, whatever it is and wherever it runs.

Every call goes through `Target.subject`, and the other fields are plain data. So to check code in
another process, call `make_target` there, send the data across, and give `check` a `Target` whose
subject is a proxy. The proxy forwards each call, whatever its operation's name, with the arrays'
memory orders, changes to them and sharing among them. It lets `NotImplementedError` through, and
raises `CallFailed` for any other exception, a crash or a hang.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ...backend import Backend
from ...dtypes import Array
from ...registry import backend_names, get_backend
from ..cases.case import OPERATIONS
from ..expectations.bounds import check_accuracy
from ..running.subject import Subject, backend_subject, prepared_subject
from .frameworks import framework_caller
from .functions import Adapter, function_name, operation_keywords
from .source import Source, source_of

# Prefixes to an operation's name.
PREPARED = "prepared:"  # go through Backend.prepare
COUNT_LINES = "count_lines:"  # return how many lines of Python the call runs, in an array


class CallFailed(Exception):
    """A call to the checked code gave no result. The message is shown as it is.

    Attributes:
        kind: `"exception"`, `"crash"` or `"timeout"`. The last two are costly, so the checker
            provokes only a few of them and then stops.
    """

    def __init__(self, message: str, kind: Literal["exception", "crash", "timeout"] = "exception"):
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Target:
    """The code under test.

    Attributes:
        name: Its name in the report.
        subject: Called as `subject(operation, *arrays, **keywords)`, like a `Backend` method.
        keywords: For each operation to check, the keywords that the code takes.
        is_backend: Whether it is a `Backend`, and so has every feature.
        accuracy: The error model that it declares.
        arrays: The kind of array that the code gets, which limits the memory orders.
        setup: The lines, such as imports, that open `Failure.reproduce`.
        arguments: The code's arguments to `check`, as source: `"conv, gradient=grad"`.
    """

    name: str
    subject: Subject = field(repr=False)
    keywords: Mapping[str, tuple[str, ...]]
    is_backend: bool = False
    accuracy: str = "componentwise"
    arrays: str = "numpy"
    setup: tuple[str, ...] = ()
    arguments: str = ""


Checkable = Callable[..., Any] | Backend | str | Target


def make_target(
    subject: Checkable,
    *,
    gradient: Callable[..., Any] | None = None,
    op: str | None = None,
    arrays: str = "numpy",
    device: Any = None,
) -> Target:
    """Wrap what `check` takes, without calling it. Bad usage raises `TypeError` or `ValueError`."""
    if op is not None and op not in OPERATIONS:
        raise ValueError(f"op={op!r} is not one of {', '.join(OPERATIONS)}")
    if isinstance(subject, type) and issubclass(subject, Backend):
        subject = subject()
    if not isinstance(subject, (str, Backend, Target)):
        return _function_target(subject, gradient, op or "convolve", arrays, device)
    if gradient is not None or arrays != "numpy" or device is not None:
        raise TypeError("gradient=, arrays= and device= go with a function, not with a backend")
    if isinstance(subject, Target):
        return subject
    return _backend_target(get_backend(subject) if isinstance(subject, str) else subject, op)


def _function_target(
    function: Callable[..., Any],
    gradient: Callable[..., Any] | None,
    op: str,
    arrays: str,
    device: Any,
) -> Target:
    functions = {op: function}
    if gradient is not None:
        if f"{op}_gradient" not in OPERATIONS:
            raise ValueError(f"op={op!r} has no gradient to check")
        functions[f"{op}_gradient"] = gradient
    caller = framework_caller(arrays, device)
    adapters = {name: Adapter(each, name, caller) for name, each in functions.items()}

    def subject(operation: str, *operands: Array, **keywords: Any) -> Any:
        return adapters[operation](*operands, **keywords)

    sources = [source_of(each, name) for name, each in functions.items()]
    arguments = [sources[0].expression, *[f"gradient={each.expression}" for each in sources[1:]]]
    arguments += [f"op={op!r}"] if op != "convolve" else []
    arguments += [f"arrays={arrays!r}"] if arrays != "numpy" else []
    arguments += [f"device={str(device)!r}"] if device is not None else []
    return Target(
        function_name(function),
        _counting_lines(subject),
        {name: adapter.keywords for name, adapter in adapters.items()},
        arrays=arrays,
        setup=tuple(dict.fromkeys(line for source in sources for line in source.setup)),
        arguments=", ".join(arguments),
    )


def _backend_target(backend: Backend, op: str | None) -> Target:
    plain, prepared = backend_subject(backend), prepared_subject(backend)

    def subject(operation: str, *operands: Array, **keywords: Any) -> Any:
        route = prepared if operation.startswith(PREPARED) else plain
        return route(operation.removeprefix(PREPARED), *operands, **keywords)

    operations = [name for name in OPERATIONS if op in (None, name, name.removesuffix("_gradient"))]
    source = _backend_source(backend)
    return Target(
        backend.name,
        _counting_lines(subject),
        {name: operation_keywords(name) for name in operations},
        is_backend=True,
        accuracy=check_accuracy(backend.accuracy),
        setup=source.setup,
        arguments=source.expression,
    )


def _backend_source(backend: Backend) -> Source:
    if backend.name in backend_names():
        call = f"get_backend({backend.name!r}, threads={backend.threads})"
        return Source(call, ("from convref import get_backend",))
    if type(backend).__init__ is not Backend.__init__:
        return source_of(backend, "backend")  # its arguments are unknown
    source = source_of(type(backend), "backend")
    return Source(f"{source.expression}(threads={backend.threads})", source.setup)


def _counting_lines(subject: Subject) -> Subject:
    """Add the operations that start with `COUNT_LINES`. Unlike a time, a count repeats."""

    def extended(operation: str, *operands: Array, **keywords: Any) -> Any:
        if not operation.startswith(COUNT_LINES):
            return subject(operation, *operands, **keywords)
        operation = operation.removeprefix(COUNT_LINES)
        subject(operation, *operands, **keywords)  # anything that compiles does so here
        lines = 0

        def count(frame: Any, event: str, argument: Any) -> Any:
            nonlocal lines
            lines += event == "line"
            return count

        previous = sys.gettrace()
        sys.settrace(count)
        try:
            subject(operation, *operands, **keywords)
        finally:
            sys.settrace(previous)
        return np.array([lines])

    return extended
