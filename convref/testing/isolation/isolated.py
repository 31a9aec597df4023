"""`check` for code that may crash or hang: it is imported and run only in a child process.

This process chooses the checks, shrinks and diagnoses. After a crash or a hang, the next check gets
a new child. That guards against accidents. It is no sandbox: the child has the user's rights.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...dtypes import Array
from ..checker import Checker
from ..expectations.bounds import check_accuracy
from ..expectations.expectation import Mismatch
from ..report import Report, describe_fault
from ..running.features import Names, choose_features
from ..running.outcome import Outcome
from ..running.suite import Check
from ..targets.loading import absolute_name
from ..targets.wrapping import CallFailed, Target
from .child import Child
from .worker import ENTERED, LEFT, Worker

OWN_SECONDS = 120  # for the child's own work, such as starting up and computing the right values
LONGEST_TIMEOUT = 24 * 60 * 60


@dataclass(frozen=True)
class IsolatedRun:
    """What came of `check_isolated`.

    Attributes:
        report: As from `check`. If the code did not load, it tested nothing and has not passed.
        load_error: What happened when the code was imported, or `None` if that went well.
        output: The end of what the code printed.
    """

    report: Report
    load_error: str | None
    output: str


def check_isolated(
    name: str,
    *,
    timeout: float,
    on_timeout: Callable[[], None] = lambda: None,
    gradient: str | None = None,
    op: str | None = None,
    ndim: int = 2,
    skip: Names = (),
    include: Names = (),
    require: Names = (),
    arrays: str = "numpy",
    device: str | None = None,
    seed: int = 0,
    max_terms: float | None = None,
    accuracy: str | None = None,
) -> IsolatedRun:
    """Run `check`, with its keywords, on code and a gradient that are named as for `load`.

    The import and each call may take `timeout` seconds. Shrinking a hang takes several of those,
    so `on_timeout` is called after each, to show progress.
    """
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise ValueError(f"timeout={timeout:g} must be above 0, up to {LONGEST_TIMEOUT} seconds")
    choose_features(skip, include, require, everything=False)  # refuse before any code runs
    check_accuracy(accuracy or "componentwise")
    options = {"op": op, "arrays": arrays, "device": device}
    load_error = None
    with closing(RemoteCode(name, gradient, options, timeout, on_timeout)) as code:
        try:
            checker = IsolatedChecker(
                code,
                ndim=ndim,
                skip=skip,
                include=include,
                require=require,
                seed=seed,
                max_terms=max_terms,
                accuracy=accuracy,
            )
        except CallFailed as error:
            load_error = describe_fault(_fault(error))
            report = Report(name, seed, 0, 0, 0, ("anything, since it did not load",), ())
        else:
            report = checker.report()
    return IsolatedRun(report, load_error, code.output.decode(errors="backslashreplace"))


class RemoteCode:
    """The checked code in a child process, which is started again whenever it has been lost.

    Attributes:
        output: The end of what the last child to print anything printed, once it has ended.
    """

    def __init__(
        self,
        name: str,
        gradient: str | None,
        options: dict[str, Any],
        timeout: float,
        on_timeout: Callable[[], None],
    ) -> None:
        self.output = b""
        self._name, self._options = name, options
        self._timeout, self._on_timeout = timeout, on_timeout
        self._names = absolute_name(name), None if gradient is None else absolute_name(gradient)
        self._child: Child | None = None

    def target(self) -> Target:
        """Load the code. The target's subject passes values, and nothing of their memory."""

        def subject(operation: str, *arrays: Array, **keywords: Any) -> Any:
            return self.ask("call", operation, arrays, keywords)

        setup, arguments = self._source()
        return Target(self._name, subject, setup=setup, arguments=arguments, **self._start())

    def ask(self, request: str, *arguments: Any) -> Any:
        """Call a method of the `Worker`. A crash or a hang raises `CallFailed`."""
        if self._child is None:
            try:
                self._start()
            except (CallFailed, ValueError) as error:
                self.close()
                message = f"the code did not load again: {error}"
                timed_out = getattr(error, "kind", None) == "timeout"
                raise CallFailed(message, "timeout" if timed_out else "crash") from None
        return self._exchange(request, arguments)

    def close(self) -> None:
        """End the child, and every process that it started."""
        if self._child is not None:
            self._child.stop()
            self.output = self._child.output or self.output
            self._child = None

    def _start(self) -> Any:
        self._child = Child(Worker.__module__)
        return self._exchange("load", (*self._names, self._options))

    def _exchange(self, request: str, arguments: tuple[Any, ...]) -> Any:
        assert self._child is not None
        self._child.send((request, arguments))
        limits = {ENTERED: self._timeout, LEFT: max(self._timeout, OWN_SECONDS)}
        message: Any = LEFT
        try:
            while isinstance(message, str):
                message = self._child.receive(limits[message])
        except TimeoutError as error:
            self.close()
            self._on_timeout()
            raise CallFailed(str(error), "timeout") from None
        except ChildProcessError as error:
            self.close()
            raise CallFailed(str(error), "crash") from None
        if isinstance(message, Exception):
            raise message
        return message

    def _source(self) -> tuple[tuple[str, ...], str]:
        """Return the lines and arguments that load the same code from any directory."""
        name, gradient = self._names
        setup = ["from convref.testing import load"]
        if any(each and ":" in each and ".py:" not in each for each in self._names):
            setup += ["import sys", f"sys.path.append({str(Path.cwd())!r})"]
        arguments = [f"load({name!r})", *([f"gradient=load({gradient!r})"] if gradient else [])]
        for option, value in self._options.items():
            arguments += [f"{option}={value!r}"] if value not in (None, "numpy") else []
        return tuple(setup), ", ".join(arguments)


class IsolatedChecker(Checker):
    """A checker that sends each check, whole, to where the code is."""

    def __init__(self, code: RemoteCode, **options: Any) -> None:
        super().__init__(code.target(), **options)
        self._code = code

    def _run(self, check: Check) -> Outcome:
        try:
            outcome: Outcome = self._code.ask("run", check)
        except CallFailed as error:
            return Outcome(check, (_fault(error),))
        return outcome


def _fault(error: CallFailed) -> Mismatch:
    return Mismatch(error.kind, "the call", "a result", str(error))
