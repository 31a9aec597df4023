"""The child's side of `isolated.py`: it loads the checked code, and answers requests about it.

Whole checks run here, so the rules see the very arrays that the code saw. Only builtin, NumPy and
convref types go back, so that the parent never imports the checked code to unpickle one.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from os import set_inheritable
from typing import Any

import numpy as np

from ...dtypes import Array
from ...registry import BackendUnavailableError
from ..expectations.expectation import Mismatch
from ..running.outcome import Outcome, describe_error, guarded, quietly, run_check
from ..running.suite import Check
from ..targets.frameworks import FRAMEWORK_MEMORY
from ..targets.loading import LoadingError, load
from ..targets.wrapping import CallFailed, Target, make_target

# The messages that start and stop the parent's clock. Any other is a reply or an exception.
ENTERED, LEFT = "entered", "left"
LONGEST_MESSAGE = 1000  # characters


class Worker:
    """Each public method is a request."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prints = open(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        self._target: Target

    def serve(self) -> None:
        """Answer requests until the parent has no more."""
        while True:
            try:
                request, arguments = self._connection.recv()
            except EOFError:
                return
            try:
                reply = getattr(self, request)(*arguments)
            except NotImplementedError:
                reply = NotImplementedError()
            except LoadingError as error:
                reply = LoadingError(_clipped(error))
            except CallFailed as error:
                reply = CallFailed(_clipped(error))
            self._connection.send(reply)

    def load(self, name: str, gradient: str | None, options: dict[str, Any]) -> dict[str, Any]:
        """Import the code, and return what the parent needs to know of its `Target`."""
        if options["arrays"] in FRAMEWORK_MEMORY:
            with _as_bad_usage(ImportError):
                import_module(options["arrays"])  # slow, and no fault of the checked code
        try:
            with self._timed():
                with _as_bad_usage(BackendUnavailableError):
                    code = load(name), None if gradient is None else load(gradient)
                with _as_bad_usage(TypeError, ValueError):
                    target = make_target(code[0], gradient=code[1], **options)
        except LoadingError:
            raise
        except (Exception, SystemExit) as error:
            raise CallFailed(describe_error(error)) from None
        self._target = target
        fields = ("keywords", "is_backend", "accuracy", "arrays")
        return {field: getattr(target, field) for field in fields}

    def run(self, check: Check) -> Outcome:
        """Run one check."""
        outcome = run_check(check, self._subject)
        skipped = None if outcome.skipped is None else _clipped(outcome.skipped)
        return replace(outcome, faults=tuple(map(_plain_fault, outcome.faults)), skipped=skipped)

    def call(self, operation: str, arrays: tuple[Array, ...], keywords: dict[str, Any]) -> Any:
        """Make one call, for its values alone."""

        def plain_call(*arguments: Any, **keywords: Any) -> Any:
            result = self._subject(*arguments, **keywords)
            is_several = isinstance(result, (tuple, list))
            return tuple(map(_plain_array, result)) if is_several else _plain_array(result)

        with quietly():
            return guarded(plain_call)(operation, *arrays, **keywords)

    def _subject(self, operation: str, *arrays: Array, **keywords: Any) -> Any:
        with self._timed():
            return self._target.subject(operation, *arrays, **keywords)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Run checked code on the parent's clock. The parent keeps the end of what it prints."""
        self._connection.send(ENTERED)
        try:
            with redirect_stdout(self._prints), redirect_stderr(self._prints):
                yield
        finally:
            self._connection.send(LEFT)


@contextmanager
def _as_bad_usage(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise LoadingError(str(error)) from None


def _clipped(message: object) -> str:
    text = str(message)
    return text if len(text) <= LONGEST_MESSAGE else text[:LONGEST_MESSAGE] + "..."


def _plain_fault(fault: Mismatch) -> Mismatch:
    is_text = isinstance(fault.actual, (str, np.dtype))  # a dtype can have any names in it
    return replace(fault, actual=_clipped(fault.actual)) if is_text else fault


def _plain_array(result: Any) -> Array | None:
    if result is None:
        return None
    array = np.asarray(result)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"the result has dtype {array.dtype}")
    return array


if __name__ == "__main__":
    descriptor = int(sys.argv.pop())  # the checked code sees no arguments
    set_inheritable(descriptor, False)
    Worker(Connection(descriptor)).serve()
