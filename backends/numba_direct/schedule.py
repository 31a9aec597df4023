"""Sharing a loop between threads. Each claims the next piece as soon as it is free."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from convref.dtypes import Array
from convref.threads import share_work

from .vectors import INT64, Emitter, instruction

# Waking a thread takes about as long as this many vector instructions.
WORK_PER_THREAD = 100_000
SCRATCH_PER_THREAD = 24 * 2**20


@instruction
def claim(_: Any, counter: Any) -> tuple[Any, Emitter]:
    """Return `counter[0]` and add one to it, in one step that no other thread can interrupt."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, INT64(1), "monotonic")

    return counter.dtype(counter), emit


def useful_threads(threads: int, work: int, scratch_bytes: int = 0, input_bytes: int = 0) -> int:
    """Return how many threads repay their waking, and fit their scratch in the stated limit."""
    affordable = (threads * SCRATCH_PER_THREAD + input_bytes) // max(scratch_bytes, 1)
    return max(min(threads, work // WORK_PER_THREAD, affordable), 1)


@lru_cache(maxsize=256)
def guided_schedule(items: int, threads: int, smallest: int = 1) -> Array:
    """Return where pieces of `range(items)` begin and end. They shrink, so threads end together."""
    cuts = [0]
    while (left := items - cuts[-1]) > 0:
        size = (
            left if threads == 1 else max(left // (2 * threads), items // (32 * threads), smallest)
        )
        cuts.append(cuts[-1] + min(size, left))
    return np.array(cuts, np.int64)


def run_on_threads(work: Callable[[Array], object], threads: int) -> None:
    """Call `work(counter)` on each thread, with one counter for all to `claim` pieces from."""
    counter = np.zeros(1, np.int64)
    share_work(lambda _: work(counter), threads, threads)
