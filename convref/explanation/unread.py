"""The cells of one axis that no window reads."""

import numpy as np

from ..geometry import repeated_cells, window_size

LISTED_CELLS = 8
MAX_CELLS = 10**8  # of the padded axis, once its middle is cut out
MAX_READS = 10**10


def unread_cells(
    size: int, pads: tuple[int, int], mode: str, taps: int, stride: int, dilation: int
) -> tuple[int, tuple[int, ...]]:
    """Return how many cells are unread, and the first few of them.

    >>> unread_cells(10**18, (0, 0), "zeros", taps=2, stride=4, dilation=1)
    (500000000000000000, (2, 3, 6, 7, 10, 11, 14, 15))
    """
    # Away from the ends the pattern repeats with the stride, so whole strides are cut out there.
    (window,), before = window_size((taps,), (dilation,)), pads[0]
    middle = window + max(pads) + (LISTED_CELLS + 1) * stride
    cut_strides = max(size - 2 * middle, 0) // stride
    size -= cut_strides * stride
    positions = (size + sum(pads) - window) // stride + 1
    if size + sum(pads) > MAX_CELLS or positions * taps > MAX_READS:
        raise ValueError("too large to explain: the window, stride or padding of an axis is huge")

    is_read = np.zeros(size + sum(pads), bool)
    # Tap t at position p reads p * stride + t * dilation. Loop over whichever are fewer.
    (fewer, step), (more, gap) = sorted([(taps, dilation), (positions, stride)])
    for start in range(0, fewer * step, step):
        is_read[start : start + more * gap : gap] = True
    cells = is_read[before : before + size]
    if mode != "zeros":
        border = np.r_[-before:0, size : size + pads[1]]
        cells[repeated_cells(border[is_read[border + before]], size, mode)] = True

    unread = np.flatnonzero(~cells)
    count = len(unread) + cut_strides * int(np.count_nonzero(~cells[middle : middle + stride]))
    first = unread[:LISTED_CELLS].tolist()
    return count, tuple(cell + cut_strides * stride * (cell >= middle) for cell in first)
