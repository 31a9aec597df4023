"""Addressing: where each patch of the input, and of the output, lies.

A *patch* is m × m outputs and the n × n inputs that they read, where n = m + 2. Patches are
numbered along rows, then down the image, then across samples. A *block* of them is worked on
together. Row i of all its patches, side by side, makes *line* i, where patch t starts at `t * m`.

The padding is stored nowhere. In a line, the cell beside an image row's end belongs to the next
row, so a patch takes only the cells that are `inside` its own row, and zeros for the rest.
"""

from typing import NamedTuple

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div

from ..simd.jit import routine

# A *strip* is the part of one row of patches that is in the block. Its fields are:
#   index   where it starts in the lines
#   cell    where it starts in a channel of the array, for line 0
#   length
#   top, bottom   lines from `top` up to `bottom` lie in the image, and the others in its padding
STRIP_FIELDS = 5


class Images(NamedTuple):
    """An array (N, C, H, W) as the patches see it. Columns count from the padding's start."""

    channels: int
    height: int
    width: int
    top: int  # the padding above; it crops where it is negative
    left: int
    first_column: int  # the first that is real and is read
    end_column: int
    span: int  # the side of a patch: n or m


class Patches(NamedTuple):
    """The patches that cover a target, and its source."""

    source: Images
    target: Images
    down: int  # in one image
    across: int
    total: int


def place_patches(source: Shape, target: Shape, corner: Shape, m: int) -> Patches:
    """Cover a target (N, O, H, W). `corner` is the padding above and to the left of its source."""
    (batch, outputs, height, width), (top, left) = target, corner
    first, end = max(left, 0), min(left + source[3], width + 2)
    # Where there is little padding, a row of the source takes more of a line than the target's.
    down, across = ceil_div(height, m), ceil_div(max(width, end - first), m)
    return Patches(
        source=Images(source[1], source[2], source[3], top, left, first, end, span=m + 2),
        target=Images(outputs, height, width, 0, 0, 0, width, span=m),
        down=down,
        across=across,
        total=batch * down * across,
    )


@routine
def find_strips(strips: Array, images: Images, patches: Patches, first: int, count: int) -> int:
    """List the strips of `count` patches from `first` on, and return how many there are."""
    m, found = patches.target.span, 0
    for row in range(first // patches.across, ceil_div(first + count, patches.across)):
        origin = (row * patches.across - first) * m  # of the row, in the lines
        start = max(images.first_column, -origin)
        stop = min(images.end_column, (count - 1) * m + images.span - origin)
        if start < stop:
            sample, i = row // patches.down, row % patches.down * m - images.top
            cell = (sample * images.channels * images.height + i) * images.width
            strips[found, 0], strips[found, 1] = origin + start, cell + start - images.left
            strips[found, 2] = stop - start
            strips[found, 3], strips[found, 4] = -i, images.height - i
            found += 1
    return found


@routine
def mark_inside(inside: Array, pitch: int, patches: Patches, first: int, count: int) -> None:
    """Set inside[j, t] to 1 where column j of patch `first + t` is real, and else to 0."""
    source = patches.source
    for t in range(pitch):
        column = (first + t) % patches.across * patches.target.span
        for j in range(source.span):
            is_real = source.first_column <= column + j < source.end_column
            inside[j * pitch + t] = is_real and t < count
