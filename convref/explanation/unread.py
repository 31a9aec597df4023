"""The cells of one axis that no window reads, found without visiting them all.

Tap t at position p reads the offset `p * stride + t * dilation` of the padded axis. These offsets
are held as a few disjoint ranges, called runs, so the length of the axis costs nothing.
"""

import sys
from bisect import bisect_left
from math import gcd

import numpy as np

from ..borders import repeated_cells

LISTED_CELLS = 8
MAX_RUNS = 10_000
MAX_BORDER_LOOKUPS = 1_000_000


def read_runs(positions: int, stride: int, taps: int, dilation: int) -> list[range]:
    """Return every offset that is read, once.

    >>> read_runs(positions=4, stride=2, taps=3, dilation=1)
    [range(0, 10, 2), range(1, 9, 2)]
    """
    if positions < taps:  # the sum is symmetric, so go through the shorter of the two
        return read_runs(taps, dilation, positions, stride)
    # Taps `period` apart read the same grid, `lag` positions apart. Their runs join if they meet.
    divisor = gcd(stride, dilation)
    period, lag = stride // divisor, dilation // divisor
    count = min(taps, period) if lag <= positions else taps
    if count > MAX_RUNS:
        raise ValueError(f"too large to explain: an axis is read in over {MAX_RUNS:,} runs")
    last_taps = (range(first, taps, count)[-1] for first in range(count))
    return [
        range(first * dilation, last * dilation + positions * stride, stride)
        for first, last in enumerate(last_taps)
    ]


def unread_cells(
    runs: list[range], size: int, pads: tuple[int, int], padding_mode: str
) -> tuple[int, tuple[int, ...]]:
    """Return how many cells the runs miss, and the first few of them."""
    before = pads[0]
    if size + sum(pads) > sys.maxsize:
        raise ValueError(f"too large to explain: an axis has over {sys.maxsize:,} cells")
    shifted = [range(run.start - before, run.stop - before, run.step) for run in runs]
    inside = [run[_count_below(run, 0) : _count_below(run, size)] for run in shifted]
    borrowed = []
    if padding_mode != "zeros" and sum(map(len, inside)) < size:
        borrowed = _read_only_as_border(shifted, size, padding_mode)

    def unread_below(cell: int) -> int:
        read = sum(_count_below(run, cell) for run in inside) + bisect_left(borrowed, cell)
        return cell - read

    count = unread_below(size)
    ranks = range(1, min(count, LISTED_CELLS) + 1)
    return count, tuple(bisect_left(range(size), rank, key=unread_below) - 1 for rank in ranks)


def _read_only_as_border(runs: list[range], size: int, padding_mode: str) -> list[int]:
    """Return the cells that no tap lands on, but whose copy in the border is read."""
    outside = [run[: _count_below(run, 0)] for run in runs]
    outside += [run[_count_below(run, size) :] for run in runs]
    if sum(map(len, outside)) * len(runs) > MAX_BORDER_LOOKUPS:
        raise ValueError(f"too large to explain: the {padding_mode} border is too wide")
    border = np.array([cell for run in outside for cell in run], dtype=np.int64)
    copied = set(repeated_cells(border, size, padding_mode).tolist())
    return sorted(cell for cell in copied if not any(cell in run for run in runs))


def _count_below(run: range, limit: int) -> int:
    return len(range(run.start, min(run.stop, limit), run.step))
