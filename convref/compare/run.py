"""Times each operation on each backend, and checks its result against naive's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from ..backend import Backend
from ..dtypes import Array
from ..testing import Expectation
from .job import Job
from .operations import GRADIENTS, OPERATION_NAMES, Operation, operations
from .selection import ORACLE, Selection

MAX_REPEATS = 10
REPEAT_FOR_SECONDS = 0.02


@dataclass(frozen=True)
class Measurement:
    """One operation on one backend. What could not be measured is `None`.

    Attributes:
        share_of_bound: The worst error, where 1 is the most allowed.
        seconds: The fastest call after the first.
        speedup: Naive's time over this one.
        estimated: Whether naive's time, and so the speed-up, is scaled up from a sample.
        compile_seconds: How much longer the first call took.
        algorithm: The method that ran, on a backend that has a direct kernel to fall back on.
        problem: Where the result is wrong, or what the call raised.
    """

    operation: str
    backend: str
    share_of_bound: float | None = None
    seconds: float | None = None
    speedup: float | None = None
    estimated: bool = False
    compile_seconds: float | None = None
    algorithm: str | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Report:
    """What a comparison found.

    Attributes:
        measurements: For each operation, naive's and then each other backend's.
        output: The convolution's right result, channels first.
    """

    measurements: list[Measurement]
    output: Array

    @property
    def agrees(self) -> bool:
        """Whether every call returned, with a result inside its bound."""
        return not any(each.problem for each in self.measurements)


def compare_backends(
    job: Job,
    selection: Selection,
    show_progress: Callable[[str, int, int], None] = lambda step, done, total: None,
) -> Report:
    """Run a job's operations. `show_progress(step, done, total)` is called before each step."""
    total = len(OPERATION_NAMES) * (1 + len(selection.backends))
    measurements: list[Measurement] = []
    for operation in operations(job):
        show_progress(f"{operation.name} on {ORACLE}", len(measurements), total)
        expectation = operation.expect()
        expectation.check_bound()
        measurements.append(_measure_oracle(operation, expectation))
        for backend in selection.backends:
            show_progress(f"{operation.name} on {backend.name}", len(measurements), total)
            fallbacks = backend.fallbacks
            measurement = _measure(operation, backend, expectation)
            fell_back = backend.fallbacks > fallbacks
            algorithm = "direct" if fell_back else _algorithm(job, operation, backend)
            measurements.append(replace(measurement, algorithm=algorithm))
        if operation.name == "convolve":
            with np.errstate(over="ignore"):
                output = expectation.values.astype(job.x.dtype)
        del expectation  # several times the input's size: free it before the next is made
    return Report(measurements, output)


def _algorithm(job: Job, operation: Operation, backend: Backend) -> str | None:
    if backend.accuracy != "normwise":
        return None
    if operation.name == "convolve":
        return backend.algorithm(job.geometry)
    methods = dict(zip(GRADIENTS, backend.gradient_algorithms(job.geometry)))
    return methods.get(operation.name, "direct")


def _measure_oracle(operation: Operation, expectation: Expectation) -> Measurement:
    work = expectation.naive
    return Measurement(
        operation.name, ORACLE, seconds=work.estimated_seconds, estimated=work.fraction < 1
    )


def _measure(operation: Operation, backend: Backend, expectation: Expectation) -> Measurement:
    try:
        start = perf_counter()
        result = operation.call(backend)
        first_call = perf_counter() - start
        comparison = expectation.under(backend.accuracy).compare(result)
        del result
        seconds = _fastest_call(operation, backend)
    except Exception as error:  # a crash is a finding, and the other backends still run
        first_line, _, _ = str(error).strip().partition("\n")
        problem = f"raised {type(error).__name__}: {first_line}"
        return Measurement(operation.name, backend.name, problem=problem)

    wrong = f"{comparison.mismatch} ({comparison.wrong:,} of {expectation.values.size:,} wrong)"
    return Measurement(
        operation.name,
        backend.name,
        share_of_bound=comparison.share,
        seconds=seconds,
        speedup=expectation.naive.estimated_seconds / seconds,
        estimated=expectation.naive.fraction < 1,
        compile_seconds=max(first_call - seconds, 0),
        problem=None if comparison.passed else wrong,
    )


def _fastest_call(operation: Operation, backend: Backend) -> float:
    times: list[float] = []
    while len(times) < MAX_REPEATS and sum(times) < REPEAT_FOR_SECONDS:
        start = perf_counter()
        operation.call(backend)
        times.append(perf_counter() - start)
    return min(times)
