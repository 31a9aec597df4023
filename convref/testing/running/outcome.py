"""Runs one check on code that may do anything, and records what came of it."""

import io
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...convolution import Gradients
from ...dtypes import Array
from ..expectations.expectation import Mismatch
from ..expectations.oracle import reference
from ..targets.wrapping import CallFailed
from .subject import Subject
from .suite import Check

NO_RESULT = ("exception", "crash", "timeout")
# What it costs to provoke each of these, counted in ordinary calls.
COSTS = {"crash": 50, "timeout": 200}


@dataclass(frozen=True)
class Outcome:
    """What came of one check.

    Attributes:
        check: The check.
        faults: What was wrong. For a call with no result, `kind` is `"exception"`, `"crash"` or
            `"timeout"`, and `actual` is the message.
        skipped: Why nothing was tested, or `None`.
        missing: The gradients that came back as `None`, and so were not tested.
    """

    check: Check
    faults: tuple[Mismatch, ...] = ()
    skipped: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether something was tested and nothing was wrong."""
        return not self.faults and self.skipped is None

    @property
    def cost(self) -> int:
        """The cost of a crash or a time-out, and otherwise 0."""
        return sum(COSTS.get(fault.kind, 0) for fault in self.faults)


def run_check(check: Check, subject: Subject) -> Outcome:
    """Run a check. Whatever the subject raises becomes a skip or a fault."""
    missing: set[str] = set()
    try:
        with quietly():
            faults = check.run(completed(guarded(subject), missing))
    except NotImplementedError as error:
        return Outcome(check, skipped=describe_error(error))
    except CallFailed as error:
        return Outcome(check, (Mismatch(error.kind, "the call", "a result", str(error)),))
    tested = tuple(fault for fault in faults if fault.name not in missing)
    return Outcome(check, tested, missing=tuple(sorted(missing)))


def guarded(subject: Subject) -> Subject:
    """Return a subject that raises only `NotImplementedError`, `CallFailed` or an interrupt."""

    def call(operation: str, *arrays: Array, **keywords: Any) -> Any:
        try:
            return subject(operation, *arrays, **keywords)
        except (NotImplementedError, CallFailed):
            raise
        except (Exception, SystemExit) as error:
            raise CallFailed(describe_error(error) + _place(error)) from error

    return call


def completed(subject: Subject, missing: set[str]) -> Subject:
    """Stand in for each gradient that is `None`, so that the rules go on, and note its name."""

    def call(operation: str, *arrays: Array, **keywords: Any) -> Any:
        result = subject(operation, *arrays, **keywords)
        if not operation.endswith("convolve_gradient"):
            return result
        absent = [name for name, entry in zip(Gradients._fields, result) if entry is None]
        if len(absent) == len(result):
            raise NotImplementedError("every gradient is None")
        if not absent:
            return result
        missing.update(absent)
        stand_ins = reference("numpy").convolve_gradient(*arrays, **keywords)
        return [other if entry is None else entry for entry, other in zip(result, stand_ins)]

    return call


@contextmanager
def quietly() -> Iterator[None]:
    """Drop prints and warnings: there are hundreds of calls, and some have NaN on purpose."""
    with (
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        yield


def describe_error(error: BaseException) -> str:
    """Return an exception's type and message, as the last line of a traceback gives them."""
    return "".join(traceback.format_exception_only(error)).strip()


def _place(error: BaseException) -> str:
    """Name the last line of the user's own code that an exception passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        is_library = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parents[2])
        if path.is_file() and not is_library:
            return f" ({path.name}, line {frame.lineno})"
    return ""
