"""Addressing: where each patch of the input, and of the output, lies.

A *patch* is m × m outputs and the (m + 2) × (m + 2) inputs that they read. Patches are numbered
along rows, then down the image, then across samples. Row i of all patches, side by side, makes
one *line*, in which patch t starts at index `t * m`. As on the direct kernel's grid, each image
row ends in a gap that stands for its padding and the next row's.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape

from ..numba_direct.grid import Placement
from ..numba_direct.jit import routine
from ..numba_direct.memory import ceil_div, round_up
from ..numba_direct.packing import find_runs


class Lines(NamedTuple):
    """An array's rows, dealt out to lines. Each line is one phase of the placement."""

    placement: Placement
    leads: Array  # (lines,)  the padding at the start of each line


def lay_out(source: Shape, target: Shape, corner: Shape, m: int) -> tuple[Lines, Lines]:
    """Return the lines of a source (N, C, H, W) and of its target.

    `corner` is the padding above and to the left of the source. Where it is negative, it crops.
    """
    extents = np.array(_extents(source, target, corner, m))
    return _deal(source, extents, m, m + 2, corner), _deal(target, extents, m, m, (0, 0))


def count_patches(source: Shape, target: Shape, corner: Shape, m: int) -> int:
    """Return how many patches are computed, those in the gaps included."""
    return prod(_extents(source, target, corner, m)) // m


def _extents(source: Shape, target: Shape, corner: Shape, m: int) -> Shape:
    """Return the samples, the rows of patches, and the cells of a line in each such row."""
    left, outputs = corner[1], round_up(target[3], m)
    # A patch may read the next row's first cells only with its very last input, and only if its
    # last output is not needed: no other output depends on that input, not even by rounding.
    reach = max(outputs + 1, target[3] + 2) - max(left, 0)
    return source[0], ceil_div(target[2], m), round_up(max(source[3] + left, outputs, reach), m)


def _deal(shape: Shape, extents: Array, m: int, lines: int, corner: Shape) -> Lines:
    (batch, channels, height, width), (top, left) = shape, corner
    first_rows = np.arange(lines) - top
    skipped = np.maximum(-(first_rows // m), 0)  # rows of patches in which the line is padding
    first_rows += skipped * m
    rows = np.minimum(-(-(height - first_rows) // m), extents[1] - skipped)
    cropped = max(-left, 0)
    placement = Placement(
        extents,
        counts=np.array([(batch, count, width - cropped) for count in rows]),
        strides=np.array([channels * height * width, m * width, 1]),
        origins=first_rows * width + cropped,
        plane=height * width,
    )
    return Lines(placement, leads=skipped * extents[2] + max(left, 0))


@routine
def find_line_runs(runs: Array, lines: Lines, start: int, stretch: int) -> None:
    """List each line's runs in one stretch."""
    extents, counts, strides, origins, plane = lines.placement
    for i in range(len(origins)):
        line = Placement(extents, counts[i : i + 1], strides, origins[i : i + 1], plane)
        find_runs(runs[i : i + 1], line, start - lines.leads[i], stretch)
