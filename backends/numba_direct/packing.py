"""Copying between an array and a stretch of the flat grid (see `grid`).

A *run* is `(index, cell, length)`: that many numbers in a row on the grid, from `index` on, which
come from the array at `cell`. Runs are found once for a stretch, and then serve every channel.
"""

import numpy as np

from convref.dtypes import Array
from convref.geometry import ceil_div

from .grid import Placement
from .jit import inline, routine
from .memory import CACHE_LINE
from .vectors import (
    lanes,
    load,
    load_dealt,
    load_masked,
    precision,
    prefetch,
    registers,
    store,
    store_masked,
    tail,
)


def runs_shape(placement: Placement, stretch: int) -> tuple[int, int, int]:
    """Return the shape of a table for the runs of any stretch: (phase, run, field)."""
    # One run for each grid row that the stretch can touch, and an empty one that ends the list.
    return len(placement.origins), stretch // int(placement.extents[-1]) + 3, 3


@routine
def find_runs(runs: Array, placement: Placement, start: int, stretch: int) -> None:
    """List the runs of each phase in a stretch of the grid. Their indices count from `start`."""
    extents, counts, strides, origins, _ = placement
    width, step, stop = extents[-1], strides[-1], start + stretch
    for phase in range(len(origins)):
        found, next_index, next_cell = 0, -1, -1
        for row in range(max(start, 0) // width, ceil_div(stop, width)):
            # Split the row's number into an index along each axis, to see if it is a gap.
            rest, cell, inside = row, origins[phase], True
            for axis in range(len(extents) - 2, -1, -1):
                rest, place = divmod(rest, extents[axis])
                inside &= place < counts[phase, axis]
                cell += place * strides[axis]
            skipped = max(start - row * width, 0)
            length = min(stop - row * width, counts[phase, -1]) - skipped
            if inside and rest == 0 and length > 0:
                index, cell = row * width + skipped - start, cell + skipped * step
                if index == next_index and cell == next_cell:
                    runs[phase, found - 1, 2] += length
                else:
                    runs[phase, found, 0], runs[phase, found, 1] = index, cell
                    runs[phase, found, 2] = length
                    found += 1
                next_index, next_cell = index + length, cell + length * step
        runs[phase, found, 2] = 0


@routine
def gather(
    buffer: Array,
    pitch: int,
    array: Array,
    placement: Placement,
    runs: Array,
    first_channel: int,
    channels: int,
) -> None:
    """Copy channels of an array to a buffer (channel, phase, pitch). Gaps are left as they are."""
    phases, step = len(runs), placement.strides[-1]
    for channel in range(channels):
        plane = (first_channel + channel) * placement.plane
        for phase in range(phases):
            line = (channel * phases + phase) * pitch
            for run in range(runs.shape[1]):
                index, cell, length = runs[phase, run, 0], runs[phase, run, 1], runs[phase, run, 2]
                if length == 0:
                    break
                _fetch_ahead(array, plane + placement.plane + cell, step, length)
                copy(tail(buffer, line + index), 1, tail(array, plane + cell), step, length)


@routine
def scatter(
    buffer: Array,
    pitch: int,
    array: Array,
    placement: Placement,
    runs: Array,
    first_channel: int,
    channels: int,
) -> None:
    """Copy a buffer (channel, pitch) to one phase of an array's channels, and drop its gaps."""
    step = placement.strides[-1]
    for channel in range(channels):
        plane = (first_channel + channel) * placement.plane
        for run in range(len(runs)):
            index, cell, length = runs[run, 0], runs[run, 1], runs[run, 2]
            if length == 0:
                break
            _fetch_ahead(array, plane + placement.plane + cell, step, length)
            copy(tail(array, plane + cell), step, tail(buffer, channel * pitch + index), 1, length)


@inline
def _fetch_ahead(array: Array, cell: int, step: int, length: int) -> None:
    """Ask for the next channel's run now, so that it arrives while this one is worked on."""
    per_line = CACHE_LINE * 8 // precision(array)
    if step <= per_line:
        done = 0
        while done < length * step:
            prefetch(array, cell + done)
            done += per_line


@inline
def copy(target: Array, target_step: int, source: Array, source_step: int, count: int) -> None:
    """Copy `count` numbers, at least one, that lie a step apart in each array."""
    if target_step == 1 and source_step == 1:
        done = 0
        while count - done > lanes(source):
            store(target, done, load(source, done))
            done += lanes(source)
        store_masked(target, done, count - done, load_masked(source, done, count - done, 0, 0))
    elif target_step == 1 and source_step == 2 and count > lanes(source):
        halves, last = registers(source, ((0, 1), (0,))), count - lanes(source)
        for done in range(0, last, lanes(source)):
            load_dealt(halves, source, 2 * done, (0, 1))
            store(target, done, halves[0])
        load_dealt(halves, source, 2 * last - 1, (0, 1))  # ends on the last number, not past it
        store(target, last, halves[1])
    else:
        for i in range(count):
            target[np.uint64(i * target_step)] = source[np.uint64(i * source_step)]


@routine
def clear(buffer: Array) -> None:
    """Fill a buffer with zeros, which then stand in its gaps as padding."""
    for i in range(len(buffer)):
        buffer[i] = 0
