"""Changes to a failing case: simpler ones to shrink to, and random ones to test a condition."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...front.options import per_axis
from ...geometry import Shape
from ..cases.case import DATA, INTEGER_DATA, Case, collapse
from ..cases.classes import Choose, count_below
from ..cases.memory import MEMORY_ORDERS
from ..cases.space import COUNTS, Change, keeping_the_output
from .traits import causes, pads_of

Numbers = dict[tuple[str, int], int]  # by field and axis
# Fields that make sense only together.
BORROWED = [
    ("data",),
    ("dtype", "weights"),
    ("zeros", "per_channel"),
    ("per_channel", "zeros"),
    ("memory",),
    ("bias",),
    ("padding",),
    ("prepared",),
    ("padding_mode",),
    ("layout", "kernel_layout"),
    ("size", "axis", "broadcast"),
    ("stride", "dilation", "output_padding"),
]


def complexity(case: Case) -> tuple[int, ...]:
    """Return a key that every step of shrinking lowers, so that shrinking ends."""
    options = (case.stride, case.padding, case.dilation, case.output_padding, case.groups)
    memory = [list(MEMORY_ORDERS).index(order) for order in case.memory_orders]
    return (
        len(causes(case)) + (case.dtype == "uint8"),
        case.axis != -1,
        (DATA.index(case.data) + sum(memory)) * 2 + isinstance(case.memory, tuple),
        sum(_total(option, len(case.size)) for option in options),
        sum(case.kernel),
        case.batch + case.channels + case.filters + sum(case.size),
    )


def mutation(choose: Choose, case: Case, donors: Sequence[Case]) -> Change:
    """Draw a change of one to three steps. It may borrow a field from one of the donors."""
    numbers, change = _numbers(case), {"seed": choose(range(1000))}
    before = dict(numbers)
    for _ in range(choose([1, 1, 2, 2, 3])):
        one, other = choose(list(numbers)), choose(list(numbers))
        value = numbers[one]
        new: int = choose(
            [
                1,
                value - 1,
                value + 1,
                value // 2,
                2 * value,
                choose(range(9)),
                count_below(choose, 2**8),
            ]
        )
        match choose(["one", "one", "one", "axes", "equals", "swap", "trade", "borrow", "borrow"]):
            case "one":
                numbers[one] = new
            case "axes":
                numbers |= {key: new for key in numbers if key[0] == one[0]}
            case "equals":
                numbers |= dict.fromkeys(_equal_counts(numbers, value), new)
            case "swap":
                numbers[one], numbers[other] = numbers[other], value
            case "trade":  # keeps a product, on which the fault may really depend
                one = choose([key for key in numbers if numbers[key] > 1] or [one])
                factor = choose([2, 2, numbers[one]]) or 1
                numbers[one] = -(-numbers[one] // factor)
                numbers[other] = max(numbers[other], 1) * factor
            case "borrow":
                donor = choose(donors)
                unlike = [
                    each for each in BORROWED if getattr(donor, each[0]) != getattr(case, each[0])
                ]
                change |= {name: getattr(donor, name) for name in choose(unlike or BORROWED)}
    change = _as_change(numbers, before) | change
    try:
        keeps_output = case.is_convolution and "size" not in change and choose([False, True])
        return keeping_the_output(case, change) if keeps_output else change
    except ValueError:
        return change  # an option is out of range, so no case will come of it


def neighbours(case: Case) -> Iterator[Change]:
    """Yield the changes that multiply one number by a little, or that add one tap."""
    numbers = _numbers(case)
    for key, value in numbers.items():
        for factor in (2, 3, 4, 8, 16) if key[0] in (*COUNTS, "size") else (2,):
            yield _as_change(numbers | {key: max(value * factor, 1)}, numbers)
        if key[0] == "kernel":  # the input grows with it, so the stride leaves the same remainder
            size = ("size", key[1])
            longer = {key: value + 1, size: numbers[size] + numbers["dilation", key[1]]}
            yield _as_change(numbers | longer, numbers)


def _numbers(case: Case) -> Numbers:
    shapes: dict[str, Shape] = {"size": case.size}
    if case.is_convolution:
        shapes |= {name: (getattr(case, name),) for name in COUNTS}
        for name in ("kernel", "stride", "dilation"):
            shapes[name] = per_axis(name, getattr(case, name), len(case.size))
        shapes["padding"] = tuple(map(max, pads_of(case)))
    return {(name, axis): n for name, shape in shapes.items() for axis, n in enumerate(shape)}


def _as_change(numbers: Numbers, before: Numbers) -> Change:
    change: Change = {}
    for name in dict.fromkeys(key[0] for key in numbers if numbers[key] != before[key]):
        values = tuple(n for key, n in numbers.items() if key[0] == name)
        change[name] = values if name in ("size", "kernel") else collapse(values)
        if name == "padding" and isinstance(change[name], tuple):
            change[name] = tuple((cells, cells) for cells in values)
    return change


def _equal_counts(numbers: Numbers, value: int) -> list[tuple[str, int]]:
    return [key for key, n in numbers.items() if n == value and key[0] in (*COUNTS, "size")]


def simplifications(case: Case) -> Iterator[Change]:
    """Yield changes that may make a case simpler, the largest steps first."""
    ones = (1,) * len(case.size)
    yield from (
        {name: getattr(Case, name)} for name in ("prepared", "data", "dtype", "memory", "bias")
    )
    if case.data not in INTEGER_DATA and not case.data.startswith("probe"):
        yield {"data": "reals"}
    yield from (
        {"data": "zeros"},
        {"data": "nan"},
        {"data": "ties"},
        {"data": "full_range"},
        {"weights": "int8"},
        {"dtype": "int8"},
    )
    for name in (*case.per_channel, *case.zeros):
        per_channel = tuple(each for each in case.per_channel if each != name)
        yield {"per_channel": per_channel}
        yield {
            "per_channel": per_channel,
            "zeros": tuple(each for each in case.zeros if each != name),
        }
    for place, order in enumerate(case.memory_orders):
        for simpler in MEMORY_ORDERS if order != "contiguous" else ():
            yield {"memory": collapse(_with_entry(case.memory_orders, place, simpler))}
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
    numbers = _numbers(case)
    for value in sorted(set(numbers.values())):  # some faults need sizes to be equal
        if len(equal := _equal_counts(numbers, value)) > 1:
            yield from (
                _as_change(numbers | dict.fromkeys(equal, n), numbers) for n in _below(value)
            )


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


def _also_keeping_the_output(case: Case, change: Change) -> list[Change]:
    return [change, keeping_the_output(case, change)]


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
