"""Verify every contender's result, and then time those that are right."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..compare.selection import ORACLE
from ..registry import get_backend
from ..testing import (
    Expectation,
    expect_convolution,
    expect_elementwise,
    expect_gradients,
    sparse_dy,
)
from ..testing.expectations.elementwise import operand_names
from .contenders import Contender, Operands
from .layers import Layer
from .results import ELEMENTWISE, Record, passes_of
from .timing import Call, interleave, scratch_bytes, time_once

ELEMENTWISE_SHAPE = (4096, 1024)
NAIVE_BUDGET = 100_000  # terms for each expectation; a sum over taps gives the other entries


class Entry(NamedTuple):
    """A call, its record so far, and a function that returns what is wrong with its result."""

    record: Record
    call: Call
    fault: Callable[[Any], str | None]


def draw_operands(layer: Layer) -> Operands:
    """Return seeded normal values in a layer's shapes."""
    g, rng = layer.geometry, np.random.default_rng(0)
    shapes = g.x_shape, g.w_shape, (g.out_channels,), g.y_shape
    return Operands(*[rng.standard_normal(shape, np.float32) for shape in shapes])


def measure_layer(layer: Layer, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Return naive's estimate, and a record for each contender and task."""
    x, w, bias, dy = operands = draw_operands(layer)
    sparse = operands._replace(dy=sparse_dy(dy))
    options: dict[str, Any] = {"budget": NAIVE_BUDGET, **layer.options}

    @cache
    def expected_y(dtype: type[np.floating]) -> Expectation:
        return expect_convolution(x.astype(dtype), w, bias, **options)

    dx = expect_gradients(x, w, dy, wrt="x", **options).dx
    _, dw, db = expect_gradients(x, w, sparse.dy, wrt=("w", "bias"), **options)

    def fault(contender: Contender, task: str, result: Any) -> str | None:
        if task != "gradients":
            pairs = [(expected_y(np.float64 if task == "float64" else np.float32), result)]
        else:  # the sums of dw and db are too long for their bound to mean much on a dense dy
            _, short_dw, short_db = contender.layer_calls(layer, sparse)[task]()
            pairs = [(dx, result[0]), (dw, short_dw), (db, short_db)]
        faults = (fault_of(right.under(contender.accuracy), actual) for right, actual in pairs)
        return next(filter(None, faults), None)

    seconds = expected_y(np.float32).naive.estimated_seconds
    records, entries = [Record(layer.name, "forward", ORACLE, seconds, estimated=True)], []
    for contender in contenders:
        for task, call in contender.layer_calls(layer, operands).items():
            method = contender.algorithm(layer, task)
            record = Record(layer.name, task, contender.name, algorithm=method)
            if (contender.accuracy, method) == ("normwise", "direct"):
                records.append(replace(record, fallback=True))
            else:
                entries.append(Entry(record, call, partial(fault, contender, task)))
    records += verify_and_time(entries, rounds)
    flops = layer.geometry.flops
    return [
        replace(each, gflops=passes_of(each.task) * flops / each.seconds / 1e9)
        if each.seconds
        else each
        for each in records
    ]


def measure_operation(operation: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Return a record for each contender that has an elementwise operation."""
    rng = np.random.default_rng(0)
    operands = [
        rng.standard_normal(ELEMENTWISE_SHAPE, np.float32) for _ in operand_names(operation)
    ]
    if operation.endswith("_gradient"):
        forward = getattr(get_backend("numpy"), operation.removesuffix("_gradient"))
        operands[0] = forward(operands[0])
    fault = partial(fault_of, expect_elementwise(operation, *operands))
    entries = [
        Entry(Record(operation, ELEMENTWISE, contender.name), call, fault)
        for contender in contenders
        if (call := contender.elementwise_call(operation, *operands))
    ]
    return list(verify_and_time(entries, rounds))


def verify_and_time(entries: Sequence[Entry], rounds: int) -> Iterator[Record]:
    """Yield each entry's record: with its times if its result is right, else with the fault."""
    problems, first_seconds = {}, {}
    for record, call, fault in entries:
        try:
            result, first_seconds[record] = time_once(call)
            problems[record] = fault(result)
        except Exception as error:  # a crash is a finding, and the others still run
            problems[record] = f"raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"

    timings = interleave({e.record: e.call for e in entries if not problems[e.record]}, rounds)
    for record, call, _ in entries:
        if record not in timings:
            yield replace(record, problem=problems[record])
            continue
        seconds, spread = timings[record]
        yield replace(
            record,
            seconds=seconds,
            spread=spread if rounds > 1 else None,
            compile_seconds=max(first_seconds[record] - seconds, 0),
            scratch_bytes=scratch_bytes(call),
        )


def fault_of(expectation: Expectation, result: Any) -> str | None:
    """Return the first way in which a result is wrong, if any."""
    mismatch = expectation.compare(result).mismatch
    return None if mismatch is None else str(mismatch)
