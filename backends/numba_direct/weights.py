"""Packing the weights into *panels*: for each term, one tile's width of output channels."""

from functools import lru_cache
from typing import NamedTuple

from convref.dtypes import Array
from convref.geometry import ceil_div

from ..simd.jit import callee, inline, routine
from ..simd.memory import aligned_empty, clear, copy_matrix
from ..simd.microkernel import MOST_VECTORS
from ..simd.team import Loop
from ..simd.vectors import tail
from .problem import COPY_COST, Problem


class Panels(NamedTuple):
    """How the output channels are cut. A depthwise layer counts as one group of one input."""

    width: int  # the channels in a panel
    per_group: int
    total: int
    inputs: int
    outputs: int
    taps: int


class Weights(NamedTuple):
    """Flat weights, packed or as the caller has them, and the offset of a step along each axis."""

    values: Array
    is_packed: bool = False
    group: int = 0
    column: int = 0
    channel: int = 0
    tap: int = 0


@lru_cache(maxsize=256)
def cut_into_panels(p: Problem) -> Panels:
    """Choose the width that wastes the fewest lanes. A narrow tile loads more for its work."""
    groups, outputs = (1, p.groups) if p.method == "lane by lane" else (p.groups, p.outputs)

    def cost(vectors: int) -> float:
        return ceil_div(outputs, vectors * p.lanes) * (vectors + 0.2)

    width = min(range(1, MOST_VECTORS + 1), key=cost) * p.lanes
    if p.method == "rows":  # where each column has a vector to itself
        width = ceil_div(outputs, ceil_div(outputs, MOST_VECTORS))
    per_group = ceil_div(outputs, width)
    return Panels(width, per_group, groups * per_group, p.inputs, outputs, p.taps)


def as_they_lie(w: Array, groups: int, backward: bool) -> Weights:
    """Describe w, which is contiguous in some order of its axes. For dx, O and I change places."""
    w = w.reshape(*w.shape[:2], -1)  # a copy, if the taps are not in order
    o, i, t = (step // w.itemsize * (size > 1) for step, size in zip(w.strides, w.shape))
    is_depthwise = w.shape[:2] == (groups, 1)  # whose columns are its groups, in both directions
    column, channel = (i, o) if backward and not is_depthwise else (o, i)
    return Weights(w.ravel("K"), False, o * len(w) // groups, column, channel, t)


@inline
def locate(panels: Panels, panel: int) -> tuple[int, int, int]:
    """Return a panel's group, its first output channel, and how many channels it has."""
    group, part = divmod(panel, panels.per_group)
    skipped = part * panels.width
    return group, group * panels.outputs + skipped, min(panels.width, panels.outputs - skipped)


@routine
def pack_panel(
    packed: Array, w: Weights, panels: Panels, panel: int, first: int, channels: int
) -> None:
    """packed (channels, taps, width) <- one panel's weights, from input channel `first` on."""
    (group, part), (width, taps) = divmod(panel, panels.per_group), (panels.width, panels.taps)
    columns = locate(panels, panel)[2]
    source = tail(w.values, group * w.group + part * width * w.column + first * w.channel)
    if columns < width:
        clear(packed, channels * taps * width)
    # Copy matrices whose rows or columns run along memory.
    if w.tap == 1 and w.channel == taps:
        count, gap, pitch, jump, step, rows = 1, 0, 1, 0, 1, channels * taps
    elif w.tap == 1:
        count, gap, pitch, jump, step, rows = channels, taps, 1, w.channel, 1, taps
    else:
        count, gap, pitch, jump, step, rows = taps, 1, taps, w.tap, w.channel, channels
    for i in range(count):
        target = tail(packed, i * gap * width)
        copy_matrix(target, pitch * width, tail(source, i * jump), step, w.column, rows, columns)


def pack(w: Weights, p: Problem, threads: int) -> Weights:
    """Pack every panel, for a prepared convolution, unless the weights would grow much."""
    panels = cut_into_panels(p)
    if panels.width == panels.inputs == 1 and w.tap <= 1:  # each filter is a panel already
        return w._replace(is_packed=True)
    size = panels.total * panels.inputs * panels.taps * panels.width
    if size > 2 * len(w.values) + 2**20:
        return w
    packed = aligned_empty((size,), p.dtype)
    _packing_loop(panels.total, size * COPY_COST // p.lanes, threads, p.dtype)(packed, w, panels)
    return Weights(packed, is_packed=True)


@lru_cache(maxsize=256)
def _packing_loop(items: int, work: int, threads: int, dtype: object) -> Loop:
    return Loop(_pack_panels, items, work, threads)


@callee
def _pack_panels(
    worker: int, first: int, stop: int, packed: Array, w: Weights, panels: Panels
) -> None:
    for panel in range(first, stop):
        target = tail(packed, panel * panels.inputs * panels.taps * panels.width)
        pack_panel(target, w, panels, panel, 0, panels.inputs)
