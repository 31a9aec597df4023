"""Copying between an array and a stretch of the flat grid (see `grid`).

A *run* is `(index, cell, length)`: that many numbers in a row on the grid, from `index` on, which
come from the array at `cell`. Runs are found once for a stretch, and then serve every channel.
"""

import numpy as np

from convref.dtypes import Array

from .grid import Placement
from .jit import inline, routine
from .vectors import lanes, load, load_masked, store, store_masked, tail


def runs_shape(placement: Placement, stretch: int) -> tuple[int, int, int]:
    """Return the shape of a table for the runs of any stretch: (phase, run, field)."""
    # One run for each grid row that the stretch can touch, and an empty one that ends the list.
    return len(placement.origins), stretch // int(placement.extents[-1]) + 3, 3


@routine
def find_runs(runs: Array, placement: Placement, start: int, stop: int) -> None:
    """List the runs of each phase between two grid indices. Their indices count from `start`."""
    extents, counts, strides, origins, _ = placement
    width, step = extents[-1], strides[-1]
    for phase in range(len(origins)):
        found, next_index, next_cell = 0, -1, -1
        for row in range(max(start, 0) // width, -(-stop // width)):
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
                copy(tail(buffer, line + index), 1, tail(array, plane + cell), step, length)


@inline
def copy(target: Array, target_step: int, source: Array, source_step: int, count: int) -> None:
    """Copy `count` numbers, at least one, that lie a step apart in each array."""
    if target_step == 1 and source_step == 1:
        done = 0
        while count - done > lanes(source):
            store(target, done, load(source, done))
            done += lanes(source)
        store_masked(target, done, count - done, load_masked(source, done, count - done, 0))
    else:
        for i in range(count):
            target[np.uint64(i * target_step)] = source[np.uint64(i * source_step)]


@routine
def clear(buffer: Array) -> None:
    """Fill a buffer with zeros, which then stand in its gaps as padding."""
    for i in range(len(buffer)):
        buffer[i] = 0
