"""Checks that differ a little from a given one: simpler ones to shrink to, richer ones to test."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...front.options import per_axis
from ...geometry import Shape, window_size
from ..cases.case import DATA, INTEGER_DATA, Case
from ..cases.memory import MEMORY_ORDERS
from ..expectations.elementwise import ROW_OPERATIONS
from ..running.suite import Check
from .traits import causes, pads_of

Change = dict[str, Any]
COUNTS = ("batch", "groups", "channels", "filters")


def simpler(check: Check) -> Iterator[Check]:
    """Yield checks that are strictly simpler, the largest steps first."""
    limit = complexity(check)
    for other in (replace(check, rule="agrees"), *_apply(check, _simplifications(check.case))):
        if complexity(other) < limit:
            yield other


def richer(check: Check) -> Iterator[Check]:
    """Yield checks with one thing more, or in the other dtype."""
    return _apply(check, _enrichments(check.case))


def complexity(check: Check) -> tuple[int, ...]:
    """Return a key that every step of shrinking lowers, so that shrinking ends."""
    case = check.case
    options = (case.stride, case.padding, case.dilation, case.output_padding, case.groups)
    return (
        len(causes(check)),
        (check.rule != "agrees") + (case.axis != -1),
        DATA.index(case.data) + list(MEMORY_ORDERS).index(case.memory),
        sum(_total(option, len(case.size)) for option in options),
        sum(case.kernel),
        case.batch + case.channels + case.filters + sum(case.size),
    )


def _simplifications(case: Case) -> Iterator[Change]:
    ones = (1,) * len(case.size)
    yield from (
        {name: getattr(Case, name)} for name in ("prepared", "data", "dtype", "memory", "bias")
    )
    if case.data not in INTEGER_DATA and not case.data.startswith("probe"):
        yield {"data": "reals"}
    yield from ({"data": "zeros"}, {"data": "nan"})
    yield from ({"memory": memory} for memory in ("read_only", *MEMORY_ORDERS))
    if not case.is_convolution:
        yield from _elementwise_simplifications(case)
        return

    thin = dict.fromkeys(("batch", "channels", "filters"), 1)
    yield from (thin | {"size": ones, "kernel": ones}, thin)
    yield from ({"layout": None, "kernel_layout": None}, {"padding_mode": "zeros"})
    yield {"groups": 1}
    for name in ("channels", "filters", "batch"):
        yield {"groups": 1, name: case.groups * getattr(case, name)}
    for name in ("stride", "dilation", "padding", "output_padding"):
        for value in _simpler_options(case, name):
            yield from _also_keeping_the_output(case, {name: value})
    for name in COUNTS:
        yield from ({name: value} for value in _below(getattr(case, name)))
    for kernel in _smaller_shapes(case.kernel):
        yield from _also_keeping_the_output(case, {"kernel": kernel})
    yield from ({"size": size} for size in _smaller_shapes(case.size))
    if case.channels == case.filters:  # some faults need two sizes to be equal
        yield from ({"channels": value, "filters": value} for value in _below(case.channels))


def _elementwise_simplifications(case: Case) -> Iterator[Change]:
    yield from ({"axis": -1}, {"broadcast": ()})
    axis = case.axis % len(case.size)
    for dropped in range(len(case.size) if len(case.size) > 1 else 0):
        size = case.size[:dropped] + case.size[dropped + 1 :]
        broadcast = case.broadcast[:dropped] + case.broadcast[dropped + 1 :]
        moved = axis - (dropped < axis)
        yield {"size": size, "broadcast": broadcast, "axis": moved if moved < len(size) - 1 else -1}
    yield from ({"size": size} for size in _smaller_shapes(case.size))


def _simpler_options(case: Case, name: str) -> Iterator[Any]:
    value, least = getattr(case, name), getattr(Case, name)
    yield least
    if isinstance(value, str):
        yield from (1, pads_of(case), "same")
    elif isinstance(value, int):
        yield from range(least + 1, value)
    elif name != "padding":
        yield from range(least + 1, max(value) + 1)
        yield from _smaller_shapes(value, least)
    else:
        yield from range(1, max(map(max, value)) + 1)
        for axis, pair in enumerate(value):
            evens = [(cells, cells) for cells in range(max(pair) + 1)]
            for smaller in (*evens, *_smaller_shapes(pair, least=0)):
                yield _with_entry(value, axis, smaller)


def _enrichments(case: Case) -> Iterator[Change]:
    yield {"dtype": "float64" if case.dtype == "float32" else "float32"}
    for axis, length in enumerate(case.size):
        yield from ({"size": _with_entry(case.size, axis, length + more)} for more in (1, 4))
    yield {"size": case.size[::-1], "kernel": case.kernel[::-1]}
    if case.data == "integers":
        yield {"data": "reals"}
    if not case.is_convolution:
        yield {"size": (3, *case.size), "broadcast": case.broadcast and ("", *case.broadcast)}
        yield {"axis": 0} if case.operation in ROW_OPERATIONS else {}
        return
    yield from ({name: 2 * getattr(case, name)} for name in COUNTS)
    yield {"bias": case.takes_bias}
    for axis, taps in enumerate(case.kernel):
        kernel = _with_entry(case.kernel, axis, taps + 1)
        yield from _also_keeping_the_output(case, {"kernel": kernel})
    for name in ("stride", "dilation", "padding"):
        if isinstance(value := getattr(case, name), int):
            yield from _also_keeping_the_output(case, {name: value + 1})


def _also_keeping_the_output(case: Case, change: Change) -> Iterator[Change]:
    """Yield a change alone, then with the input resized so that the output keeps its size."""
    yield change
    fields, ndim = vars(case) | change, len(case.size)
    if case.is_transposed or isinstance(padding := fields["padding"], str):
        return
    padded = map(sum, padding) if isinstance(padding, tuple) else [2 * padding] * ndim
    window = window_size(fields["kernel"], per_axis("dilation", fields["dilation"], ndim))
    axes = zip(case.y_shape[2:], per_axis("stride", fields["stride"], ndim), window, padded)
    size = tuple(max((n - 1) * step + span - cells, 1) for n, step, span, cells in axes)
    yield change | {"size": size}


def _apply(check: Check, changes: Iterator[Change]) -> Iterator[Check]:
    seen = {check.case}
    for change in changes:
        try:
            case = replace(check.case, **change)
        except ValueError:
            continue  # the fields no longer fit together
        if case not in seen:
            seen.add(case)
            yield replace(check, case=case)


def _below(value: int, least: int = 1) -> list[int]:
    """Return smaller values, upward: the first few, those around tile edges, then a bisection."""
    edges = [2**power + step for power in range(3, value.bit_length()) for step in (0, 1)]
    halves = [value - (value >> shift) for shift in range(1, value.bit_length())]
    return sorted({each for each in (*range(least, 8), *edges, *halves) if each < value})


def _smaller_shapes(shape: Shape, least: int = 1) -> Iterator[Shape]:
    for axis, length in enumerate(shape):
        yield from (_with_entry(shape, axis, value) for value in _below(length, least))
    if len(shape) > 1 and len(set(shape)) == 1:
        yield from ((value,) * len(shape) for value in _below(shape[0], least))


def _with_entry(values: tuple[Any, ...], axis: int, entry: Any) -> tuple[Any, ...]:
    return (*values[:axis], entry, *values[axis + 1 :])


def _total(option: Any, ndim: int) -> int:
    """Add up an option over the axes. An integer counts for less than the same in a tuple."""
    if isinstance(option, tuple):
        return 1 + sum(sum(each) if isinstance(each, tuple) else 2 * each for each in option)
    return len(option) if isinstance(option, str) else 2 * option * ndim
