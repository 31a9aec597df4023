"""The classes of values from which the generator draws, and how it chooses among them."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Picks one entry. A repeated entry is likelier. The simplest come first, for Hypothesis to shrink.
Choose = Callable[[Sequence[Any]], Any]

# The values of each class of counts, and how often it is drawn.
CLASSES: dict[str, tuple[Sequence[int], int]] = {
    "one": ((1,), 8),
    "tiny": ((2, 3), 16),
    "small": ((5, 6, 10, 11, 12, 13, 14), 12),
    "a power of two": ((4, 4, 8, 8, 8, 16, 16, 16, 32, 32, 64, 64, 128, 256, 512, 1024), 20),
    "one off a power": ((7, 7, 9, 9, 15, 17, 17, 31, 33, 63, 65, 127, 129, 255), 10),
    "round": ((20, 24, 28, 40, 48, 56, 96, 112, 160, 224), 5),
    "middling": ((*range(18, 31), *range(34, 63), *range(66, 127, 3)), 6),
    "past 2^8": ((*range(257, 273), 320, 384, 513), 6),
    "past 2^10": ((*range(1025, 1033), 2048, 2049, 4096, 4097), 3),
    "past 2^16": ((65_537, 65_537, 65_538, 65_539, 65_552), 1),
}
ANY_CLASS = [values for values, weight in CLASSES.values() for _ in range(weight)]
HUGE = [CLASSES[f"past 2^{power}"][0] for power in (8, 8, 10, 10, 16, 16, 16)]
MODEST = [(1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9), range(2, 20)]
ROUND = [(1, 2, 3, 4), (4, 8, 8, 16), (16, 16, 32), (8, 16, 24, 32, 48, 64), (32, 64, 128, 256)]
DEEP = [(16, 16, 32, 32, 32, 64, 64, 128), (16, 32, 64, 24, 48, 96, 17, 33, 65, 20, 36, 72)]

TAPS = (*[1] * 5, *[2] * 4, *[3] * 7, 4, 4, 5, 5, 5, 7, 7)
ANY_TAPS = [*[TAPS] * 100, *[range(4, 17)] * 16, *[values for values, _ in CLASSES.values()][3:-1]]
STEPS = (*[2] * 12, 3, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16)


class Style(NamedTuple):
    """The classes for one case.

    Attributes:
        taps: For the sides of its kernel.
        first: For the count that is drawn first, which may take the whole budget.
        others: For the other counts.
        is_usual: Whether it is like a layer of a real network, which fast paths are written for.
        is_deep: Whether the channels and the filters are both drawn first.
    """

    taps: Sequence[Sequence[int]]
    first: Sequence[Sequence[int]]
    others: Sequence[Sequence[int]]
    is_usual: bool = False
    is_deep: bool = False


STYLES = [
    *[Style(ANY_TAPS, MODEST, MODEST)] * 4,
    *[Style(ANY_TAPS, ANY_CLASS, ANY_CLASS)] * 6,
    *[Style([(1, 3, 3, 3, 5, 7)], ROUND, ROUND, is_usual=True)] * 4,
    *[Style([(1, 3, 3, 3, 5, 7)], ANY_CLASS, ANY_CLASS, is_usual=True)] * 2,
    *[Style([(1, 1, 2, 3)], HUGE, MODEST)] * 2,
    *[Style([(1, 3, 3, 3)], DEEP, MODEST, is_usual=True, is_deep=True)] * 2,
    Style([(1, 1, 2, 3, 3)], DEEP, MODEST, is_deep=True),
]


def count_below(choose: Choose, limit: int) -> int:
    """Draw a count from any class that starts below a limit."""
    values = choose(ANY_CLASS)
    return int(choose(values)) if values[0] < limit else count_below(choose, limit)


def seeded_choice(seed: int | str) -> Choose:
    """Return a way to choose that gives the same picks for the same seed."""
    generator = random.Random(seed)
    # Of all the generator's methods, only random() is the same in every Python version.
    return lambda entries: entries[int(generator.random() * len(entries))]


def shuffled(choose: Choose, entries: Sequence[Any]) -> list[Any]:
    """Return the entries in a drawn order."""
    left = list(entries)
    return [left.pop(choose(range(len(left)))) for _ in entries]
