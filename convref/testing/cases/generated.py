"""Generated cases. One function draws them, from a seed or from a tool such as Hypothesis."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...front.options import PADDING_MODES, PADDING_NAMES
from ...geometry import window_size
from ..expectations.elementwise import ROW_OPERATIONS
from .case import CONVOLUTION_GRADIENTS, CONVOLUTIONS, DTYPES, TRANSPOSES, Case
from .memory import MEMORY_ORDERS
from .pinned import TILE_EDGES

# Picks one entry. Entries come simplest first, so that Hypothesis can shrink its picks.
Choose = Callable[[Sequence[Any]], Any]

LAYER_WORK = 2_000_000  # terms


def seeded_cases(operation: str, ndim: int, seed: int, count: int) -> Iterator[Case]:
    """Yield `count` cases from `draw_case`. The same arguments give the same cases."""
    choose = seeded_choice(seed)
    return (draw_case(choose, operation, ndim) for _ in range(count))


def seeded_layers(ndim: int, seed: int, count: int) -> Iterator[Case]:
    """Yield `count` convolutions that mix common options with sizes around and past a tile."""
    choose = seeded_choice(seed)
    drawn = (_draw_layer(choose, ndim) for _ in itertools.count())
    return itertools.islice((case for case in drawn if case.work <= LAYER_WORK), count)


def draw_case(choose: Choose, operation: str, ndim: int) -> Case:
    """Draw a small case of integers in float32, channels first and padded with zeros."""
    if operation in CONVOLUTIONS:
        return _draw_convolution(choose, operation, ndim)
    size = (*[choose(range(1, 6)) for _ in range(ndim - 1)], choose([*range(1, 7), *TILE_EDGES]))
    case = Case(operation, size=size, seed=choose(range(1000)))
    if operation in ROW_OPERATIONS:
        return replace(case, axis=choose([-1, *range(-ndim, ndim)]))
    if operation in ("add", "multiply"):
        return replace(case, broadcast=tuple(choose(["", "a", "b"]) for _ in size))
    return case


def draw_front_options(choose: Choose, case: Case) -> Case:
    """Draw what the front end deals with: a dtype, a memory order, layouts and a padding mode."""
    case = replace(case, dtype=choose(DTYPES[::-1]), memory=choose(list(MEMORY_ORDERS)))
    if not case.is_convolution:
        return case
    if not case.is_transposed:
        case = replace(case, padding_mode=choose(PADDING_MODES))
        if case.padding == "same":
            case = replace(case, padding=choose([n for n in PADDING_NAMES if n != "valid"]))
    if not choose([False, True]):
        return case
    spatial = "TDHW"[-len(case.size) :]
    batch = "N" if case.batch > 1 else choose(["N", ""])
    layout, kernel_layout = (
        _shuffle(choose, batch + "C" + spatial),
        _shuffle(choose, "OI" + spatial),
    )
    return replace(case, layout=layout, kernel_layout=kernel_layout)


def _draw_convolution(choose: Choose, operation: str, ndim: int) -> Case:
    def per_axis(values: Sequence[int]) -> tuple[int, ...]:
        """Leave an option at its default, or give it one value, or one for each axis."""
        style = choose(["default", "default", "shared", "separate"])
        if style == "separate":
            return tuple(choose(values) for _ in range(ndim))
        return (values[0] if style == "default" else choose(values[1:]),) * ndim

    reach = max(6 - ndim, 2)  # more axes, so fewer cells along each
    kernel = tuple(choose(range(1, reach + 2)) for _ in range(ndim))
    stride, dilation, before = per_axis([1, 2, 3, 4]), per_axis([1, 2, 3]), per_axis([0, 1, 2, 3])
    style = choose(["even", "even", "even", "uneven", "same"])
    pads = tuple((cells, choose(range(4)) if style == "uneven" else cells) for cells in before)

    # Start each axis at the shortest that leaves one output.
    axes = list(zip(window_size(kernel, dilation), map(sum, pads), stride))
    output_padding = (0,) * ndim
    if style == "same":
        shortest = [1] * ndim
    elif operation in TRANSPOSES:
        shortest = [max((padding - window) // step + 2, 1) for window, padding, step in axes]
        output_padding = tuple(choose(range(max(steps))) for steps in zip(stride, dilation))
    else:
        shortest = [max(window - padding, 1) for window, padding, _ in axes]

    return Case(
        operation,
        batch=choose([1, 2, 3]),
        groups=choose([1, 1, 1, 2, 3]),
        channels=choose([1, 2, 3, 5]),
        filters=choose([1, 2, 3, 4, 7]),
        size=tuple(cells + choose(range(2 * reach)) for cells in shortest),
        kernel=kernel,
        stride=stride,
        padding="same" if style == "same" else pads,
        dilation=dilation,
        output_padding=output_padding,
        bias=choose([False, True]) and operation not in CONVOLUTION_GRADIENTS,
        seed=choose(range(1000)),
    )


def _draw_layer(choose: Choose, ndim: int) -> Case:
    counts = (1, 2, 3, 4, 6, 8, 10, 12, 13, 16, 20, 33, 36, 40, 72)
    taps = choose([1, 2, 3, 3, 3, 4, 5, 7] if ndim < 3 else [1, 2, 3])
    stride, dilation = choose([1, 1, 1, 2, 2, 3]), choose([1, 1, 1, 1, 2, 3])
    window = dilation * (taps - 1) + 1
    padding = choose([0, 1, window // 2, window // 2])
    extra = [*[choose(range(12 // ndim)) for _ in range(ndim - 1)], choose(counts)]
    return Case(
        batch=choose([1, 1, 2, 3, 5, 6]),
        groups=choose([1, 1, 1, 1, 2, 4, 6]),
        channels=choose(counts),
        filters=choose(counts),
        size=tuple(max(window - 2 * padding, 1) + cells for cells in extra),
        kernel=(taps,) * ndim,
        stride=stride,
        padding=padding,
        dilation=dilation,
        bias=choose([False, True]),
    )


def seeded_choice(seed: int) -> Choose:
    """Return a way to choose that gives the same picks for the same seed."""
    generator = random.Random(seed)
    # Of all the generator's methods, only random() is the same in every Python version.
    return lambda entries: entries[int(generator.random() * len(entries))]


def _shuffle(choose: Choose, letters: str) -> str:
    shuffled = ""
    while letters:
        shuffled += choose(letters)
        letters = letters.replace(shuffled[-1], "")
    return shuffled
